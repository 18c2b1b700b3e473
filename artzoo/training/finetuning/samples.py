"""Targets, statistics and segmentation of a speaker's loaded utterances."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np

from artzoo.core.constants import CHANNELS, FRAME_RATE, HOP_LENGTH
from artzoo.core.geometry import Geometry
from artzoo.core.phones import SILENCE, Segment
from artzoo.corpora import Recording, Utterance
from artzoo.corpora.loading import LoadedUtterance, load_utterances
from artzoo.corpora.overlap import compute_training_hashes
from artzoo.metrics.scores import compute_mean_and_sd
from artzoo.models import Model

MIN_SPEECH_FRAMES = FRAME_RATE // 5
SEGMENT_FRAMES = 5 * FRAME_RATE
PAUSE_FRAMES = FRAME_RATE // 5
CENTRING_FRACTION = 0.7  # of an utterance's mean error that the losses ignore, since sensors drift


def load_usable_utterances(
    model: Model, utterances: Iterable[Utterance], validate: bool = True
) -> Iterator[LoadedUtterance]:
    require_phones = bool(model.architecture.phones)
    return load_utterances(
        utterances, require_phones=require_phones, min_speech_frames=MIN_SPEECH_FRAMES, validate=validate
    )


def sum_speech_seconds(items: Iterable[LoadedUtterance]) -> float:
    return sum(len(item.speech_values) for item in items) / FRAME_RATE


def compute_geometry(trajectories: Iterable[np.ndarray]) -> Geometry:
    """Return a speaker's geometry from trajectories shaped (frames, 12), in mm."""
    return Geometry.from_speaker_statistics(*compute_mean_and_sd(np.concatenate(list(trajectories))))


def record_training_data(
    model: Model, geometry: Geometry, utterances: Iterable[Utterance], measured: Collection[str]
) -> None:
    """Set the geometry and the training hashes of `model` after a fit to the channels `measured`."""
    untrained = tuple(channel for channel in model.geometry.untrained if channel not in measured)
    model.geometry = replace(geometry, untrained=untrained)
    model.training_hashes |= compute_training_hashes(utterances)


def compute_target(item: LoadedUtterance, geometry: Geometry) -> np.ndarray:
    """Return the whole trajectory in z units, with NaN in the channels that are not adapted."""
    standardised = (item.recording.track - geometry.mean) / geometry.sd
    return np.where(np.isin(CHANNELS, geometry.adapted), standardised, np.nan).astype(np.float32)


def predict_speech(model: Model, item: LoadedUtterance, geometry: Geometry) -> np.ndarray:
    """Return the prediction for `item.span` in z units. Untimed output is aligned to the target by DTW."""
    target = compute_target(item, geometry)[item.span]
    return model.predict_aligned(item.recording.audio, item.recording.phones, target, item.span)[0]


def split_at_pauses(item: LoadedUtterance) -> Iterator[LoadedUtterance]:
    """Split a long utterance at energy minima. Each segment gets a distinct sentence ID."""
    audio, trajectory, phones = item.recording.audio, item.recording.track, item.recording.phones or []
    power = np.add.reduceat(audio.astype(np.float64) ** 2, np.arange(0, len(audio), HOP_LENGTH))
    energy, margin = np.convolve(power, np.ones(PAUSE_FRAMES), "same"), 3 * SEGMENT_FRAMES // 4
    boundaries = [
        offset + int(energy[offset : offset + SEGMENT_FRAMES // 2].argmin())
        for offset in range(item.span.start + margin, item.span.stop - margin, SEGMENT_FRAMES)
    ]
    for start_frame, stop_frame in pairwise([0, *boundaries, len(trajectory)]):
        start, end = start_frame / FRAME_RATE, stop_frame / FRAME_RATE
        segments = [
            Segment(max(phone.start, start) - start, min(phone.end, end) - start, phone.phone)
            for phone in phones
            if phone.end > start and phone.start < end
        ]
        if not phones or any(segment.phone != SILENCE for segment in segments):
            name = f"{item.utterance.name} ({start:.1f} to {end:.1f} s)"
            samples = audio[start_frame * HOP_LENGTH : stop_frame * HOP_LENGTH]
            recording = Recording(samples, trajectory[start_frame:stop_frame], segments or None)
            utterance = replace(item.utterance, name=name, sentence=name, text=None)
            yield LoadedUtterance.from_recording(utterance, recording)
