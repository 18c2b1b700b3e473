"""Filtering and z-scoring of training targets."""

from dataclasses import replace

import numpy as np
import scipy.signal

from artzoo.core.constants import FRAME_RATE
from artzoo.metrics.scores import compute_mean_and_sd
from artzoo.training.examples import Example

Moments = tuple[np.ndarray, np.ndarray]  # mean and SD by channel
CONSTANT_SD = 1e-4  # above the rounding error of a variance from sums of squares


def apply_low_pass(example: Example, cutoff_hz: float) -> Example:
    """Filter the target with zero phase. Gaps are interpolated for the filter, then restored."""
    frames, interpolated = np.arange(len(example)), np.zeros_like(example.target)
    valid_mask = np.isfinite(example.target)
    for channel in np.flatnonzero(valid_mask.any(axis=0)):
        valid_frames = frames[valid_mask[:, channel]]
        interpolated[:, channel] = np.interp(frames, valid_frames, example.target[valid_frames, channel])
    sections = scipy.signal.butter(5, cutoff_hz, fs=FRAME_RATE, output="sos")
    filtered = scipy.signal.sosfiltfilt(sections, interpolated, axis=0, padlen=min(18, len(example) - 1))
    return replace(example, target=np.where(valid_mask, filtered, np.nan).astype(np.float32))


def summarise_speech(example: Example) -> np.ndarray:
    """Return the count, sum and sum of squares of the valid speech frames by channel, shaped (3, 12)."""
    speech = example.target[example.span].astype(np.float64)
    return np.array([np.isfinite(speech).sum(axis=0), np.nansum(speech, 0), np.nansum(speech**2, 0)])


def compute_moments(summary: np.ndarray) -> Moments:
    """Convert a sum of `summarise_speech` results. A missing or constant channel has an SD of NaN."""
    mean, mean_square = summary[1:] / np.where(summary[0] > 0, summary[0], np.nan)
    sd = np.sqrt(np.maximum(mean_square - mean**2, 0))
    return mean, np.where(sd > CONSTANT_SD, sd, np.nan)


def standardise_target(example: Example, moments: Moments | None = None) -> Example:
    """Z-score the target with `moments`, by default those of its own speech frames."""
    mean, sd = moments or compute_mean_and_sd(example.target[example.span])
    return replace(example, target=((example.target - mean) / sd).astype(np.float32))
