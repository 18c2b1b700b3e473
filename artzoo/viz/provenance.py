"""Digests embedded in figures and animations. By default, a file is replaced only if its digest matches."""

import hashlib
import mmap
import re
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from artzoo.core.errors import InputError
from artzoo.core.filesystem import PathLike, atomic_write, check_overwrite

DIGEST_PLACEHOLDER = "artzoo " + "0" * 32  # writers put this in the metadata; the digest replaces the zeros
DIGEST_PATTERN = re.compile(rb"artzoo ([0-9a-f]{32})")
CRC_BYTES = 4  # excluded from the digest: in a PNG, the chunk CRC follows it and depends on it


def _compute_digest(contents: bytes | mmap.mmap, match: re.Match[bytes]) -> bytes:
    payload = contents[: match.start(1)] + contents[match.end(1) + CRC_BYTES :]
    return hashlib.sha256(payload).hexdigest()[:32].encode()


def _has_valid_digest(path: Path) -> bool:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as contents:
        match = DIGEST_PATTERN.search(contents)
        return match is not None and match[1] == _compute_digest(contents, match)


def check_output(path: PathLike, suffixes: Collection[str], overwrite: bool = False) -> str:
    """Return the lower-case suffix of `path`, after checking that it is in `suffixes` and can be replaced."""
    if (suffix := Path(path).suffix.lower()) not in suffixes:
        raise InputError(f"{path}: the output suffix must be one of {' '.join(suffixes)}.")
    if not overwrite:
        check_overwrite(Path(path), _has_valid_digest, "an unmodified artzoo figure or animation")
    return suffix


@contextmanager
def write_with_digest(path: PathLike) -> Iterator[Path]:
    """Like `atomic_write`, then replace `DIGEST_PLACEHOLDER` in the file with its digest."""
    with atomic_write(path) as temporary_path:
        yield temporary_path
        contents = temporary_path.read_bytes()
        match = DIGEST_PATTERN.search(contents)
        assert match, "the writer omitted DIGEST_PLACEHOLDER"
        patch = _compute_digest(contents, match)
        if temporary_path.suffix.lower() == ".png":
            chunk = contents[contents.rindex(b"tEXt", 0, match.start()) : match.start(1)] + patch
            patch += zlib.crc32(chunk).to_bytes(CRC_BYTES)
        with temporary_path.open("r+b") as file:
            file.seek(match.start(1))
            file.write(patch)
