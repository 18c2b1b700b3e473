"""The Trajectory type: articulator positions over time, with their units and timing."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from artzoo.core.constants import CHANNELS, FRAME_RATE
from artzoo.core.errors import InputError, format_suggestion, import_optional
from artzoo.core.filesystem import PathLike
from artzoo.core.geometry import TYPICAL_ADULT, Geometry
from artzoo.trajectory import sparc
from artzoo.trajectory.blendshapes import BLENDSHAPE_UNITS, BLENDSHAPES, compute_blendshapes
from artzoo.trajectory.csv_io import format_csv
from artzoo.trajectory.io import check_suffix, read_trajectory, write_trajectory
from artzoo.trajectory.notebook import format_table_html
from artzoo.trajectory.palate import build_schematic_palate
from artzoo.trajectory.sampling import apply_low_pass, interpolate_frames, round_up_frame
from artzoo.trajectory.sidecar import Sidecar, TrajectoryMetadata, check_replaceable
from artzoo.trajectory.tract_variables import TRACT_VARIABLES, compute_tract_variables

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MIN_RATE, MAX_RATE = 1, 2000  # Hz


def check_frame_rate(rate: float) -> None:
    """Raise InputError unless `Trajectory.resample` accepts `rate`."""
    if not MIN_RATE <= rate <= MAX_RATE:
        raise InputError(f"The frame rate must be from {MIN_RATE} to {MAX_RATE} Hz, got {rate!r}.")


@dataclass(frozen=True, eq=False)
class Trajectory:
    """Channel values at a constant frame rate."""

    values: np.ndarray = field(repr=False)  # float32, (frames, channels); NaN where missing
    channels: tuple[str, ...] = CHANNELS
    units: str = "z"  # or "mm", or "coefficient" for blendshapes; each `differentiate` appends "/s"
    rate: float = FRAME_RATE  # Hz
    first_frame: int = 0  # frame offset of a stream chunk
    model: str | None = None  # None for a measurement
    geometry: Geometry = field(default=TYPICAL_ADULT, repr=False)

    def __post_init__(self) -> None:
        if not re.fullmatch(f"(z|mm|{BLENDSHAPE_UNITS})(/s)*", str(self.units)):
            raise InputError(
                f"units must be 'z' or 'mm', or a derivative such as 'mm/s', got {self.units!r}."
            )
        if (shape := np.shape(self.values))[1:] != (len(self.channels),):
            raise InputError(f"values must have shape (frames, {len(self.channels)}), got {shape}.")

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, channel: str) -> np.ndarray:
        if channel not in self.channels:
            raise KeyError(f"No channel {channel!r}.{format_suggestion(str(channel), self.channels)}")
        return self.values[:, self.channels.index(channel)]

    def __repr__(self) -> str:
        size = f"{len(self)} frames of {len(self.channels)} channels at {self.rate:g} Hz"
        return f"<Trajectory: {size}; {self.description}>"

    def _repr_html_(self) -> str:
        caption = f"Trajectory: {len(self) / self.rate:.2f} s at {self.rate:g} Hz, {self.description}"
        return format_table_html(caption, {channel: self[channel] for channel in self.channels})

    @property
    def metadata(self) -> TrajectoryMetadata:
        return TrajectoryMetadata(**{name: value for name, value in vars(self).items() if name != "values"})

    @property
    def times(self) -> np.ndarray:
        """Frame times in seconds, shaped (frames,)."""
        return (self.first_frame + np.arange(len(self))) / self.rate

    @property
    def anatomy(self) -> str:
        """The source of the millimetre scale: "typical adult", "own speaker" or "measured"."""
        return self.metadata.anatomy

    @property
    def description(self) -> str:
        """The model and the units, for captions."""
        units = f"{self.units} ({self.anatomy})" if self.units.startswith("mm") else f"{self.units} units"
        return f"estimated by {self.model}, in {units}" if self.model else f"in {units}"

    def followed_by(self, *chunks: "Trajectory") -> "Trajectory":
        """Concatenate this trajectory with the subsequent `chunks` of the same stream."""
        return replace(self, values=np.concatenate([chunk.values for chunk in (self, *chunks)]))

    def crop(self, start: float | None = None, end: float | None = None) -> "Trajectory":
        """Return the frames with `start` <= time < `end`, in seconds. The frames keep their times."""
        start, end = -np.inf if start is None else start, np.inf if end is None else end
        if not start <= end:
            raise InputError(f"crop requires start <= end, got start={start!r} and end={end!r}.")
        bounds = np.clip(np.multiply([start, end], self.rate) - self.first_frame, 0, len(self))
        first, stop = map(round_up_frame, bounds)
        return replace(self, values=self.values[first:stop], first_frame=self.first_frame + first)

    def interpolate(self, times: ArrayLike) -> np.ndarray:
        """Return linearly interpolated values at `times` in seconds, shaped (*times.shape, channels).

        The last frame is held for one frame period. Other times outside the trajectory, or in a gap, give NaN.
        """
        return interpolate_frames(self.values, np.asarray(times, np.float64) * self.rate - self.first_frame)

    def resample(self, rate: float) -> "Trajectory":
        """Return frames at the times i / `rate`, in Hz. Downsampling first removes what would alias."""
        check_frame_rate(rate)
        source = (
            replace(self, values=apply_low_pass(self.values, rate / 2 / self.rate))
            if rate < self.rate
            else self
        )
        first, stop = (
            round_up_frame((self.first_frame + index) * rate / self.rate) for index in (0, len(self))
        )
        values = source.interpolate(np.arange(first, stop) / rate)
        if self.units == BLENDSHAPE_UNITS:  # the filter overshoots
            values = values.clip(0, 1)
        return replace(self, values=values, rate=rate, first_frame=first)

    def differentiate(self) -> "Trajectory":
        """Return the time derivative by central differences, one-sided at the ends. Its units end in "/s"."""
        if len(self) < 2:
            raise InputError(f"differentiate requires at least 2 frames, got {len(self)}.")
        values = np.where(np.isnan(self.values), np.nan, np.gradient(self.values, 1 / self.rate, axis=0))
        return replace(self, values=values.astype(np.float32), units=f"{self.units}/s")

    def get_positions(self) -> np.ndarray:
        """Return values shaped (frames, 12) in `CHANNELS` order, with NaN for absent channels."""
        if "/" in self.units:
            raise InputError(f"This operation requires positions, got a derivative in {self.units}.")
        positions = np.full((len(self), len(CHANNELS)), np.nan, np.float32)
        positions[:, self._get_channel_indices()] = self.values
        return positions

    def _get_channel_indices(self) -> list[int]:
        if invalid := [channel for channel in self.channels if channel not in CHANNELS]:
            raise InputError(f"channels must be sensor positions for this operation, got {invalid[0]}.")
        return [CHANNELS.index(channel) for channel in self.channels]

    def _resolve_geometry(self) -> Geometry:
        """A measurement stores no geometry, so it is estimated from the values."""
        if self.anatomy != "measured":
            return self.geometry
        masked = np.ma.masked_invalid(self.get_positions().astype(np.float64))
        return Geometry.from_speaker_statistics(masked.mean(0).filled(np.nan), masked.std(0).filled(np.nan))

    def _get_statistics(self, geometry: Geometry) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean and SD of each channel. The mean does not apply to a derivative."""
        mean, sd = np.array([geometry.mean, geometry.sd], np.float32)[:, self._get_channel_indices()]
        return mean * ("/" not in self.units), sd

    def in_mm(self) -> "Trajectory":
        """Denormalise to millimetres with the mean and SD that `anatomy` names."""
        if self.units.startswith("mm"):
            return self
        mean, sd = self._get_statistics(self.geometry)
        return replace(self, values=self.values * sd + mean, units=self.units.replace("z", "mm"))

    def in_z(self) -> "Trajectory":
        """Invert `in_mm`. A measurement is standardised with its own mean and SD."""
        if self.units.startswith("z"):
            return self
        geometry = self._resolve_geometry()
        mean, sd = self._get_statistics(geometry)
        values = (self.values - mean) / np.where(sd > 0, sd, 1)
        return replace(self, values=values, units=self.units.replace("mm", "z"), geometry=geometry)

    def tract_variables(
        self, speaker: Sequence["Trajectory"] = (), palate: np.ndarray | None = None
    ) -> "Trajectory":
        """Return the nine channels of `TRACT_VARIABLES`, in mm.

        Args:
            speaker: Trajectories over which medians are computed. Default: this one.
            palate: Palate trace in this trajectory's millimetres, shaped (points, 2). Default: schematic.
        """
        millimetres = self.in_mm()
        reference = np.concatenate([item.in_mm().get_positions() for item in list(speaker) or [self]])
        if palate is None:
            geometry = replace(millimetres, values=reference, channels=CHANNELS)._resolve_geometry()
            palate = build_schematic_palate(geometry)
        values = compute_tract_variables(millimetres.get_positions(), reference, palate)
        return replace(millimetres, values=values, channels=tuple(TRACT_VARIABLES))

    def to_blendshapes(self) -> "Trajectory":
        """Return the ARKit mouth and jaw coefficients of `BLENDSHAPES`, from 0 to 1, for the same frames."""
        values = compute_blendshapes(self.in_z().get_positions())
        return replace(self, values=values, channels=BLENDSHAPES, units=BLENDSHAPE_UNITS)

    def to_pandas(self) -> Any:
        """Return a DataFrame indexed by time in seconds, with units, rate, model and anatomy in `attrs`."""
        pandas = import_optional("pandas", "pandas")
        frame = pandas.DataFrame(self.values, pandas.Index(self.times, name="time"), self.channels, copy=True)
        frame.attrs = {"units": self.units, "rate": self.rate, "model": self.model, "anatomy": self.anatomy}
        return frame

    def to_sparc(self) -> np.ndarray:
        """Return z units shaped (frames, 12), in SPARC's channel order and at 50 Hz."""
        return sparc.to_sparc(self.in_z().get_positions(), self.rate, self.first_frame)

    @classmethod
    def from_sparc(cls, ema: np.ndarray) -> "Trajectory":
        """Convert SPARC's `ema` array, shaped (frames, 12) at 50 Hz, to a trajectory at 100 Hz."""
        return cls(sparc.from_sparc(ema), model="sparc")

    def save(self, path: PathLike, overwrite: bool = False) -> None:
        """Write the trajectory and a JSON sidecar with its metadata.

        Args:
            path: Output file: .csv, .tsv, .npz, .mat or .wav.
            overwrite: Replace any existing file. By default, only an unmodified estimate is replaced.
        """
        save_chunks([self], path, overwrite)

    @classmethod
    def read(cls, path: PathLike, units: str | None = None) -> "Trajectory":
        """Read a trajectory file.

        Args:
            path: A file that `save` wrote, or a CSV or TSV file of measurements.
            units: "z" or "mm", for a table without a sidecar. Default: "mm".
        """
        values, metadata = read_trajectory(Path(path), units)
        return cls(values, **vars(metadata))

    def plot(self, audio: Any = None, sample_rate: int | None = None, **options: Any) -> "Figure":
        """Plot the channels under the spectrogram of `audio`. See `artzoo.viz.plot_trajectory`."""
        from artzoo.viz import plot_trajectory

        return plot_trajectory(self, audio, sample_rate, **options)


def format_chunks(chunks: Iterable[Trajectory], separator: str = ",") -> Iterator[str]:
    """Lazily yield the CSV text of consecutive `chunks`; nothing if there are none."""
    chunks = iter(chunks)
    if (first := next(chunks, None)) is not None:
        yield from format_csv((chunk.values for chunk in chain([first], chunks)), first.metadata, separator)


def save_chunks(
    chunks: Iterable[Trajectory], path: PathLike, overwrite: bool = False, provenance: Sidecar | None = None
) -> None:
    """Save consecutive `chunks` as one file, like `Trajectory.save`. `provenance` extends the sidecar."""
    check_suffix(path)
    if not overwrite:
        check_replaceable(path)
    first = next(chunks := iter(chunks))
    write_trajectory((chunk.values for chunk in chain([first], chunks)), first.metadata, path, provenance)
