"""NaN-aware correlation, RMSE and bootstrap intervals, and speech span detection."""

from collections.abc import Sequence

import numpy as np

from artzoo.core.constants import FRAME_RATE, HOP_LENGTH, count_frames
from artzoo.core.phones import Segment, get_phone_span

MIN_FRAMES = 3
MIN_SD = 1e-6  # a channel with a lower SD is constant
SPEECH_RANGE_DB = 30
NOISE_MARGIN_DB = 10
MIN_SOUND_FRAMES = 5  # excludes clicks
BOOTSTRAP_RESAMPLES, BOOTSTRAP_BATCH_SIZE = 2000, 50  # batches bound the memory for many sentences


def _subtract_mean(values: np.ndarray, valid_mask: np.ndarray) -> np.ndarray:
    values = np.where(valid_mask, values, 0.0).astype(np.float64)
    return np.where(valid_mask, values - values.sum(axis=0) / valid_mask.sum(axis=0).clip(1), 0.0)


def compute_correlation(predicted: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Return Pearson's r per channel of (frames, channels) arrays, excluding NaN values of `target`.

    A missing or constant `target` channel gives NaN. A constant prediction gives 0.
    """
    valid_mask = np.isfinite(target)
    count = valid_mask.sum(axis=0).clip(1)
    predicted, target = _subtract_mean(predicted, valid_mask), _subtract_mean(target, valid_mask)
    predicted_sd, target_sd = (np.sqrt((values**2).sum(axis=0) / count) for values in (predicted, target))
    r = (predicted * target).sum(axis=0) / count / (predicted_sd.clip(MIN_SD) * target_sd.clip(MIN_SD))
    return np.where((count >= MIN_FRAMES) & (target_sd > MIN_SD), r, np.nan)


def compute_rmse(predicted: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Return the RMSE per channel, excluding NaN values of `target`. A missing channel gives NaN."""
    return np.sqrt(compute_nanmean(np.where(np.isfinite(target), predicted - target, np.nan) ** 2, axis=0))


def compute_nanmean(values: np.ndarray, axis: int | None = None) -> np.ndarray:
    """Return `np.nanmean` in float64, without its warning for all-NaN slices."""
    valid_mask = ~np.isnan(values)
    count, total = valid_mask.sum(axis=axis), np.where(valid_mask, values, 0.0).sum(axis, dtype=np.float64)
    return np.where(count, total / count.clip(1), np.nan)


def compute_mean_and_sd(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and SD per channel, excluding NaN. A missing or constant channel has an SD of NaN."""
    mean = compute_nanmean(values, axis=0)
    sd = np.sqrt(compute_nanmean((values - mean) ** 2, axis=0))
    return mean, np.where(sd > MIN_SD, sd, np.nan)


class RunningMoments:
    """`compute_mean_and_sd` of arrays that are added one at a time, by Chan's pairwise update."""

    def __init__(self) -> None:
        self.count, self.mean, self.squared_deviation = np.zeros((3, 1))

    def add_frames(self, values: np.ndarray) -> None:
        """Add (frames, channels), excluding NaN."""
        count, mean = np.isfinite(values).sum(axis=0), np.nan_to_num(compute_nanmean(values, axis=0))
        shift, weight = mean - self.mean, count / (self.count + count).clip(1)
        between = shift**2 * weight * self.count
        self.squared_deviation = self.squared_deviation + np.nansum((values - mean) ** 2, axis=0) + between
        self.count, self.mean = self.count + count, self.mean + weight * shift

    def compute_mean_and_sd(self) -> tuple[np.ndarray, np.ndarray]:
        sd = np.sqrt(self.squared_deviation / self.count.clip(1))
        return np.where(self.count, self.mean, np.nan), np.where(sd > MIN_SD, sd, np.nan)


def find_speech_span(samples: np.ndarray, phones: Sequence[Segment] | None = None) -> slice:
    """Return the frames from speech onset to offset: from `phones`, or else the energy of 16 kHz `samples`."""
    frame_count = count_frames(len(samples))
    if phones:
        return slice(*(min(round(time * FRAME_RATE), frame_count) for time in get_phone_span(phones)))
    if frame_count < MIN_SOUND_FRAMES:
        return slice(0, frame_count)
    padded = np.pad(samples, (0, frame_count * HOP_LENGTH - len(samples)), mode="edge")
    level_db = 10 * np.log10(padded.reshape(frame_count, HOP_LENGTH).var(axis=1) + 1e-12)
    sustained_db = np.lib.stride_tricks.sliding_window_view(level_db, MIN_SOUND_FRAMES).min(axis=1)
    peak_db, noise_db = sustained_db.max(), np.percentile(level_db, 5)
    threshold_db = max(peak_db - SPEECH_RANGE_DB, min(noise_db + NOISE_MARGIN_DB, peak_db - NOISE_MARGIN_DB))
    active = np.flatnonzero(sustained_db >= threshold_db)
    return slice(int(active[0]), int(active[-1]) + MIN_SOUND_FRAMES)


def bootstrap_interval(scores: np.ndarray, sentences: Sequence[str]) -> tuple[float, float] | None:
    """Return the 95% interval of the mean of `scores`, (utterances, channels), or None for one sentence.

    `sentences` has one ID per row. All repetitions of a sentence are resampled together.
    """
    _, sentence_indices = np.unique(sentences, return_inverse=True)
    sums = np.bincount(sentence_indices, np.nansum(scores, axis=1))
    counts = np.bincount(sentence_indices, (~np.isnan(scores)).sum(axis=1))
    sums, counts = sums[counts > 0], counts[counts > 0]
    if len(sums) < 2:
        return None
    rng, means = np.random.default_rng(0), []
    for _ in range(BOOTSTRAP_RESAMPLES // BOOTSTRAP_BATCH_SIZE):
        indices = rng.integers(len(sums), size=(BOOTSTRAP_BATCH_SIZE, len(sums)))
        means.append(sums[indices].sum(axis=1) / counts[indices].sum(axis=1))
    low, high = np.percentile(means, [2.5, 97.5])
    return float(low), float(high)
