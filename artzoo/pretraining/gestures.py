"""The phonetic prior: timed phones to 12 trajectories, from textbook features of each phone.

The features are model-labelled and are fitted to no recording. Targets are in approximate z units.
"""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import solveh_banded

from artzoo.core.constants import CHANNELS, FRAME_RATE
from artzoo.core.phones import Segment

# (height, frontness, rounding), after the IPA vowel chart.
VOWEL_FEATURES = {
    **{
        "IY": (1, 1, 0),
        "IH": (0.4, 0.5, 0),
        "EH": (-0.3, 0.3, 0),
        "AE": (-1, 0.2, 0),
        "AH": (-0.2, -0.3, 0.1),
    },
    **{"AA": (-1, -0.8, 0), "AO": (-0.5, -1, 0.7), "UH": (0.3, -0.6, 0.6), "UW": (0.8, -0.4, 1)},
    **{"ER": (0.3, -0.6, 0.5), "R": (0.4, -0.6, 0.6), "W": (0.8, -1, 1), "Y": (1, 1, 0.1)},
}
DIPHTHONGS = {
    "EY": ("EH", "IY"),
    "AY": ("AA", "IH"),
    "OY": ("AO", "IH"),
    "AW": ("AE", "UH"),
    "OW": ("AO", "UH"),
}
GLIDE = (0.25, 0.75)  # fractions of a diphthong's duration
# The channels that make each constriction. The others follow the neighbouring phones.
CONSTRICTIONS: dict[str, dict[str, float]] = {
    "P B M": {"ULy": -2, "LLy": 1.5},
    "F V": {"ULx": -0.5, "LLx": -0.5, "LLy": 1.5, "Jawy": 0.5},
    "TH DH": {"TTx": 1.5, "TTy": 0, "TBx": 1},
    "T D": {"TTx": 1, "TTy": 1.5, "Jawx": 0.5, "Jawy": 0.5},
    "N": {"TTx": 0.5, "TTy": 1.5},
    "L": {"TTy": 0.5, "TBy": -1, "TDx": -1},
    "S Z": {"LLx": 0.5, "LLy": 0.5, "Jawx": 1, "Jawy": 1, "TTx": 1, "TTy": 0.5, "TBy": 0, "TDy": -0.5},
    "SH ZH CH JH": {"ULx": 1, "LLx": 1.5, "Jawx": 1, "Jawy": 1, "TTy": 1.5, "TBy": 1},
    "K G NG": {"TBy": 1, "TDy": 2},
    "R ER": {"TTx": -1.5, "TTy": 0.5},
}
CONSTRICTION_WEIGHT, VOWEL_WEIGHT, FREE_WEIGHT = 3.0, 0.7, 0.1
ACCELERATION_PENALTY = 100
LEAD_FRAMES = 1  # movement precedes the acoustic phone boundaries


def _build_gesture(phone: str) -> np.ndarray:
    """Return (2, 12): the target of each channel, then its weight."""
    gesture = np.array([[0.0], [FREE_WEIGHT]]).repeat(len(CHANNELS), axis=1)
    if phone in VOWEL_FEATURES:
        height, front, rounding = VOWEL_FEATURES[phone]
        lips = [
            2 * rounding - 0.5,
            0.5 - rounding,
            1.5 * rounding + height / 2 - 0.5,
            height + rounding - 0.7,
        ]
        tongue = [
            front - 0.3,
            (height + front) / 2 - 0.6,
            1.5 * front,
            height + front / 2,
            1.5 * front,
            height,
        ]
        gesture[0], gesture[1] = [*lips, height - 0.6, height - 0.6, *tongue], VOWEL_WEIGHT
    for phones, targets in CONSTRICTIONS.items():
        for channel, target in targets.items() if phone in phones.split() else ():
            gesture[:, CHANNELS.index(channel)] = target, CONSTRICTION_WEIGHT
    return gesture


def smooth_targets(targets: np.ndarray, weights: np.ndarray, penalty: float) -> np.ndarray:
    """Return the `y` that minimises sum(weights * (y - targets)^2) + penalty * sum(diff(y, 2)^2)."""
    if len(targets) < 3:
        return targets
    rows, bands = np.ones(len(targets) - 2), np.zeros((3, len(targets)))
    for band, products in enumerate(([1, 4, 1], [-2, -2], [1])):
        bands[band, : len(targets) - band] = penalty * np.convolve(rows, products)
    bands[0] += weights
    return solveh_banded(bands, weights * targets, lower=True)


def compute_gesture_trajectory(phones: Sequence[Segment], frame_count: int) -> np.ndarray:
    """Return the prior's (frame_count, 12) trajectory for `phones`."""
    gestures = np.tile(_build_gesture(""), (frame_count + LEAD_FRAMES, 1, 1))
    for segment in phones:
        start, end = round(segment.start * FRAME_RATE), round(segment.end * FRAME_RATE)
        frames = np.arange(start, min(end, len(gestures)))
        first, last = map(_build_gesture, DIPHTHONGS.get(segment.phone, (segment.phone,) * 2))
        progress = np.interp((frames - start + 0.5) / max(end - start, 1), GLIDE, (0, 1))
        gestures[frames] = first + progress[:, None, None] * (last - first)
    columns = [smooth_targets(targets, weights, ACCELERATION_PENALTY) for targets, weights in gestures.T]
    return np.stack(columns, axis=1)[LEAD_FRAMES:].astype(np.float32)
