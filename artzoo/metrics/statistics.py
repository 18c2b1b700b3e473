"""Paired significance tests with the sentence as the sampling unit."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from artzoo.metrics.scores import bootstrap_interval, compute_nanmean

SIGNIFICANCE_LEVEL = 0.05
MIN_TEST_SENTENCES = 6  # with fewer, no p-value can be below SIGNIFICANCE_LEVEL
MAX_EXACT_SENTENCES = 16  # with more, sign patterns are sampled instead of enumerated
PERMUTATION_COUNT = 20_000


@dataclass(frozen=True)
class PairedDifference:
    mean: float
    interval: tuple[float, float] | None
    p: float
    sentences: int


def compute_sign_flip_p(totals: np.ndarray) -> float:
    """Return the two-sided p-value of a sign-flip permutation test on per-sentence differences."""
    count = len(totals)
    if count <= MAX_EXACT_SENTENCES:
        flips = np.arange(2**count)[:, None] >> np.arange(count) & 1
    else:
        flips = np.random.default_rng(0).integers(2, size=(PERMUTATION_COUNT, count), dtype=np.int8)
        flips[0] = 0  # the observed signs count as one permutation
    sums = totals.sum() - 2 * (flips @ totals)
    return float(np.mean(np.abs(sums) >= abs(totals.sum()) - 1e-12))


def compute_paired_difference(differences: np.ndarray, sentences: Sequence[str]) -> PairedDifference:
    """Test `differences`, shaped (utterances, channels) with NaN for missing scores, against zero."""
    valid_mask = ~np.isnan(differences).all(axis=1)
    _, sentence_indices = np.unique(np.array(sentences)[valid_mask], return_inverse=True)
    totals = np.bincount(sentence_indices, np.nansum(differences[valid_mask], axis=1))
    mean, interval = float(compute_nanmean(differences)), bootstrap_interval(differences, sentences)
    return PairedDifference(mean, interval, compute_sign_flip_p(totals), len(totals))


def adjust_holm(p_values: Sequence[float]) -> list[float]:
    """Return Holm-adjusted p-values, which control the family-wise error rate."""
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.array(p_values)[order] * np.arange(len(order), 0, -1))
    return adjusted.clip(max=1).tolist()


def estimate_seed_noise(fold_differences: Sequence[float]) -> float:
    """Return twice the standard error of a pooled difference, given each fold's difference between two seeds."""
    return float(2 * np.sqrt(np.mean(np.square(fold_differences)) / len(fold_differences)))


def get_effect_sign(difference: PairedDifference, adjusted_p: float, noise: float) -> int:
    """Return the sign of `difference` if it is significant and exceeds `noise`, else 0."""
    interval, mean = difference.interval, difference.mean
    excludes_zero = interval is not None and not interval[0] <= 0 <= interval[1]
    return (
        int(np.sign(mean)) if excludes_zero and adjusted_p < SIGNIFICANCE_LEVEL and abs(mean) > noise else 0
    )
