"""Download of SPIRE's two archives from the Hugging Face Hub, and their extraction into the cache."""

import re
import shutil
import zipfile
import zlib
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from tqdm import tqdm

from artzoo.core.errors import InputError, format_single_line
from artzoo.core.filesystem import atomic_directory, get_cache_directory
from artzoo.core.hashing import compute_hash, get_file_signature

REPOSITORY = "SpireLab/SPIRE_EMA_CORPUS"
REVISION = "55f21628de95514e3ff22eaccc75e1547d181297"
ARCHIVES = ("audios.zip", "processed.zip")
MAX_EXTRACTED_BYTES = 50_000_000_000
# Only matching members are extracted, which prevents path traversal.
_MEMBER_PATTERN = re.compile(r"(audios|processed)/spk\d+/\w[\w.-]*\.(wav|pt)", re.ASCII)


def _extract_archive(path: Path, directory: Path) -> None:
    try:
        with zipfile.ZipFile(path) as archive:
            members = [info for info in archive.infolist() if _MEMBER_PATTERN.fullmatch(info.filename)]
            size = sum(info.file_size for info in members)
            if not 0 < size <= MAX_EXTRACTED_BYTES:
                raise InputError(f"{path}: not a SPIRE archive: it has {size:,} bytes of SPIRE files.")
            if size > shutil.disk_usage(directory).free:
                raise OSError(
                    f"Extracting {path} requires {size / 1e9:.1f} GB of free space in {directory.parent}. "
                    "Set ARTZOO_CACHE to a directory on a larger disk."
                )
            for info in tqdm(members, f"Extracting {path.name}", unit="file", disable=None, delay=2):
                archive.extract(info, directory)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise InputError(f"{path}: the archive is corrupt ({error}). Download it again.") from error


def _extract_archives(paths: Iterable[Path], output_directory: Path) -> None:
    with atomic_directory(output_directory) as temporary:
        for path in paths:
            _extract_archive(path, temporary)


def download_corpus() -> Path:
    """Return the directory of the extracted corpus. No request is made if it is already cached."""
    directory = get_cache_directory() / "spire" / REVISION
    if directory.is_dir():
        return directory
    from huggingface_hub import hf_hub_download

    download_directory = directory.with_name("downloads")
    download = partial(hf_hub_download, REPOSITORY, repo_type="dataset", revision=REVISION)
    try:
        paths = [Path(download(name, local_dir=download_directory)) for name in ARCHIVES]
    except Exception as error:  # huggingface_hub also propagates its HTTP library's exceptions
        raise OSError(
            f"Could not download SPIRE (4.7 GB) from the Hub dataset {REPOSITORY}: {format_single_line(error)} "
            f"Retry, or pass a directory that contains {' and '.join(ARCHIVES)}."
        ) from error
    _extract_archives(paths, directory)
    shutil.rmtree(download_directory)
    return directory


def extract_if_archived(source: Path) -> Path:
    """Return `source` or, if it contains both archives but not their contents, their cached extraction."""
    paths = [source / name for name in ARCHIVES]
    if not all(path.is_file() for path in paths) or all(path.with_suffix("").is_dir() for path in paths):
        return source
    key = compute_hash(*map(get_file_signature, paths))
    if not (directory := get_cache_directory() / "spire" / key[:16]).is_dir():
        _extract_archives(paths, directory)
    return directory
