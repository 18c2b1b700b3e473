"""NPZ and MAT files, which store the same variables."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from artzoo.core.matlab import read_variables
from artzoo.trajectory.sidecar import Sidecar, TrajectoryMetadata, build_sidecar, parse_sidecar


def _build_variables(blocks: Iterable[np.ndarray], metadata: TrajectoryMetadata) -> dict[str, Any]:
    values = np.concatenate(list(blocks))
    return {
        "values": values,
        "times": (metadata.first_frame + np.arange(len(values))) / metadata.rate,
        "channels": metadata.channels,
        "rate": float(metadata.rate),
        "units": metadata.units,
        "model": metadata.model or "",
        "anatomy": metadata.anatomy,
        "note": json.dumps(build_sidecar(metadata)),
    }


def write_npz(blocks: Iterable[np.ndarray], metadata: TrajectoryMetadata, path: Path) -> None:
    with path.open("wb") as file:  # given the path x.NPZ, NumPy would write x.NPZ.npz
        np.savez(file, **_build_variables(blocks, metadata))


def read_npz(path: Path) -> tuple[np.ndarray, Sidecar | None]:
    with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
        return archive["values"], parse_sidecar(archive["note"].item())


def write_mat(blocks: Iterable[np.ndarray], metadata: TrajectoryMetadata, path: Path) -> None:
    from scipy.io import savemat

    channels = np.array(metadata.channels, object)  # a cell array, not a padded character matrix
    variables = _build_variables(blocks, metadata) | {"channels": channels}
    savemat(path, variables, appendmat=False, oned_as="column")


def read_mat(path: Path) -> tuple[np.ndarray, Sidecar | None]:
    variables = read_variables(path)
    return variables["values"], parse_sidecar(variables["note"])
