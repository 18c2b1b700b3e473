"""Reading and writing trajectory files. The suffix selects the format."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from artzoo.core.errors import InputError
from artzoo.core.filesystem import PathLike, atomic_write
from artzoo.core.geometry import Geometry
from artzoo.core.hashing import compute_file_digest
from artzoo.trajectory import csv_io, npz_mat, wav
from artzoo.trajectory.sidecar import Sidecar, TrajectoryMetadata, build_sidecar, read_sidecar, write_sidecar
from artzoo.trajectory.tract_variables import TRACT_VARIABLES

FORMATS: dict[str, Any] = {
    ".csv": (csv_io.write_csv, csv_io.read_csv),
    ".tsv": (csv_io.write_csv, csv_io.read_csv),
    ".npz": (npz_mat.write_npz, npz_mat.read_npz),
    ".mat": (npz_mat.write_mat, npz_mat.read_mat),
    ".wav": (wav.write_wav, wav.read_wav),
}
SUFFIXES = tuple(FORMATS)


def check_suffix(path: PathLike) -> str:
    """Return the lower-case suffix of `path`, or raise InputError if it is not in `SUFFIXES`."""
    if (suffix := Path(path).suffix.lower()) not in FORMATS:
        raise InputError(f"{path}: the suffix of a trajectory file must be one of {' '.join(SUFFIXES)}.")
    return suffix


def is_trajectory_file(path: PathLike) -> bool:
    """Return whether `path` has a trajectory suffix. A WAV file without a sidecar counts as audio."""
    suffix = Path(path).suffix.lower()
    return suffix in FORMATS and (suffix != ".wav" or read_sidecar(path) is not None)


def _record_ranges(blocks: Iterable[np.ndarray], ranges: np.ndarray) -> Iterator[np.ndarray]:
    """Yield `blocks`, and extend the (channels, 2) minima and maxima in `ranges` to cover them."""
    for block in blocks:
        extended = np.concatenate([ranges.T, block])
        ranges[:] = np.column_stack([np.fmin.reduce(extended), np.fmax.reduce(extended)])
        yield block


def write_trajectory(
    blocks: Iterable[np.ndarray],
    metadata: TrajectoryMetadata,
    path: PathLike,
    provenance: Sidecar | None = None,
) -> None:
    """Write consecutive (frames, channels) `blocks` and their sidecar, replacing any existing files."""
    write_format, _ = FORMATS[check_suffix(path)]
    ranges = np.full((len(metadata.channels), 2), np.nan)
    with atomic_write(path) as temporary_path:
        write_format(_record_ranges(blocks, ranges), metadata, temporary_path)
        sidecar = build_sidecar(metadata) | {"sha256": compute_file_digest(temporary_path)}
        if write_format is csv_io.write_csv:  # these distinguish an edited table from a replaced one
            sidecar["ranges"] = dict(
                zip(metadata.channels, np.nan_to_num(ranges).round(3).tolist(), strict=True)
            )
        if names := [name for name in metadata.channels if name in TRACT_VARIABLES]:
            sidecar["definitions"] = {name: TRACT_VARIABLES[name] for name in names}
        sidecar |= provenance or {}
        # In this order, an interrupt cannot leave a trajectory file with a missing or stale sidecar.
        Path(path).unlink(missing_ok=True)
        write_sidecar(path, sidecar)


def _infer_units(values: np.ndarray, path: Path) -> str:
    if not len(values):
        raise InputError(f"{path}: the file has a header and no rows.")
    if csv_io.is_standardised(values):
        raise InputError(
            f'{path}: the values appear standardised. Restore the JSON sidecar, or pass units="z".'
        )
    return "mm"


def read_trajectory(path: Path, units: str | None = None) -> tuple[np.ndarray, TrajectoryMetadata]:
    """Return float32 values shaped (frames, channels), and their metadata."""
    _, read_format = FORMATS[check_suffix(path)]
    path.open("rb").close()  # unlike the format libraries, this raises an OSError that names the cause
    try:
        values, sidecar = read_format(path)
        if sidecar is None or values.shape[1:] != (len(sidecar["channels"]),):
            raise ValueError("channel metadata is missing or does not match the values")
        fields = {name: sidecar[name] for name in ("rate", "first_frame", "model") if name in sidecar}
        if "geometry" in sidecar:
            fields["geometry"] = Geometry(**{name: tuple(row) for name, row in sidecar["geometry"].items()})
        values = np.array(values, np.float32, order="C")
    except InputError:
        raise
    except Exception as error:  # zipfile, NumPy and libsndfile raise many exception types
        raise InputError(f"{path}: corrupt, or not a trajectory that artzoo saved ({error}).") from error
    if units and sidecar.get("units", units) != units:
        raise InputError(f"{path}: the stored units are {sidecar['units']!r}, got units={units!r}.")
    units = sidecar.get("units", units) or _infer_units(values, path)
    return values, TrajectoryMetadata(tuple(sidecar["channels"]), str(units), **fields)
