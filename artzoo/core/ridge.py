"""Ridge regression with missing (NaN) targets."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import scipy.linalg


def solve_ridge(gram: np.ndarray, cross: np.ndarray, penalty: float) -> np.ndarray:
    """Return the weights, shaped (inputs, outputs), from `gram` = X'X and `cross` = X'Y."""
    factor = scipy.linalg.cho_factor(gram + penalty * np.eye(len(gram)), overwrite_a=True)
    return scipy.linalg.cho_solve(factor, cross)


def compute_cross_validation_errors(
    x: np.ndarray, y: np.ndarray, groups: np.ndarray, penalties: Sequence[float]
) -> np.ndarray:
    """Return leave-one-group-out residuals in closed form, shaped (penalties, *y.shape).

    `groups` labels the rows of `x` and `y`. A NaN in `y` is fitted as 0, and its residual is NaN.
    """
    eigenvalues, eigenvectors = np.linalg.eigh(x @ x.T)
    rotated = eigenvectors.T @ np.nan_to_num(y)
    errors = np.empty((len(penalties), *y.shape))
    for error, penalty in zip(errors, penalties, strict=True):
        scaled = eigenvectors / (eigenvalues + penalty)
        for group in np.unique(groups):
            rows = groups == group
            error[rows] = np.linalg.solve(scaled[rows] @ eigenvectors[rows].T, scaled[rows] @ rotated)
    return np.where(np.isfinite(y), errors, np.nan)


class RidgeAccumulator:
    """Running X'X and X'Y. Channels with identical missing rows share one Gram matrix."""

    def __init__(self, input_size: int, channel_count: int) -> None:
        self._cross = np.zeros((input_size, channel_count))
        self._grams = {tuple(range(channel_count)): np.zeros((input_size, input_size))}

    def add_batch(self, x: np.ndarray, y: np.ndarray) -> None:
        """Accumulate `x`, shaped (rows, input_size), and `y`, shaped (rows, channel_count)."""
        valid_mask, batch_gram = np.isfinite(y), x.T @ x
        self._cross += x.T @ np.nan_to_num(y)
        for channels in list(self._grams):
            gram, groups = self._grams.pop(channels), defaultdict(list)
            for channel in channels:
                groups[valid_mask[:, channel].tobytes()].append(channel)
            for group in groups.values():
                gaps = x[~valid_mask[:, group[0]]]
                self._grams[tuple(group)] = gram if len(gaps) == len(x) else gram + batch_gram - gaps.T @ gaps

    @property
    def measured(self) -> np.ndarray:
        """Boolean mask of the channels with at least one valid target."""
        channels = [channel for group, gram in self._grams.items() if gram.any() for channel in group]
        return np.isin(range(self._cross.shape[1]), channels)

    def solve_weights(self, penalty: float) -> np.ndarray:
        """Return the weights, shaped (input_size, channel_count). Unmeasured channels get zeros."""
        weights = np.zeros_like(self._cross)
        for channels, gram in self._grams.items():
            if gram.any():
                weights[:, channels] = solve_ridge(gram, self._cross[:, channels], penalty)
        return weights
