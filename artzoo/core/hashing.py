"""SHA-256 digests for cache keys and staleness checks."""

import hashlib
from pathlib import Path

import numpy as np

from artzoo.core.filesystem import PathLike


def compute_file_digest(path: PathLike) -> str:
    """Return the hexadecimal SHA-256 of the file's contents."""
    with Path(path).open("rb") as handle:
        return hashlib.file_digest(handle, "sha256").hexdigest()


def get_file_signature(path: Path) -> tuple[str, int, int]:
    """Return the path, size and modification time: a cache key for a file that is too large to hash."""
    status = path.stat()
    return str(path), status.st_size, status.st_mtime_ns


def _get_hash_input(part: object) -> object:
    if isinstance(part, np.ndarray):  # repr() truncates large arrays
        return part.shape, part.dtype.str, hashlib.sha256(part.tobytes()).hexdigest()
    return compute_file_digest(part) if isinstance(part, Path) else part


def compute_hash(*parts: object) -> str:
    """Return the hexadecimal SHA-256 of `parts`: a Path or array by its contents, other values by repr()."""
    return hashlib.sha256(repr([*map(_get_hash_input, parts)]).encode()).hexdigest()
