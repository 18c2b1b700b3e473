"""`crop`, `interpolate`, `resample` and `differentiate`, against analytic signals."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.clips import load_demo_speech
from support.tiny_models import build_tiny_model

from artzoo import InputError, Trajectory, load
from artzoo.audio.io import write_audio
from artzoo.cli import main
from artzoo.zoo.checkpoint import save_checkpoint

TIMES = np.arange(200) / 100


def build_sinusoid(frequency, times=TIMES):
    return np.sin(2 * np.pi * frequency * times[:, None] + np.arange(12)).astype(np.float32)


TRAJECTORY = Trajectory(build_sinusoid(3), model="some-model")


@given(st.integers(-50, 250), st.integers(0, 250))
def test_crop_keeps_the_times_of_a_half_open_interval(first, frame_count):
    cropped = TRAJECTORY.crop(first / 100, (first + frame_count) / 100)
    indices = [index for index in range(200) if first <= index < first + frame_count]
    np.testing.assert_array_equal(cropped.times, TIMES[indices])
    np.testing.assert_array_equal(cropped.values, TRAJECTORY.values[indices])


def test_crop_composes_and_rejects_reversed_bounds():
    np.testing.assert_array_equal(TRAJECTORY.crop(0.07).crop(end=0.101).times, TIMES[7:11])
    with pytest.raises(InputError, match="start <= end"):
        TRAJECTORY.crop(1, 0.5)


@given(st.lists(st.floats(0.5, 1.99), min_size=1))
def test_interpolate_matches_numpy(times):
    expected = np.column_stack([np.interp(times, TIMES, column) for column in TRAJECTORY.values.T])
    np.testing.assert_allclose(TRAJECTORY.crop(0.5).interpolate(times), expected, atol=1e-4)


def test_interpolate_gives_nan_outside_the_trajectory_and_in_gaps():
    values = np.where((TIMES == 0.08)[:, None], np.nan, TRAJECTORY.values)
    actual = Trajectory(values).interpolate([-0.005, 0.07, 0.075, 0.09, 2.0, 2.005, np.nan])
    assert np.isnan(actual[:, 0]).tolist() == [True, False, True, False, False, True, True]
    assert TRAJECTORY.interpolate(0.5).shape == (12,)


@pytest.mark.parametrize(("rate", "frame_count"), [(25, 50), (29.97, 60), (60, 120), (100, 200), (250, 500)])
def test_resample_preserves_timing_and_amplitude(rate, frame_count):
    resampled = TRAJECTORY.resample(rate)
    assert (len(resampled), resampled.rate, resampled.model) == (frame_count, rate, "some-model")
    for interior in (resampled.crop(0.1, 1.9), TRAJECTORY.crop(0.13).resample(rate).crop(0.3, 1.9)):
        np.testing.assert_allclose(interior.values, build_sinusoid(3, interior.times), atol=0.01)


def test_resample_removes_aliases_and_does_not_spread_gaps():
    assert np.abs(Trajectory(build_sinusoid(28)).resample(30).crop(0.4, 1.6).values).max() < 0.01
    values = TRAJECTORY.values.copy()
    values[100:110, 0] = np.nan
    assert np.argwhere(np.isnan(Trajectory(values).resample(50).values)).tolist() == [
        [i, 0] for i in range(50, 55)
    ]


@pytest.mark.parametrize("rate", [0, -30, np.nan, 1e9])
def test_resample_rejects_invalid_rate(rate):
    with pytest.raises(InputError, match="frame rate"):
        TRAJECTORY.resample(rate)


def test_differentiate_gives_units_per_second(tmp_path):
    parabola = Trajectory(np.outer(TIMES**2, np.ones(12)).astype(np.float32), units="mm")
    velocity = parabola.differentiate()
    np.testing.assert_allclose(velocity["TTy"][1:-1], 2 * TIMES[1:-1], atol=1e-3)
    np.testing.assert_allclose(velocity.differentiate()["TTy"][2:-2], 2, atol=0.01)
    velocity.save(tmp_path / "velocity.csv")
    restored = Trajectory.read(tmp_path / "velocity.csv")
    assert (restored.units, restored.anatomy) == ("mm/s", "measured")


def test_unit_conversion_commutes_with_differentiate():
    velocity = TRAJECTORY.in_mm().differentiate()
    np.testing.assert_allclose(TRAJECTORY.differentiate().in_mm().values, velocity.values, atol=1e-3)
    np.testing.assert_allclose(velocity.in_z().values, TRAJECTORY.differentiate().values, atol=1e-3)
    with pytest.raises(InputError, match="requires positions"):
        velocity.tract_variables()
    with pytest.raises(InputError, match="at least 2 frames"):
        replace(TRAJECTORY, values=TRAJECTORY.values[:1]).differentiate()


def test_predict_frame_rate_matches_resample(tmp_path):
    save_checkpoint(build_tiny_model("compact-sm"), tmp_path / "model")
    write_audio(audio := tmp_path / "audio/a.wav", load_demo_speech()[:16_000], 16_000)
    for rate in (60, 25):  # a changed rate invalidates the output
        argv = [
            "predict",
            audio.parent,
            "-m",
            tmp_path / "model",
            "-o",
            tmp_path / "out",
            "--frame-rate",
            rate,
        ]
        assert main(list(map(str, argv))) == 0
        actual, expected = Trajectory.read(tmp_path / "out/a.csv"), load(tmp_path / "model").predict(audio)
        assert (actual.rate, len(actual)) == (rate, rate)
        np.testing.assert_allclose(actual.values, expected.resample(rate).values, atol=1e-4)
