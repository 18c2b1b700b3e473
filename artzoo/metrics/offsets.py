"""Time offsets between measured and predicted trajectories, from their cross-correlation."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from artzoo.core.constants import FRAME_RATE
from artzoo.metrics.scores import MIN_SD

MAX_LAG_FRAMES = FRAME_RATE
# Gaussian SDs of a band-pass filter. Slow drift would widen the peak, and correlates by chance.
SMOOTHING_FRAMES, TREND_FRAMES = 1, 8
MIN_SHIFT_FRAMES = 2  # a smaller lag is within the model's own timing error
# Chance correlation falls with the square root of the duration, so these three are CC * sqrt(seconds).
MIN_PEAK_SCORE, MIN_SHIFT_SCORE, MIN_DEFICIT_SCORE = 0.7, 0.15, 0.35
MIN_PEAK_CC = 0.25
MIN_DEFICIT_SDS = 4
MIN_INDIVIDUAL_GAIN = 0.15  # in CC, over the speaker's lag
INDIVIDUAL_RATIO, MISMATCH_RATIO = 0.85, 0.7  # of the speaker's typical peak CC


class LagEstimate(NamedTuple):
    """Lags are in frames, positive if the measured trajectory is late."""

    speaker_lag: int
    recording_lags: list[int | None]  # None if the recording fits at no lag
    is_reliable: bool  # if not, the predictions are unrelated to most recordings, and every lag is 0


def _apply_band_pass(values: np.ndarray) -> np.ndarray:
    """Gaps are excluded from the filters, and are 0 in the result."""
    from scipy.ndimage import gaussian_filter1d  # slow to import

    valid_mask = np.isfinite(values)
    stacked = np.stack([np.where(valid_mask, values, 0), valid_mask]).astype(np.float64)
    filtered = (gaussian_filter1d(stacked, sd, 1, mode="constant") for sd in (SMOOTHING_FRAMES, TREND_FRAMES))
    smoothed, trend = (total / weight.clip(1e-9) for total, weight in filtered)
    return np.where(valid_mask, smoothed - trend, 0)


def compute_cross_correlation(predicted: np.ndarray, measured: np.ndarray, span: slice) -> np.ndarray | None:
    """Return the mean CC over channels at each lag from -MAX_LAG_FRAMES to MAX_LAG_FRAMES.

    Args:
        predicted: Shaped (frames, channels), in any units.
        measured: Likewise, with NaN for a gap. None is returned if it has no movement.
        span: The frames of `predicted` to compare.
    """
    predicted = _apply_band_pass(predicted)[span]
    if not (frame_count := len(predicted)):
        return None
    padded = np.pad(_apply_band_pass(measured), ((MAX_LAG_FRAMES, MAX_LAG_FRAMES + span.stop), (0, 0)))
    window = padded[span.start : span.start + frame_count + 2 * MAX_LAG_FRAMES]
    if not (is_moving := window.std(axis=0) > MIN_SD).any():
        return None
    correlations = []
    for estimate, target in zip(predicted.T[is_moving], window.T[is_moving], strict=True):
        cumulative = np.cumsum([0, *target**2])
        energy = cumulative[frame_count:] - cumulative[:-frame_count]
        # The floor penalises lags at which little of the movement overlaps the span.
        norm = np.sqrt(energy.clip(energy.max() / 2) * max(estimate @ estimate, MIN_SD))
        correlations.append(np.correlate(target, estimate) / norm)
    return np.mean(correlations, axis=0)


def _is_significant(cc: np.ndarray, seconds: np.ndarray) -> np.ndarray:
    return cc > np.maximum(MIN_PEAK_CC, MIN_PEAK_SCORE / np.sqrt(seconds))


def estimate_lags(curves: Sequence[np.ndarray], durations: Sequence[float]) -> LagEstimate:
    """Estimate one speaker's lags from each recording's `compute_cross_correlation` and seconds of speech."""
    correlations, seconds = np.array(curves), np.array(durations)
    pooled = np.average(correlations, axis=0, weights=seconds)
    index, peaks, peak_indices = int(pooled.argmax()), correlations.max(axis=1), correlations.argmax(axis=1)
    has_peak = _is_significant(peaks, seconds)
    has_common_peak = _is_significant(pooled[index], seconds.sum())
    if not has_common_peak and has_peak.mean() < 0.25:
        return LagEstimate(0, [0] * len(seconds), False)
    gain = (pooled[index] - pooled[MAX_LAG_FRAMES]) * np.sqrt(seconds.sum())
    if not has_common_peak or abs(index - MAX_LAG_FRAMES) < MIN_SHIFT_FRAMES or gain < MIN_SHIFT_SCORE:
        index = MAX_LAG_FRAMES
    is_matched = has_peak | (np.abs(peak_indices - index) <= MIN_SHIFT_FRAMES)
    matched = is_matched if is_matched.any() else slice(None)
    typical, common = np.median(peaks[matched]), correlations[:, index]
    is_individual = has_peak & (peaks > INDIVIDUAL_RATIO * typical) & (peaks - common > MIN_INDIVIDUAL_GAIN)
    # CC varies more with fewer sensors. Its SD is estimated from above the median, where no mismatch is.
    sd = np.percentile(((peaks - typical) * np.sqrt(seconds))[matched], 84)
    is_outlier = (typical - common) * np.sqrt(seconds) > max(MIN_DEFICIT_SCORE, MIN_DEFICIT_SDS * sd)
    is_mismatch = is_outlier & (common < MISMATCH_RATIO * typical)
    lags = (np.where(is_individual, peak_indices, index) - MAX_LAG_FRAMES).tolist()
    usable = zip(lags, is_individual | ~is_mismatch, strict=True)
    return LagEstimate(
        index - MAX_LAG_FRAMES, [lag if is_usable else None for lag, is_usable in usable], True
    )
