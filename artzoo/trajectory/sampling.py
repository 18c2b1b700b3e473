"""Interpolation and low-pass filtering of (frames, channels) arrays in which NaN marks a gap."""

import math

import numpy as np

from artzoo.core.masks import find_runs

FRAME_TOLERANCE = 1e-4  # absorbs rounding error: 0.07 s is 7.000000000000001 frames
FILTER_PERIODS = 6  # of the cutoff frequency, on each side of the kernel's centre


def round_up_frame(index: float) -> int:
    """Return the first integer frame index at or after the fractional `index`."""
    return math.ceil(index - FRAME_TOLERANCE)


def interpolate_frames(values: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Interpolate linearly at fractional `indices`. The last frame is held for one period; outside is NaN."""
    result = np.full((*indices.shape, values.shape[1]), np.nan, np.float32)
    indices = np.where(np.isclose(indices, np.rint(indices), 0, FRAME_TOLERANCE), np.rint(indices), indices)
    if len(values):
        is_inside = (indices >= 0) & (indices <= len(values))
        inside = np.minimum(indices[is_inside], len(values) - 1)
        lower, upper = values[np.floor(inside).astype(int)], values[np.ceil(inside).astype(int)]
        result[is_inside] = lower + (inside % 1)[:, None] * (upper - lower)
    return result


def convolve_runs(values: np.ndarray, kernel: np.ndarray) -> np.ndarray:
    """Apply a symmetric `kernel` of odd length, normalised to unit gain, to each finite run of each channel."""
    result = values.astype(np.float32)
    for column in result.T:
        for start, stop in find_runs(np.isfinite(column)):
            # Odd reflection preserves the value and the slope at each end.
            padded = np.pad(column[start:stop], len(kernel) // 2, "reflect", reflect_type="odd")
            column[start:stop] = np.convolve(padded, kernel / kernel.sum(), "valid")
    return result


def apply_low_pass(values: np.ndarray, cutoff: float) -> np.ndarray:
    """Apply a zero-phase windowed-sinc filter. `cutoff` is in cycles per frame."""
    half_width = math.ceil(FILTER_PERIODS / cutoff)
    offsets = np.arange(-half_width, half_width + 1)
    return convolve_runs(values, np.sinc(2 * cutoff * offsets) * np.hamming(len(offsets)))
