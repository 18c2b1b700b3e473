"""Text decoding, directory traversal, overwrite checks and atomic writes."""

import json
import os
import shutil
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import charset_normalizer

from artzoo.core.errors import InputError
from artzoo.core.temporary_files import make_temporary_path, remove_orphaned_files

PathLike = str | os.PathLike[str]

ENCODINGS = ["utf_8", "utf_16", "cp1252"]
# The defaults score text as prose, and decode valid UTF-8 with IPA symbols or a Unicode minus as cp1252.
NO_CONTENT_HEURISTICS: dict = {"threshold": 1e9, "steps": 1, "chunk_size": 1, "preemptive_behaviour": False}


def decode_text(data: bytes, source: object) -> str:
    """Decode UTF-8, UTF-16 or Windows-1252 `data` and normalise newlines. `source` names it in errors."""
    match = charset_normalizer.from_bytes(data, cp_isolation=ENCODINGS, **NO_CONTENT_HEURISTICS).best()
    if match is None or "\0" in (text := str(match)):
        raise InputError(f"{source}: not UTF-8, UTF-16 or Windows-1252 text. Save it as UTF-8.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_text(path: PathLike) -> str:
    """Read a text file with `decode_text`."""
    return decode_text(Path(path).read_bytes(), path)


def get_cache_directory() -> Path:
    """Return the directory for downloads and cached features: $ARTZOO_CACHE or ~/.cache/artzoo."""
    return Path(os.environ.get("ARTZOO_CACHE") or Path.home() / ".cache" / "artzoo")


def walk_files(
    root: Path, on_error: Callable[[OSError], object] | None = None, _ancestors: tuple[Path, ...] = ()
) -> Iterator[Path]:
    """Yield the non-hidden files under `root`, depth first in name order, following acyclic symbolic links.

    The error of an unreadable directory is passed to `on_error`, or raised if that is None.
    """
    if (resolved := root.resolve()) in _ancestors:
        return
    try:
        entries = sorted(os.scandir(root), key=lambda entry: entry.name)
    except OSError as error:
        if on_error is None:
            raise
        on_error(error)
        return
    for path in (root / entry.name for entry in entries if not entry.name.startswith((".", "__MACOSX"))):
        yield from walk_files(path, on_error, (*_ancestors, resolved)) if path.is_dir() else [path]


def check_overwrite(path: Path, is_generated: Callable[[Path], object], description: str) -> None:
    """Raise FileExistsError if `path` is non-empty and fails `is_generated`, which `description` describes."""
    if path.exists() and path.stat().st_size and not is_generated(path):
        raise FileExistsError(f"{path} exists and is not {description}. Choose another output path.")


def check_directory_empty(output_directory: PathLike) -> None:
    """Raise FileExistsError unless `output_directory` is empty or absent."""
    remove_orphaned_files(path := Path(output_directory))
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise FileExistsError(f"{path} already exists: the output directory must be empty or absent.")


@contextmanager
def atomic_write(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path with the same suffix, and rename it to `path` if the block succeeds."""
    temporary = make_temporary_path(Path(path))
    try:
        yield temporary
        temporary.replace(path)
    except OSError as error:
        if str(error.filename) != str(temporary):
            raise
        raise OSError(error.errno, error.strerror, os.fspath(path)) from error  # report the caller's path
    finally:
        temporary.unlink(missing_ok=True)


@contextmanager
def atomic_directory(output_directory: PathLike, overwrite: bool = False) -> Iterator[Path]:
    """Yield a temporary directory, and rename it to `output_directory` if the block succeeds."""
    if not overwrite:
        check_directory_empty(output_directory)
    path = Path(output_directory).resolve()
    # The backup is visible and is no temporary file: after a kill between the renames, it is the only copy.
    temporary, backup = (
        make_temporary_path(path),
        path.with_name(f"{path.name}.backup-{uuid.uuid4().hex[:6]}"),
    )
    temporary.mkdir()
    try:
        yield temporary
        if overwrite and path.is_dir():
            path.rename(backup)
        temporary.replace(path)
    finally:
        if backup.exists() and not path.exists():
            backup.rename(path)
        for directory in (temporary, backup):
            shutil.rmtree(directory, ignore_errors=True)


def write_text(path: PathLike, text: str) -> None:
    """Write `text` atomically as UTF-8."""
    with atomic_write(path) as temporary:
        temporary.write_text(text, encoding="utf-8")


def write_json(path: PathLike, value: object) -> None:
    """Write `value` atomically as indented JSON."""
    write_text(path, json.dumps(value, indent=2) + "\n")


def load_or_create_plan(
    path: Path, settings: Mapping[str, Any], build_details: Callable[[], dict[str, Any]] | None = None
) -> dict[str, Any]:
    """Return the JSON plan of a resumable job, creating it if `path` is absent.

    Args:
        path: Plan file. Its directory must be empty or absent if the file does not exist.
        settings: The plan's contents. InputError is raised if the stored settings differ.
        build_details: Returns further entries for a new plan, which then stores `settings` under "asked".
    """
    settings = json.loads(json.dumps(settings, default=str))
    try:
        if not path.is_file():
            check_directory_empty(path.parent)
            if build_details is None:
                write_json(path, settings)
            else:  # details differ between concurrent processes, and only the first rename succeeds
                plan = {"asked": settings, **build_details()}
                with atomic_directory(path.parent) as temporary:
                    write_json(temporary / path.name, plan)
    except OSError:
        if not path.is_file():
            raise
    try:
        plan = json.loads(path.read_bytes())
        stored = plan["asked"] if build_details else plan
        changed = ", ".join(key for key, value in settings.items() if stored.get(key) != value)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{path}: damaged or invalid plan file. Use a new output directory.") from error
    if changed:
        raise InputError(f"{path} has other settings ({changed}). Repeat them or use a new output directory.")
    return plan
