"""A token table of any number of files, built in bounded memory, and its CSV or TSV file."""

import csv
import json
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, groupby, islice
from pathlib import Path
from typing import IO, Any

import numpy as np

from artzoo.core.delimited import escape_formula
from artzoo.core.errors import InputError
from artzoo.core.filesystem import atomic_write, check_overwrite
from artzoo.core.hashing import compute_file_digest
from artzoo.measurement.tokens import Token, add_tract_variables
from artzoo.trajectory import Trajectory
from artzoo.trajectory.csv_io import SEPARATORS
from artzoo.trajectory.sidecar import Sidecar, get_sidecar_path, read_sidecar, write_sidecar

MAX_SAMPLE_FRAMES = 2**14  # per speaker
TOKEN_BATCH_SIZE = 2000
DECIMALS = 4


@dataclass
class _FrameSample:
    """Every `stride`-th frame of a speaker. The stride doubles whenever the sample exceeds its limit."""

    trajectory: Trajectory
    stride: int = 1
    frame_count: int = 0

    def add_frames(self, values: np.ndarray) -> None:
        sample = np.concatenate(
            [self.trajectory.values, values[-self.frame_count % self.stride :: self.stride]]
        )
        self.frame_count += len(values)
        while len(sample) > MAX_SAMPLE_FRAMES:
            sample, self.stride = sample[::2].copy(), 2 * self.stride
        self.trajectory = replace(self.trajectory, values=sample)


class TokenSpool:
    """Holds tokens in the temporary text `file` until the medians and the palate of each speaker are known."""

    def __init__(self, file: IO[str], points: Sequence[float]) -> None:
        self._file, self._points = file, points
        self._samples: dict[str, _FrameSample] = {}
        self.token_count = 0

    def add_tokens(self, tokens: Sequence[Token], trajectories: Iterable[Trajectory]) -> None:
        """Add rows of `measure_movement` that have the same `speaker`, and the trajectories that they measure."""
        for trajectory in trajectories if tokens else ():
            empty = _FrameSample(replace(trajectory, values=trajectory.values[:0]))
            self._samples.setdefault(tokens[0]["speaker"], empty).add_frames(trajectory.values)
        self._file.writelines(json.dumps(token) + "\n" for token in tokens)
        self.token_count += len(tokens)

    def iter_tokens(self) -> Iterator[Token]:
        """Yield the tokens in order, with tract variables."""
        self._file.seek(0)
        for speaker, tokens in groupby(map(json.loads, self._file), key=lambda token: token["speaker"]):
            while batch := list(islice(tokens, TOKEN_BATCH_SIZE)):  # noqa: B031 (the group is consumed once)
                add_tract_variables(batch, [self._samples[speaker].trajectory], self._points)
                yield from batch


def _is_unmodified_table(path: Path) -> bool:
    sidecar = read_sidecar(path) or {}
    return (
        "token_count" in sidecar
        and path.is_file()
        and sidecar.get("table_sha256") == compute_file_digest(path)
    )


def check_table_path(path: Path) -> None:
    """Raise unless `path` is a .csv or .tsv that is absent, or is an unmodified token table."""
    if path.suffix.lower() not in SEPARATORS:
        raise InputError(f"{path}: the suffix of a token table must be one of {' '.join(SEPARATORS)}.")
    check_overwrite(path, _is_unmodified_table, "an unmodified artzoo token table")
    check_overwrite(get_sidecar_path(path), lambda _: read_sidecar(path), "an artzoo sidecar")


def _format_cell(column: str, value: Any) -> Any:
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{value:.{DECIMALS}f}"
    if column == "word" and value and value[0].isdecimal():  # a spreadsheet reads 1/2 as a date
        return f"'{value}"
    return escape_formula(value) if isinstance(value, str) else value


def write_table(tokens: Iterable[Token], path: Path, sidecar: Sidecar) -> None:
    """Write one or more `tokens` atomically, with a JSON sidecar that holds `sidecar` and the table's digest."""
    check_table_path(path)
    first = next(tokens := iter(tokens))
    with atomic_write(path) as temporary_path:
        with temporary_path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
            writer = csv.writer(file, delimiter=SEPARATORS[path.suffix.lower()], lineterminator="\n")
            writer.writerow(first)
            token_count = 0
            for token in chain([first], tokens):
                writer.writerow([_format_cell(column, token[column]) for column in first])
                token_count += 1
        path.unlink(missing_ok=True)  # an interrupt must not leave a table with a stale sidecar
        write_sidecar(
            path, sidecar | {"token_count": token_count, "table_sha256": compute_file_digest(temporary_path)}
        )
