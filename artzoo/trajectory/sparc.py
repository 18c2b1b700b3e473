"""Conversion to and from the channel order, axes and frame rate of SPARC's `ema` arrays."""

import numpy as np

from artzoo.core.constants import CHANNELS, FRAME_RATE
from artzoo.core.errors import InputError

SPARC_CHANNELS = tuple(sensor + axis for sensor in ("TD", "TB", "TT", "Jaw", "UL", "LL") for axis in "xy")
SPARC_RATE = 50
AXIS_SIGNS = np.tile([-1, 1], len(CHANNELS) // 2)  # SPARC's x increases backward


def _interpolate_rows(indices: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Interpolate `values` linearly at fractional row `indices`."""
    if not len(values):
        return values.astype(np.float32)
    rows = np.arange(len(values))
    return np.column_stack([np.interp(indices, rows, column) for column in values.T]).astype(np.float32)


def to_sparc(values: np.ndarray, rate: float, first_frame: int) -> np.ndarray:
    """Resample at absolute times i / 50 s, so that converted stream chunks can be concatenated."""
    step = rate / SPARC_RATE
    indices = np.arange(np.ceil(first_frame / step), np.ceil((first_frame + len(values)) / step)) * step
    columns = [CHANNELS.index(name) for name in SPARC_CHANNELS]
    return _interpolate_rows(indices - first_frame, values[:, columns] * AXIS_SIGNS)


def from_sparc(ema: np.ndarray) -> np.ndarray:
    ema = np.asarray(ema, np.float32)
    if ema.shape[1:] != (len(CHANNELS),):
        raise InputError(f"ema must have shape (frames, {len(CHANNELS)}), got {ema.shape}.")
    indices = np.arange(len(ema) * FRAME_RATE // SPARC_RATE) * SPARC_RATE / FRAME_RATE
    return _interpolate_rows(indices, ema[:, [SPARC_CHANNELS.index(name) for name in CHANNELS]] * AXIS_SIGNS)
