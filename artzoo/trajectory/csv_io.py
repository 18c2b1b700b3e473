"""The CSV and TSV reader and writer for trajectories: a header, then one row per frame."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from artzoo.core.constants import CHANNELS
from artzoo.core.delimited import Table, find_table, normalise_name
from artzoo.core.errors import InputError
from artzoo.core.filesystem import read_text
from artzoo.trajectory.sidecar import Sidecar, TrajectoryMetadata, get_sidecar_path, is_modified, read_sidecar
from artzoo.trajectory.timing import convert_to_frames
from artzoo.trajectory.tract_variables import TRACT_VARIABLES

Headings = Mapping[str, tuple[str, float]]  # normalised heading -> (column name, scale factor)
SEPARATORS = {".csv": ",", ".tsv": "\t"}
ROW_BATCH_SIZE = 2000
TIME_SCALES = {"": 1.0, "s": 1.0, "sec": 1.0, "seconds": 1.0, "ms": 0.001}
LENGTH_SCALES = {"": 1.0, "mm": 1.0, "cm": 10.0}
MAX_STANDARDISED_MEAN = 3.0  # in mm, some channel mean exceeds this, since sensors are centimetres apart
RANGE_TOLERANCE = 0.051  # a spreadsheet may round to one decimal
UNKNOWN_MODEL = "an unknown model"
STALE_SIDECAR_WARNING = "%s describes an earlier %s, so its units, model and anatomy are ignored. Delete it."

logger = logging.getLogger(__name__)


def build_headings(names: Iterable[str]) -> Headings:
    """Return the headings of a time column and of the lengths `names`, with scales to seconds and mm."""
    times = {time + unit: ("time", scale) for time in ("time", "t") for unit, scale in TIME_SCALES.items()}
    units = LENGTH_SCALES.items()
    return times | {normalise_name(name) + unit: (name, scale) for name in names for unit, scale in units}


def format_csv(
    blocks: Iterable[np.ndarray], metadata: TrajectoryMetadata, separator: str, value_format: str = "%.5f"
) -> Iterator[str]:
    """Yield the header, then the rows of consecutive `blocks`, each shaped (frames, channels)."""
    yield separator.join(("time", *metadata.channels)) + "\n"
    time_format = "%.2f" if 100 % metadata.rate == 0 else "%.6f"
    row_format = separator.join([time_format] + [value_format] * len(metadata.channels)) + "\n"
    frame_index = metadata.first_frame
    for block in blocks:
        for start in range(0, len(block), ROW_BATCH_SIZE):
            values = block[start : start + ROW_BATCH_SIZE]
            rows = np.column_stack([(frame_index + np.arange(len(values))) / metadata.rate, values])
            frame_index += len(rows)
            yield (row_format * len(rows)) % tuple(rows.ravel().tolist())


def write_csv(
    blocks: Iterable[np.ndarray], metadata: TrajectoryMetadata, path: Path, value_format: str = "%.5f"
) -> None:
    """Write the output of `format_csv` to `path`, whose suffix selects the separator."""
    with path.open("w", encoding="utf-8", newline="") as file:
        file.writelines(format_csv(blocks, metadata, SEPARATORS[path.suffix.lower()], value_format))


def find_csv_table(lines: Sequence[str], headings: Headings, path: Path) -> Table | None:
    """Return the table in `lines` whose header has a time column and another of `headings`, if any."""

    def is_header(cells: list[str]) -> bool:
        return {headings[cell][0] for cell in cells if cell in headings} > {"time"}

    return find_table(lines, is_header, path)


def _parse_columns(path: Path, headings: Headings) -> tuple[dict[str, np.ndarray], list[str]]:
    if (table := find_csv_table(read_text(path).splitlines(), headings, path)) is None:
        raise InputError(
            f"{path}: no header was found. Expected `time`, in seconds, and some of {' '.join(CHANNELS)}."
        )
    table = table.merge_unit_row(lambda heading: normalise_name(heading) in headings)
    cells = [*map(normalise_name, table.headings)]
    columns = {index: headings[cell] for index, cell in enumerate(cells) if cell in headings}
    names, scales = zip(*columns.values(), strict=True)
    if duplicates := [name for name in names if names.count(name) > 1]:
        raise InputError(f"{path}: two columns are named {duplicates[0]}. Remove one.")
    with np.errstate(over="ignore"):
        values = table.parse_columns(list(columns)) * scales
    return dict(zip(names, values.T, strict=True)), [cells[index] for index in columns]


def read_columns(path: Path, headings: Headings) -> dict[str, np.ndarray]:
    """Return the columns that `headings` lists, by name: scaled, shaped (rows,), NaN where missing."""
    return _parse_columns(path, headings)[0]


def is_standardised(values: np.ndarray) -> bool:
    """Return whether (frames, channels) `values` have the small means of z units."""
    return not (np.abs(np.ma.masked_invalid(values).mean(0).filled(0)) > MAX_STANDARDISED_MEAN).any()


def _matches_sidecar(values: np.ndarray, channels: list[str], sidecar: Sidecar) -> bool:
    """Return whether a modified table may be an edit of the one that `sidecar` was written for."""
    if not set(channels) <= set(sidecar.get("channels", channels)):
        return False
    if "ranges" not in sidecar:  # written by 0.1.0
        return not len(values) or is_standardised(values) == (sidecar.get("units") == "z")
    low, high = np.array([sidecar["ranges"][name] for name in channels], float).T
    return not ((values < low - RANGE_TOLERANCE) | (values > high + RANGE_TOLERANCE)).any()


def _read_table(path: Path) -> tuple[np.ndarray, np.ndarray, Sidecar]:
    """Return the times, the values and the part of the sidecar that still describes them."""
    sidecar = read_sidecar(path) or {}
    names = dict.fromkeys([*sidecar.get("channels", ()), *CHANNELS, *TRACT_VARIABLES])
    columns, headings = _parse_columns(path, build_headings(names))
    channels = [name for name in names if name in columns]
    values = np.column_stack([columns[name] for name in channels])
    if is_modified(path, sidecar) and not _matches_sidecar(values, channels, sidecar):
        logger.warning(STALE_SIDECAR_WARNING, get_sidecar_path(path), path.name)
        is_z = sidecar.get("units") in ("z", "mm") and is_standardised(values)
        sidecar = {"model": sidecar.get("model") and UNKNOWN_MODEL} | ({"units": "z"} if is_z else {})
    if "units" not in sidecar and any(heading.endswith(("mm", "cm")) for heading in headings):
        sidecar["units"] = "mm"
    return columns["time"], values, sidecar | {"channels": channels}


def read_table_sidecar(path: Path) -> Sidecar:
    """Return the sidecar of the table `path`, less the fields that a replaced table has invalidated."""
    sidecar = read_sidecar(path) or {}
    with suppress(ValueError, OSError, KeyError):  # reading the table reports the cause
        return _read_table(path)[2] if is_modified(path, sidecar) else sidecar
    return sidecar


def read_csv(path: Path) -> tuple[np.ndarray, Sidecar]:
    """Read values and metadata. The table overrides the sidecar, as rows or columns may have been deleted."""
    times, values, sidecar = _read_table(path)
    if not len(times):
        return values, sidecar
    values, rate, first_frame = convert_to_frames(times, values, sidecar.get("rate"), path)
    return values, sidecar | {"rate": rate, "first_frame": first_frame}
