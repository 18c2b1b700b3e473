"""Degrees of closure, inferred from z units. No sensor sits on a lip edge, the tongue apex or the velar contact."""

from collections.abc import Mapping

import numpy as np

from artzoo.core.constants import CHANNELS

# Fitted to the phone tokens of USC-TIMIT's training sentences by benchmarks/calibrate_closures.py.
CLOSURE_WEIGHTS = {
    "bilabial": {"ULy": -0.49, "LLx": -0.01, "LLy": 0.64, "Jawy": -0.03},
    "labiodental": {"ULy": 0.29, "LLx": -0.36, "LLy": 1.11, "Jawy": -0.37},
    "dental": {"Jawx": -0.28, "Jawy": 0.21, "TTx": 0.49, "TTy": 0.6, "TBy": -0.33, "TDx": 0.48, "TDy": -0.43},
    "alveolar": {
        "Jawx": -0.09,
        "Jawy": 0.17,
        "TTx": -0.27,
        "TTy": 0.94,
        "TBy": -0.15,
        "TDx": 0.75,
        "TDy": -0.56,
    },
    "lateral": {
        "Jawx": -0.31,
        "Jawy": 0.2,
        "TTx": 0.66,
        "TTy": 0.72,
        "TBy": -0.84,
        "TDx": -0.1,
        "TDy": -0.14,
    },
    "sibilant": {
        "Jawx": 0.04,
        "Jawy": 0.82,
        "TTx": 0.02,
        "TTy": 0.34,
        "TBy": -0.29,
        "TDx": 0.25,
        "TDy": -0.28,
    },
    "velar": {"TTy": -0.02, "TBx": -0.25, "TBy": -0.44, "TDy": 0.95},
}
LABIODENTAL_MARGIN = 0.4


def compute_weighted_sum(z: np.ndarray, weights: Mapping[str, float]) -> np.ndarray:
    """Map `z`, shaped (frames, 12), to (frames,). Only a NaN in a channel of `weights` propagates."""
    return z[:, [CHANNELS.index(channel) for channel in weights]] @ np.array([*weights.values()], np.float32)


def compute_closures(z: np.ndarray) -> dict[str, np.ndarray]:
    """Map `z`, shaped (frames, 12), to each closure's degree: 0 at the mean position, and 1 or more at contact."""
    closures = {name: compute_weighted_sum(z, weights) for name, weights in CLOSURE_WEIGHTS.items()}
    # F and V raise the lower lip as far as P does, but the lips stay apart.
    closures["bilabial"] -= (closures["labiodental"] - closures["bilabial"] - LABIODENTAL_MARGIN).clip(min=0)
    return closures


def apply_ramp(values: np.ndarray, low: float, high: float) -> np.ndarray:
    """Map `low` to 0 and `high` to 1 linearly, and clip to that range."""
    return ((values - low) / (high - low)).clip(0, 1)
