"""Input discovery, output paths and failure reports of the commands that process many audio files."""

import os
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from artzoo.audio.containers import CONTAINER_SUFFIXES
from artzoo.audio.io import is_audio_file
from artzoo.cli.audio_options import STDIN_PATH
from artzoo.core.errors import InputError
from artzoo.core.exit_status import print_error
from artzoo.core.filesystem import walk_files
from artzoo.trajectory.sidecar import read_sidecar

# Reported as failures, not ignored.
UNSUPPORTED_SUFFIXES = (
    ".wma",
    ".wmv",
    ".avi",
    ".mpg",
    ".mpeg",
    ".mts",
    ".flv",
    ".wv",
    ".ape",
    ".ac3",
    ".dss",
)


class Job(NamedTuple):
    source: Path
    output: Path


def _is_recording(path: Path) -> bool:
    return is_audio_file(path) and not read_sidecar(path)  # a WAV file with a sidecar is a trajectory


def find_audio_files(directory: Path, failures: list[Exception]) -> Iterator[Path]:
    """Yield the recordings under `directory`. A container is skipped if it has a converted copy."""
    paths = list(walk_files(directory, failures.append))
    recordings = dict.fromkeys(filter(_is_recording, paths))
    copies = {
        path.with_suffix(""): path for path in recordings if path.suffix.lower() not in CONTAINER_SUFFIXES
    }
    for path in paths:
        suffix, copy = path.suffix.lower(), copies.get(path.with_suffix(""))
        if copy and suffix in (*CONTAINER_SUFFIXES, *UNSUPPORTED_SUFFIXES):
            print(f"artzoo: skipping {path} in favour of {copy.name}.", file=sys.stderr)
        elif path in recordings:
            yield path
        elif suffix in UNSUPPORTED_SUFFIXES:
            failures.append(InputError(f"{path}: unsupported audio format. Convert it to WAV."))


def make_absolute(path: Path) -> Path:
    """Normalise `path` without resolving symbolic links, which would change speaker and output names."""
    return Path(os.path.normpath(path.absolute()))


def _map_relative_paths(inputs: Sequence[Path]) -> dict[Path, Path]:
    """Map each input to its name or, if names collide, to its path below the inputs' common ancestor."""
    absolute = {make_absolute(path): path for path in inputs}
    if len(absolute) == 1 and inputs[0].is_dir():
        return {inputs[0]: Path()}
    if len({path.stem.casefold() for path in absolute}) == len(absolute):
        return {argument: Path(path.name) for path, argument in absolute.items()}
    ancestor = os.path.commonpath([path.parent for path in absolute])
    return {argument: path.relative_to(ancestor) for path, argument in absolute.items()}


def plan_jobs(
    inputs: Sequence[Path], output_directory: Path, suffix: str, failures: list[Exception]
) -> Iterator[Job]:
    """Yield jobs that mirror the input tree under `output_directory`, and append rejected inputs to `failures`."""
    if STDIN_PATH in inputs:
        raise InputError("- reads standard input, and must be the only input.")
    jobs_by_output: dict[str, list[Job]] = defaultdict(list)
    for path, relative_path in _map_relative_paths(inputs).items():
        sources = list(find_audio_files(path, failures)) if path.is_dir() else [path]
        if not sources:
            failures.append(InputError(f"{path}: the directory contains no audio files."))
        for source in sources:
            output = output_directory / (relative_path / source.relative_to(path)).with_suffix(suffix)
            jobs_by_output[str(output).casefold()].append(Job(source, output))
    for jobs in jobs_by_output.values():
        if len(jobs) == 1:
            yield jobs[0]
        else:
            for source, output in jobs:
                failures.append(InputError(f"{source}: another input also maps to {output}. Rename one."))


def name_failure(source: Path, error: Exception | str) -> Exception:
    """Return an exception whose message names `source`."""
    is_named = isinstance(error, Exception) and str(source) in str(error)
    return error if is_named else InputError(f"{source}: {error}")  # type: ignore[return-value]


def report_failures(failures: Sequence[Exception], summary: str) -> int:
    """Print each failure, then `summary` with their count, and return the exit status."""
    for failure in failures:
        print_error(failure)
    print(f"{summary}, {len(failures)} failed.", file=sys.stderr)
    return 1 if failures else 0
