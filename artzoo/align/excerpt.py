"""The phones and words of a time range, without aligning the rest of a long recording."""

import math

import numpy as np

from artzoo.align import validation
from artzoo.align.aligner import align, locate_words
from artzoo.align.recording import match_words, shift_alignment
from artzoo.align.transcripts import Phones, resolve_timed_phones
from artzoo.audio.io import Audio, is_path, read_blocks, read_range
from artzoo.audio.source import describe_audio
from artzoo.core.constants import SAMPLE_RATE
from artzoo.core.errors import InputError
from artzoo.core.phones import SILENCE, Alignment, Segment
from artzoo.phone_files.tiers import read_alignment
from artzoo.text import words as split_words

CONTEXT_SECONDS = 4  # aligned on each side of the range
EDGE_SECONDS = 0.5  # a word this near a cut may be incomplete
SEARCH_MARGINS = (150, 1200, math.inf)  # in words, around the estimate for a constant speech rate


def _has_speech(samples: np.ndarray) -> bool:
    frames = validation.split_frames(samples)
    is_loud = validation.detect_activity(validation.measure_band_levels(frames))[1]
    return bool((is_loud & validation.detect_voicing(frames)).sum() > validation.UNALIGNED_TOLERANCE_FRAMES)


def _align_window(samples: np.ndarray, candidates: list[str], is_cut: tuple[bool, bool]) -> Alignment:
    """Align the run of `candidates` that `samples` contain, less the words at each end that `is_cut`."""
    located, seconds = locate_words(samples, candidates), len(samples) / SAMPLE_RATE
    start = max((word.end for word in located if is_cut[0] and word.start < EDGE_SECONDS), default=0)
    end = min(
        (word.start for word in located if is_cut[1] and word.end > seconds - EDGE_SECONDS), default=seconds
    )
    if not (names := [name for first, last, name in located if start <= first and last <= end]):
        raise validation.build_alignment_error("none of its words were found")
    cropped = samples[round(start * SAMPLE_RATE) : round(end * SAMPLE_RATE)]
    return shift_alignment(align(cropped, " ".join(names)), start)


def _align_range(audio: Audio, sample_rate: int | None, text: str, start: float, end: float) -> Alignment:
    duration = sum(map(len, read_blocks(audio, sample_rate))) / SAMPLE_RATE
    start, end = max(math.floor(start - CONTEXT_SECONDS), 0), min(end + CONTEXT_SECONDS, duration)
    if end - start > duration / 2:
        return align(read_range(audio, sample_rate, 0, duration), text)
    samples, words = read_range(audio, sample_rate, start, end), split_words(text)
    if not _has_speech(samples):
        return Alignment([Segment(start, end, SILENCE)], [])
    for margin in SEARCH_MARGINS:
        first = int(max(len(words) * start / duration - margin, 0))
        candidates = words[first : int(min(len(words) * end / duration + margin, len(words)))]
        try:
            return shift_alignment(_align_window(samples, candidates, (start > 0, end < duration)), start)
        except InputError:
            if len(candidates) == len(words):
                break
    raise validation.build_alignment_error(f"no part of it matches {start:.1f} to {end:.1f} s")


def resolve_excerpt(
    audio: Audio, sample_rate: int | None, text: str | None, phones: Phones | None, start: float, end: float
) -> Alignment:
    """Return timed phones, and words if they are known, that include the range from `start` to `end` seconds.

    The arguments are those of `resolve_timed_phones`, but `phones` may leave speech unlabelled.
    """
    if phones is None:
        try:
            return _align_range(audio, sample_rate, text or "", start, end)
        except InputError as error:
            raise InputError(f"{describe_audio(audio)}: {error}") from error
    segments = resolve_timed_phones(audio, sample_rate, None, phones, require_coverage=False)[0]
    is_textgrid = is_path(phones) and str(phones).lower().endswith(".textgrid")
    words = read_alignment(phones).words if is_textgrid else []  # type: ignore[arg-type]
    return Alignment(segments, words or (match_words(segments, text) if text else []))


def format_excerpt_text(text: str | None, alignment: Alignment | None, start: float, end: float) -> str:
    """Return `text` for a whole recording, and otherwise the words of `alignment` within the range."""
    if not start and end == math.inf:
        return text or ""
    words = alignment.words if alignment else []
    return " ".join(name for first, last, name in words if start <= (first + last) / 2 < end)
