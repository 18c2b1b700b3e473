"""The raw contents of one EMA file (a sweep), as returned by every reader."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from artzoo.core.constants import SENSORS
from artzoo.core.delimited import normalise_name
from artzoo.core.errors import InputError
from artzoo.core.phones import Segment

AXES = "xyz"
MAX_FILE_BYTES = 1_000_000_000


@dataclass(frozen=True)
class Sweep:
    """Device readers keep the device's sensor names and axes; corpus readers return the standard ones."""

    path: Path
    times: np.ndarray  # seconds from the start of the audio
    positions: dict[str, np.ndarray]  # sensor name to (samples, 3); NaN where not measured
    aliases: dict[str, str] = field(default_factory=dict)  # alternative name to key of `positions`
    orientations: dict[str, np.ndarray] = field(default_factory=dict)  # quaternions, scalar first
    audio: tuple[np.ndarray, int] | None = None  # embedded samples and their rate
    phones: Sequence[Segment] = ()  # in the corpus's phone set
    words: Sequence[Segment] = ()
    text: str | None = None

    def find_sensor(self, name: str) -> str | None:
        """Return the key of `positions` that matches `name`, ignoring case, punctuation and leading zeros."""
        candidates = self.aliases | {sensor: sensor for sensor in self.positions}
        query = name.lstrip("0") if name.isdecimal() else normalise_name(name)
        return next((sensor for alias, sensor in candidates.items() if normalise_name(alias) == query), None)

    def get_position(self, name: str) -> np.ndarray:
        if (sensor := self.find_sensor(name)) is None:
            raise InputError(f"{self.path} has no sensor {name!r}. Available: {list(self.positions)}.")
        return self.positions[sensor]

    def to_midsagittal(self, names: Iterable[str], forward: str, up: str, scale: float = 1.0) -> "Sweep":
        """Rename the sensors `names` to `SENSORS`, project on to two axes, and multiply by `scale` for mm."""
        positions = {
            sensor: project_axes(self.get_position(name), forward, up) * scale
            for sensor, name in zip(SENSORS, names, strict=True)
            if self.find_sensor(name)
        }
        return replace(self, positions=positions)


def pad_to_xyz(columns: np.ndarray) -> np.ndarray:
    """Return the first three columns, with NaN for an absent axis."""
    position = np.full((len(columns), 3), np.nan)
    with np.errstate(invalid="ignore"):  # a corrupt file may contain signalling NaNs
        position[:, : columns.shape[1]] = columns[:, :3]
    return position


def project_axes(position: np.ndarray, forward: str, up: str) -> np.ndarray:
    """Map the axis `forward` to x and `up` to y. Each is a name with an optional sign, such as `-z`."""
    signs = [-1 if axis.startswith("-") else 1 for axis in (forward, up)]
    return pad_to_xyz(position[:, [AXES.index(forward[-1]), AXES.index(up[-1])]] * signs)


def check_file_size(path: Path) -> Path:
    if not (size := path.stat().st_size):
        raise InputError(f"{path}: the file is empty.")
    if size > MAX_FILE_BYTES:
        raise InputError(f"{path}: file size {size:,} exceeds the limit of {MAX_FILE_BYTES // 10**9} GB.")
    return path


def read_prefix(path: Path, size: int = 8192) -> bytes:
    with path.open("rb") as file:
        return file.read(size)
