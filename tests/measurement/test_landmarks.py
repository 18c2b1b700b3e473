"""Landmarks of analytic movements, whose times, speeds and amplitudes are known."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from artzoo import Trajectory
from artzoo.core.constants import CHANNELS
from artzoo.core.phones import Segment
from artzoo.measurement.landmarks import GestureFinder

# A raised cosine's speed is a half sine, which exceeds 20% of its peak after this fraction of the movement.
LEAD = np.arcsin(0.2) / np.pi


def build_step(times, start, duration):
    return (1 - np.cos(np.pi * np.clip((times - start) / duration, 0, 1))) / 2


def find_gesture(compute_displacement, segment, sensor="TT", direction=(0, 1), rate=100, seconds=2):
    values = np.full((round(seconds * rate), len(CHANNELS)), -20, np.float32)
    column = CHANNELS.index(sensor + "x")
    values[:, column : column + 2] += np.outer(compute_displacement(np.arange(len(values)) / rate), direction)
    return GestureFinder(Trajectory(values, units="mm", rate=rate)).find_gesture(Segment(*segment))


@given(st.floats(0.9, 1.1), st.floats(2, 5), st.floats(2, 8), st.sampled_from([100, 250]))
def test_sinusoid_gives_known_landmarks(centre, frequency, radius, rate):
    def compute_displacement(times):
        return radius * np.cos(2 * np.pi * frequency * (times - centre))

    gesture = find_gesture(
        compute_displacement, (centre - 0.05, centre + 0.02, "T"), direction=(0.6, 0.8), rate=rate
    )
    expected = centre + np.array([LEAD - 1, -LEAD, 0, LEAD, 1 - LEAD]) / (2 * frequency)
    np.testing.assert_allclose(gesture[:5], expected, atol=0.002)
    assert gesture.peak_velocity == pytest.approx(2 * np.pi * frequency * radius, rel=0.03)
    assert gesture.amplitude == pytest.approx(radius * (1 + np.cos(np.pi * LEAD)), rel=0.02)


@pytest.mark.parametrize(("phone", "sensor"), [("B", "LL"), ("S", "TT"), ("Y", "TB"), ("K", "TD")])
@pytest.mark.parametrize("noise_mm", [0, 0.03])
def test_asymmetric_gesture_with_plateau(phone, sensor, noise_mm):
    def compute_displacement(times):
        noise = np.random.default_rng(0).normal(0, noise_mm, len(times))
        return 10 * build_step(times, 0.8, 0.12) - 6 * build_step(times, 1.0, 0.2) + noise

    gesture = find_gesture(compute_displacement, (0.9, 1.02, phone), sensor)
    actual = [gesture.onset_time, gesture.target_time, gesture.release_time, gesture.offset_time]
    expected = [0.8 + 0.12 * LEAD, 0.92 - 0.12 * LEAD, 1.0 + 0.2 * LEAD, 1.2 - 0.2 * LEAD]
    np.testing.assert_allclose(actual, expected, atol=0.005)
    assert 0.92 < gesture.max_constriction_time < 1.0
    np.testing.assert_allclose(gesture[5:], [10 * np.pi / 2 / 0.12, 9.9], rtol=0.03)


def test_adjacent_gestures_are_assigned_to_their_phones():
    def compute_displacement(times):
        return 4 * np.cos(2 * np.pi * 6 * (times - 1))

    for centre in (1, 1 + 1 / 6):
        gesture = find_gesture(compute_displacement, (centre - 0.08, centre + 0.07, "D"))
        assert gesture.max_constriction_time == pytest.approx(centre, abs=0.002)


@pytest.mark.parametrize(
    "compute_displacement",
    [
        np.zeros_like,
        lambda times: np.random.default_rng(0).normal(0, 0.01, len(times)),
        lambda times: 30 * times,
        lambda times: -5 * np.cos(2 * np.pi * 3 * (times - 1)),
        lambda times: np.where(abs(times - 1) < 0.02, np.nan, 5 * np.cos(2 * np.pi * 3 * (times - 1))),
        lambda times: times * np.nan,
    ],
    ids=["static", "noise", "constant speed", "maximum opening", "gap", "missing sensor"],
)
def test_landmarks_are_nan_without_a_constriction(compute_displacement):
    assert np.isnan(find_gesture(compute_displacement, (0.96, 1.04, "T"))).all()


def test_only_landmarks_beyond_the_recording_are_nan():
    def compute_displacement(times):
        return 5 * np.cos(2 * np.pi * 2 * (times - 0.2))

    gesture = find_gesture(compute_displacement, (0.15, 0.25, "T"), seconds=0.41)
    assert [name for name, value in gesture._asdict().items() if np.isnan(value)] == [
        "onset_time",
        "offset_time",
        "amplitude",
    ]
    assert gesture.max_constriction_time == pytest.approx(0.2, abs=0.002)
