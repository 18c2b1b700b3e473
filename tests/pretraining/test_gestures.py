import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from artzoo.core.constants import CHANNELS
from artzoo.core.phones import PHONES, Segment
from artzoo.pretraining.gestures import compute_gesture_trajectory, smooth_targets


def compute_posture(phone):
    """Return the channel values in the middle of `phone`, between two AH."""
    phones = [Segment(0.2 * i, 0.2 * (i + 1), name) for i, name in enumerate(["AH", phone, "AH"])]
    return dict(zip(CHANNELS, compute_gesture_trajectory(phones, 60)[29], strict=True))


@given(st.integers(3, 40), st.integers(0, 99), st.floats(1, 300))
def test_smoothing_matches_dense_solution(frame_count, seed, penalty):
    rng = np.random.default_rng(seed)
    targets, weights = rng.normal(size=frame_count), rng.uniform(0.1, 3, frame_count)
    difference = np.diff(np.eye(frame_count), 2, axis=0)
    expected = np.linalg.solve(np.diag(weights) + penalty * difference.T @ difference, weights * targets)
    np.testing.assert_allclose(smooth_targets(targets, weights, penalty), expected, atol=1e-8)


@pytest.mark.parametrize(
    ("channel", "higher", "lower"),
    [("LLy", "P", "T"), ("TTy", "T", "K"), ("TDy", "K", "T"), ("TBy", "IY", "AA"), ("ULx", "UW", "IY")],
)
def test_phones_differ_in_their_own_articulator(channel, higher, lower):
    assert compute_posture(higher)[channel] > compute_posture(lower)[channel] + 1


def test_every_phone_except_hh_has_a_gesture():
    neutral = compute_posture("SIL")
    assert [phone for phone in PHONES if compute_posture(phone) == neutral] == ["SIL", "HH"]
