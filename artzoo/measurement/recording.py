"""Tokens of one speaker in a recording, of which only some intervals may be transcribed."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from artzoo.align.recording import crop_alignment, shift_alignment
from artzoo.core.constants import FRAME_RATE, HOP_LENGTH, SAMPLE_RATE, count_frames
from artzoo.core.masks import find_runs
from artzoo.core.phones import Alignment, remove_pauses
from artzoo.measurement.landmarks import CONTEXT_SECONDS
from artzoo.measurement.tokens import Token, measure_movement
from artzoo.phone_files.tiers import SpeakerLabels
from artzoo.trajectory import Trajectory

if TYPE_CHECKING:
    from artzoo.models import Predictor

# Maps a start and a stop frame, and the labels between them, to the trajectory of those frames.
TrajectorySource = Callable[[int, int, Alignment], Trajectory]


def _find_spans(labels: SpeakerLabels, frame_count: int) -> list[tuple[int, int]]:
    """Return the (start, stop) frames of the utterances and phones with their context, or else all frames."""
    is_required = np.full(frame_count, not labels.utterances)
    phones = remove_pauses(labels.alignment.phones)
    for start, end, _ in (*labels.utterances, *phones):
        first, stop = (round(time * FRAME_RATE) for time in (start - CONTEXT_SECONDS, end + CONTEXT_SECONDS))
        is_required[max(first, 0) : stop] = True
    return find_runs(is_required)


def predict_span(
    model: "Predictor", samples: np.ndarray, start: int, stop: int, alignment: Alignment
) -> Trajectory:
    """Estimate frames `start` to `stop` from that part of the 16 kHz `samples` alone."""
    shifted = shift_alignment(alignment, -start / FRAME_RATE).phones
    phones = [segment._replace(start=max(segment.start, 0)) for segment in shifted]
    trajectory = model.predict(samples[start * HOP_LENGTH : stop * HOP_LENGTH], SAMPLE_RATE, phones=phones)
    return replace(trajectory, first_frame=start)


def measure_speaker(
    labels: SpeakerLabels, sample_count: int, get_trajectory: TrajectorySource, points: Sequence[float]
) -> tuple[list[Token], list[Trajectory]]:
    """Return the rows of `measure_movement` for all phones of `labels`, and the trajectories measured, in mm."""
    tokens, trajectories = [], []
    for start, stop in _find_spans(labels, count_frames(sample_count)):
        alignment = crop_alignment(labels.alignment, start / FRAME_RATE, stop / FRAME_RATE)
        if alignment.phones:
            trajectories.append(get_trajectory(start, stop, alignment).in_mm())
            tokens += measure_movement(trajectories[-1], alignment, points)
    return tokens, trajectories
