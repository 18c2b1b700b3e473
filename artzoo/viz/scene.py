"""The input of plots and animations: a time range of a trajectory, with its audio and phones."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from artzoo.align.excerpt import format_excerpt_text, resolve_excerpt
from artzoo.align.recording import crop_alignment
from artzoo.align.transcripts import Phones
from artzoo.audio.io import Audio, read_range
from artzoo.audio.source import describe_audio, resolve_audio
from artzoo.core.constants import SAMPLE_RATE
from artzoo.core.errors import InputError
from artzoo.core.phones import Alignment, Segment, Word, encode_phones
from artzoo.trajectory.base import Trajectory
from artzoo.viz.ipa import convert_to_ipa

MAX_SECONDS = 300


@dataclass(frozen=True)
class Scene:
    trajectory: Trajectory
    start: float  # seconds
    duration: float  # seconds
    samples: np.ndarray | None  # at 16 kHz, from `start`
    phones: list[Segment]  # excluding silence; labelled in ARPAbet or IPA
    words: list[Word]
    title: str

    @property
    def caption(self) -> str:
        source = f"Estimated by {self.trajectory.model}" if self.trajectory.model else "Sensor trajectories"
        return f"{source}, in a schematic head"

    def get_playback_samples(self) -> np.ndarray:
        """Return samples scaled to avoid clipping, or silence if there is no audio."""
        if self.samples is None:
            return np.zeros(math.ceil(self.duration * SAMPLE_RATE), np.float32)
        return self.samples / max(np.abs(self.samples).max(), 1)


def find_label(tier: Sequence[Segment | Word], time: float) -> str:
    """Return the label of the interval of `tier` that contains `time`, or an empty string."""
    return next((label for start, end, label in tier if start <= time < end), "")


def _check_duration(duration: float, source: object) -> None:
    if duration > MAX_SECONDS:
        raise InputError(f"{source}: the duration exceeds {MAX_SECONDS} s. Limit it with --start and --end.")
    if not duration > 0:
        raise InputError(f"{source}: there is no data between start and end.")


def _check_time_range(start: float, end: float) -> None:
    if not 0 <= start < end:
        raise InputError(f"Expected 0 <= start < end, got start={start:g} and end={end:g}.")


def read_excerpt(audio: Audio, sample_rate: int | None, start: float, end: float) -> np.ndarray:
    """Return the 16 kHz samples from `start` to `end` seconds. Reading stops early past `MAX_SECONDS`."""
    _check_time_range(start, end)
    samples = read_range(audio, sample_rate, start, min(end, start + MAX_SECONDS + 1))
    _check_duration(len(samples) / SAMPLE_RATE, describe_audio(audio))
    return samples


def build_scene(
    trajectory: Trajectory,
    audio: Audio = None,
    sample_rate: int | None = None,
    *,
    text: str | None = None,
    phones: Phones | Alignment | None = None,
    ipa: bool = False,
    title: str | None = None,
    start: float | None = None,
    end: float = math.inf,
    audio_channel: int | None = None,
) -> Scene:
    """Select the range from `start` to `end` seconds, limited to the audio or else to `trajectory`.

    Args:
        audio, sample_rate, audio_channel: As for `read_audio`.
        text, phones: The transcript. Text and untimed phones are force-aligned to `audio`.
        ipa: Label phones in IPA instead of ARPAbet.
        title: Default: `text`, or the words shown if a range is selected.
    """
    start = trajectory.first_frame / trajectory.rate if start is None else start
    _check_time_range(start, end)
    if audio is None:
        samples = None
        duration = min(end, (trajectory.first_frame + len(trajectory)) / trajectory.rate) - start
        _check_duration(duration, "trajectory")
    else:
        audio = resolve_audio(audio, sample_rate, audio_channel)
        samples = read_excerpt(audio, sample_rate, start, end)
        duration = len(samples) / SAMPLE_RATE
    if isinstance(phones, Alignment):
        alignment = phones
    elif phones is not None or (text and audio is not None):
        alignment = resolve_excerpt(audio, sample_rate, text, phones, start, end)
    else:
        alignment = Alignment([], [])
    title = title or format_excerpt_text(text, alignment, start, end)
    segments, words = crop_alignment(alignment, start, start + duration)
    segments = [s for s in segments if encode_phones([s.phone])[0]]
    if ipa:
        segments = [s._replace(phone=convert_to_ipa(s.phone)) for s in segments]
    return Scene(trajectory, start, duration, samples, segments, words, " ".join(title.split()))
