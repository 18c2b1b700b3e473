"""Validation that timed phones cover the speech of their recording."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from artzoo.align.validation import (
    build_windows,
    detect_activity,
    detect_voicing,
    measure_band_levels,
    split_frames,
)
from artzoo.core.constants import FRAME_RATE
from artzoo.core.errors import InputError
from artzoo.core.masks import find_runs
from artzoo.core.phones import Segment, encode_frame_phones

# The voiced time allowed in one pause: a fraction of the labelled speech, within these limits.
MIN_VOICED_SECONDS, MAX_VOICED_SECONDS, MAX_VOICED_RATIO = 0.4, 2.0, 0.06
BACKGROUND_DB = 15  # below the labelled speech's vowel level
STEADY_DB = 0.3  # range of a tone's level over 7 frames


def _iter_frame_blocks(blocks: Iterable[np.ndarray]) -> Iterator[tuple[np.ndarray, int]]:
    """Yield the (frames, HOP_LENGTH) samples that each block completes, and the block's length."""
    remainder = np.empty(0, np.float32)
    for block in blocks:
        frames = split_frames(samples := np.concatenate([remainder, block]))
        remainder = samples[frames.size :]
        yield frames, len(block)


def check_coverage(
    blocks: Iterable[np.ndarray],
    segments: Sequence[Segment],
    source: object,
    remedy: str = "use a model that needs only audio",
) -> int:
    """Raise InputError if the 16 kHz audio `blocks` have speech where `segments` have a pause or no label.

    Returns the sample count, so that the caller need not decode the audio again.
    """
    end_frame = round(max((segment.end for segment in segments), default=0) * FRAME_RATE)
    is_labelled = encode_frame_phones(segments, end_frame + 1) != 0
    levels, voicing, frame_count, sample_count = [], [], 0, 0
    for frames, block_length in _iter_frame_blocks(blocks):
        sample_count += block_length
        is_pause = np.ones(len(frames), bool)
        labels = is_labelled[frame_count : (frame_count := frame_count + len(frames))]
        is_pause[: len(labels)] = ~labels
        if is_pause.any():
            is_pause[is_pause] = detect_voicing(frames[is_pause])
        voicing.append(is_pause)
        levels.append(measure_band_levels(frames).astype(np.float32))
    if not frame_count:
        return sample_count
    levels_db = np.concatenate(levels)
    is_labelled, vowel_db = np.pad(is_labelled, (0, frame_count))[:frame_count], levels_db[:, 0]
    is_speech = np.concatenate(voicing) & detect_activity(levels_db)[1]
    is_speech &= np.ptp(build_windows(vowel_db, 3), axis=1) > STEADY_DB
    if is_labelled.any():
        is_speech &= vowel_db > np.percentile(vowel_db[is_labelled], 75) - BACKGROUND_DB
    limit = np.clip(MAX_VOICED_RATIO * is_labelled.sum() / FRAME_RATE, MIN_VOICED_SECONDS, MAX_VOICED_SECONDS)
    for start, stop in find_runs(~is_labelled):
        if len(times := (start + np.flatnonzero(is_speech[start:stop])) / FRAME_RATE) > limit * FRAME_RATE:
            raise InputError(
                f"{source}: no phones cover the speech from {times[0]:.2f} to {times[-1]:.2f} s. "
                f"Label all of the recording's speech, trim the audio, or {remedy}."
            )
    return sample_count
