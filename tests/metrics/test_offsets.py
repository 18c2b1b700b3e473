import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter1d

from artzoo.metrics.offsets import compute_cross_correlation, estimate_lags


def estimate_simulated_lags(lags, frame_count=250):
    """Each measurement correlates at about 0.7 with its prediction; a lag of None makes it unrelated."""
    rng, curves = np.random.default_rng(0), []
    for lag in lags:
        signal, noise = gaussian_filter1d(rng.normal(size=(2, frame_count + 200, 12)), 4, axis=1)
        measured = 40 + 5 * (noise if lag is None else np.roll(signal, lag, axis=0) + noise)
        measured[:, 4:6] = measured[150:160] = np.nan
        curves.append(compute_cross_correlation(signal, measured, slice(100, 100 + frame_count)))
    return estimate_lags(curves, [frame_count / 100] * len(lags))


@given(st.integers(-100, 100))
def test_constant_lag_is_found_unless_within_one_frame(lag):
    expected = lag if abs(lag) > 1 else 0
    assert estimate_simulated_lags([lag] * 6) == (expected, [expected] * 6, True)


def test_individual_lags_and_mismatches_are_distinguished():
    lags = [10, 10, None, 10, -30, 10, None, 10]
    assert estimate_simulated_lags(lags) == (10, lags, True)


def test_lags_may_all_differ():
    lags = list(range(-80, 81, 20))
    assert estimate_simulated_lags(lags).recording_lags == pytest.approx(lags, abs=1)


def test_unrelated_data_is_neither_shifted_nor_excluded():
    assert estimate_simulated_lags([None] * 20) == (0, [0] * 20, False)


def test_short_recordings_follow_the_speaker():
    assert estimate_simulated_lags([5] * 40, frame_count=40) == (5, [5] * 40, True)


def test_measurement_without_movement_has_no_correlation():
    predicted = np.random.default_rng(0).normal(size=(50, 12))
    for value in (np.nan, 3.0):
        assert compute_cross_correlation(predicted, np.full((50, 12), value), slice(0, 50)) is None
