"""The phone inventory, time-aligned segments and their integer encodings."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from artzoo.core.constants import FRAME_RATE
from artzoo.core.errors import InputError

SILENCE = "SIL"
# A phone's index is its ID in stored weights, so the order is fixed.
PHONES = (
    SILENCE,
    *("AA", "AE", "AH", "AO", "AW", "AY", "B", "CH", "D", "DH", "EH", "ER", "EY"),
    *("F", "G", "HH", "IH", "IY", "JH", "K", "L", "M", "N", "NG", "OW", "OY"),
    *("P", "R", "S", "SH", "T", "TH", "UH", "UW", "V", "W", "Y", "Z", "ZH"),
)
VOWELS = frozenset(phone for phone in PHONES if phone[0] in "AEIOU")

_IDS = {phone + stress: index for index, phone in enumerate(PHONES) for stress in ("", "0", "1", "2")}
_IDS["SP"] = _IDS[SILENCE]


class Segment(NamedTuple):
    """A phone over the interval [start, end), in seconds."""

    start: float
    end: float
    phone: str


class Word(NamedTuple):
    """A word over the interval [start, end), in seconds."""

    start: float
    end: float
    word: str


class Alignment(NamedTuple):
    """`phones` covers the whole audio, with `SIL` for pauses. `words` excludes pauses."""

    phones: list[Segment]
    words: list[Word]


def encode_phones(phones: Sequence[str]) -> np.ndarray:
    """Return indices into `PHONES`. Letter case and stress digits are ignored, and `sp` is silence."""
    try:
        return np.array([_IDS[str(phone).strip().upper()] for phone in phones], dtype=np.int64)
    except KeyError as error:
        message = f"{error.args[0][:40]!r} is not an ARPAbet phone. Valid phones: {' '.join(PHONES)}."
        raise InputError(message) from None


def encode_frame_phones(segments: Sequence[Segment], frame_count: int) -> np.ndarray:
    """Return the phone ID of each frame, shaped (frame_count,). Frames outside all `segments` are silence."""
    ids = np.zeros(frame_count, dtype=np.int64)
    times = np.array([segment[:2] for segment in segments], dtype=np.float64).reshape(-1, 2)
    # The tolerance absorbs rounding error: 0.07 s is 7.000000000000001 frames.
    bounds = np.clip(np.ceil(times * FRAME_RATE - 1e-4), 0, frame_count).astype(np.int64)
    for (start, stop), index in zip(bounds, encode_phones([segment[2] for segment in segments]), strict=True):
        ids[start:stop] = index
    return ids


def remove_pauses(segments: Iterable[Segment]) -> list[Segment]:
    """Return the `segments` whose phone is not `SILENCE`."""
    return [segment for segment in segments if segment.phone != SILENCE]


def get_phone_span(segments: Sequence[Segment]) -> tuple[float, float]:
    """Return (start, end) of `segments` in seconds, excluding leading and trailing silence."""
    indices = np.flatnonzero(encode_phones([segment.phone for segment in segments]))
    if not len(indices):
        raise InputError("phones contains only silence.")
    return segments[indices[0]].start, segments[indices[-1]].end
