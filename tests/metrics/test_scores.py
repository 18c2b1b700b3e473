import functools

import numpy as np
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st

from artzoo.core.phones import Segment
from artzoo.metrics.dtw import warp_to_target
from artzoo.metrics.scores import bootstrap_interval, compute_correlation, compute_rmse, find_speech_span


@given(st.integers(0, 1000), st.floats(0, 0.6))
def test_scores_match_scipy_on_valid_frames(seed, missing_fraction):
    rng = np.random.default_rng(seed)
    predicted, measured = rng.normal(100, 1, (2, 60, 3))
    measured[rng.random(measured.shape) < missing_fraction] = np.nan
    for channel, valid_mask in enumerate(np.isfinite(measured).T):
        x, y = predicted[valid_mask, channel], measured[valid_mask, channel]
        assert compute_correlation(predicted, measured)[channel] == pytest.approx(
            scipy.stats.pearsonr(x, y)[0]
        )
        assert compute_rmse(predicted, measured)[channel] == pytest.approx(
            np.linalg.norm(x - y) / len(x) ** 0.5
        )


def test_correlation_of_constant_or_missing_channels():
    ramp, constant = np.arange(9.0), np.ones(9)
    scores = compute_correlation(np.c_[ramp, ramp, constant], np.c_[constant, constant * np.nan, ramp])
    np.testing.assert_array_equal(scores, [np.nan, np.nan, 0])


def test_speech_span_uses_phones_or_energy():
    samples = np.random.default_rng(0).normal(0.05, 1e-3, 48_000)
    samples[16_000:32_000] += np.sin(np.arange(16_000)) / 5
    samples[4_000:4_050] = 1  # a click
    assert find_speech_span(samples) == slice(100, 200)
    phones = [Segment(0, 0.5, "SIL"), Segment(0.5, 2.5, "AA"), Segment(2.5, 3, "SIL")]
    assert find_speech_span(samples, phones) == slice(50, 250)


def test_bootstrap_resamples_sentences_not_repetitions():
    scores = np.random.default_rng(0).normal(0.7, 0.1, (40, 1))
    sentences = [str(index) for index in range(40)]
    expected = scipy.stats.bootstrap([scores[:, 0]], np.mean, method="percentile", rng=0).confidence_interval
    assert bootstrap_interval(scores, sentences) == pytest.approx(tuple(expected), abs=0.003)
    assert bootstrap_interval(np.tile(scores, (5, 1)), sentences * 5) == pytest.approx(
        bootstrap_interval(scores, sentences)
    )
    assert bootstrap_interval(scores, ["one"] * 40) is None


@given(st.integers(0, 1000), st.integers(1, 9), st.integers(1, 9))
def test_dtw_matches_reference_recursion(seed, predicted_length, target_length):
    predicted, measured = np.split(
        np.random.default_rng(seed).normal(size=(predicted_length + target_length, 2)), [predicted_length]
    )

    @functools.cache
    def find_best_path(i, j):
        predecessors = [
            find_best_path(a, b) for a, b in ((i - 1, j - 1), (i - 1, j), (i, j - 1)) if a >= 0 and b >= 0
        ]
        cost, path = min(predecessors, default=(0, ()))
        return cost + np.linalg.norm(measured[i] - predicted[j]), (*path, (i, j))

    path = find_best_path(target_length - 1, predicted_length - 1)[1]
    expected = [predicted[[j for i, j in path if i == row]].mean(axis=0) for row in range(target_length)]
    np.testing.assert_allclose(warp_to_target(predicted, measured), expected)
