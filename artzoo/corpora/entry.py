"""A trajectory file with its associated files, and the pipeline that loads them as a `Recording`."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from artzoo.align.coverage import check_coverage
from artzoo.audio.io import read_audio, read_mono
from artzoo.core.constants import FRAME_RATE, HOP_LENGTH, SAMPLE_RATE, SENSORS, count_frames
from artzoo.core.errors import InputError
from artzoo.core.phones import SILENCE, Segment
from artzoo.corpora.preprocessing.head_correction import HeadFrame, correct_head_motion
from artzoo.corpora.preprocessing.masking import mask_artefacts
from artzoo.corpora.preprocessing.resampling import count_unsampled_frames, resample_to_frames, validate_times
from artzoo.corpora.sensor_config import MM_PER_UNIT, SENSOR_CONFIG_FILE, SensorConfig
from artzoo.corpora.sweep import Sweep, check_file_size, project_axes
from artzoo.corpora.utterance import Recording, Utterance
from artzoo.phone_files import read_phones
from artzoo.phone_files.phone_sets import convert_to_arpabet

MAX_OFFSET_SECONDS = 1.0  # between the start or end of a trajectory and that of its audio


@dataclass(frozen=True)
class CorpusEntry:
    speaker: str
    path: Path  # the trajectory file
    reader: Callable[[Path], Sweep]
    audio_path: Path | None = None  # equals `path` if the audio is embedded
    label_path: Path | None = None
    text: str | None = None
    sentence: str | None = None
    units: str = "mm"
    labelled_by: str | None = None
    from_device: bool = False  # if so, `config` must specify the axes
    phone_set: str | None = None
    audio_channel: int | None = None  # 1-based; None downmixes
    exclusion_reason: str | None = None
    config: SensorConfig = SensorConfig()
    head_frame: HeadFrame | None = None
    splitter: Callable[["CorpusEntry"], list["CorpusEntry"]] | None = None  # for a file of several utterances
    part_name: str | None = None  # set by `splitter`

    @property
    def name(self) -> str:
        return self.part_name or self.path.stem

    def read_sweep(self) -> Sweep:
        return self.reader(check_file_size(self.path))

    def _resolve_sensor_map(self, sweep: Sweep) -> dict[str, str]:
        """Map each standard sensor name to its name in the file."""
        defaults = {sensor: sensor for sensor in SENSORS if sweep.find_sensor(sensor)}
        sensor_map = {sensor: name for sensor, name in (defaults | self.config.sensors).items() if name}
        missing_keys = [] if sensor_map else ["sensors"]
        if self.from_device and not self.config.bite_plane:
            missing_keys += [axis for axis in ("forward", "up") if not getattr(self.config, axis)]
        if missing_keys:
            raise InputError(
                f"{self.path}: the file specifies no sensor assignment or axes. Set {', '.join(missing_keys)} "
                f"in a {SENSOR_CONFIG_FILE} in its directory, or pass flags such as --sensors "
                f"UL=8,LL=9,Jaw=4,TT=7,TB=6,TD=5 --forward=x --up=z. Its sensors: {list(sweep.positions)}."
            )
        assigned: dict[str, str] = {}
        for sensor, name in sensor_map.items():
            if (key := sweep.find_sensor(name)) and assigned.setdefault(key, sensor) != sensor:
                raise InputError(f"{self.path}: `sensors` maps {key} to both {assigned[key]} and {sensor}.")
        return sensor_map

    def extract_channels(self, sweep: Sweep) -> np.ndarray:
        """Return the standard channels in mm, shaped (samples, 12), at the sweep's sample times."""
        config = self.config
        positions = np.full((len(sweep.times), len(SENSORS), 3), np.nan)
        for sensor, name in self._resolve_sensor_map(sweep).items():
            positions[:, SENSORS.index(sensor)] = sweep.get_position(name)
        positions[~(np.abs(positions) < 1e9)] = np.nan
        if self.head_frame:
            positions = correct_head_motion(positions, sweep, config, self.head_frame)
        forward, up = ("x", "y") if config.bite_plane else (config.forward or "x", config.up or "y")
        if forward[-1] == up[-1]:
            raise InputError(f"{self.path}: `forward` and `up` both name the axis {up[-1]}. Set both.")
        projected = project_axes(positions.reshape(-1, 3), forward, up)[:, :2] * MM_PER_UNIT[config.units]
        return projected.reshape(len(positions), 2 * len(SENSORS))

    def extract_audio(self, sweep: Sweep) -> tuple[np.ndarray, int] | None:
        """Return the embedded audio or selected channel as mono, with its rate; None to use `audio_path`."""
        channel = self.config.audio_channel or self.audio_channel
        if not sweep.audio:
            return read_mono(self.audio_path, None, channel) if channel and self.audio_path else None
        try:
            return read_mono(*sweep.audio, channel)
        except InputError as error:  # an error about an array names no file
            raise InputError(f"{self.audio_path}: {error}") from None

    def load_phones(self, sweep: Sweep) -> list[Segment]:
        phone_set = self.config.phone_set or self.phone_set
        if not sweep.phones:
            return read_phones(self.label_path, phone_set) if self.label_path else []
        try:
            return convert_to_arpabet(sweep.phones, phone_set or "arpabet")
        except InputError as error:
            raise InputError(f"{self.path}: {error}") from None

    def load_audio(self, sweep: Sweep) -> np.ndarray:
        """Return 16 kHz mono audio."""
        extracted = self.extract_audio(sweep)
        return read_audio(*extracted) if extracted else read_audio(self.audio_path)

    def check_duration(self, sweep: Sweep, audio: np.ndarray) -> None:
        times, step = validate_times(sweep.times, self.path)
        duration, end = len(audio) / SAMPLE_RATE, times[-1] + step
        if max(abs(times[0]), abs(end - duration)) > MAX_OFFSET_SECONDS + 1e-6 or end < 1 / FRAME_RATE - 1e-6:
            raise InputError(
                f"{self.path}: the trajectory spans {times[0]:.2f} to {end:.2f} s, but its audio lasts "
                f"{duration:.2f} s; the maximum difference is {MAX_OFFSET_SECONDS:g} s. Check that both are "
                "from one recording, and that times are seconds from the start of the audio."
            )

    def compute_frames(self, sweep: Sweep) -> tuple[np.ndarray, list[str]]:
        """Return the masked trajectory at 100 Hz, shaped (frames, 12), and the masking events."""
        values = self.extract_channels(sweep)
        times, step = validate_times(sweep.times, self.path)
        values, events = mask_artefacts(times, step, values, is_measured=not self.labelled_by)
        # The initial frames that `convert` omitted to apply an offset are not a gap in the recording.
        start = times[0] if self.config.applied_offset_ms > 0 else 0.0
        if gap_seconds := count_unsampled_frames(times - start, step) / FRAME_RATE:
            events.append(f"all sensors: gap where the file has no samples, {gap_seconds:.2f} s masked")
        return resample_to_frames(times + self.config.shift_seconds, step, values), events

    def load_recording(self) -> Recording:
        sweep = self.read_sweep()
        audio = self.load_audio(sweep)
        self.check_duration(sweep, audio)
        values, events = self.compute_frames(sweep)
        values = values[: count_frames(len(audio))]
        end = len(values) / FRAME_RATE
        try:
            if phones := self.load_phones(sweep):
                check_coverage([audio[: len(values) * HOP_LENGTH]], phones, self.label_path or self.path)
        except InputError as error:  # most models need no phones, so unsupported labels are not fatal
            phones = []
            events.append(f"phones not used: {error}")
        phones = [segment._replace(end=min(segment.end, end)) for segment in phones if segment.start < end]
        phones = phones if any(segment.phone != SILENCE for segment in phones) else []
        return Recording(audio[: len(values) * HOP_LENGTH], values, phones or None, tuple(events))

    def to_utterance(self) -> Utterance:
        paths = (self.path, self.audio_path, self.label_path, self.config.bite_plane)
        return Utterance(
            self.speaker,
            self.name,
            tuple(dict.fromkeys(filter(None, paths))),
            self.load_recording,
            self.text,
            self.sentence,
            self.units,
            self.labelled_by,
            settings="" if self.config == SensorConfig() else f"{self.config} {self.head_frame}",
            trusted=self.config.anatomy == "trust",
            offset_ms=self.config.offset_ms,
        )
