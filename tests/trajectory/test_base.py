from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from artzoo import InputError, Trajectory
from artzoo.core.geometry import TYPICAL_ADULT, Geometry
from artzoo.trajectory.tract_variables import TRACT_VARIABLES

VALUES = np.random.default_rng(0).normal(size=(201, 12)).astype(np.float32)
TRAJECTORY = Trajectory(VALUES, model="some-model")


def test_in_mm_gives_typical_adult_positions():
    mm = TRAJECTORY.in_mm()
    assert (mm["ULy"] - mm["LLy"]).min() > 10
    assert mm["ULx"].mean() > mm["TTx"].mean() > mm["TBx"].mean() > mm["TDx"].mean()
    assert "typical adult" in repr(mm)
    np.testing.assert_allclose(mm.in_z().values, VALUES, atol=1e-5)


def test_measurement_is_standardised_with_its_own_statistics():
    measured = Trajectory(VALUES[:, :2] * 5 + 70, ("TTy", "ULx"), "mm")
    z = measured.in_z()
    np.testing.assert_allclose([z.values.mean(0), z.values.std(0)], [[0, 0], [1, 1]], atol=1e-4)
    np.testing.assert_allclose(z.in_mm().values, measured.values, atol=1e-4)


def test_tract_variables_match_definitions():
    mm, palate = TRAJECTORY.in_mm(), np.column_stack([np.arange(-50, 0), np.linspace(20, 8, 50)])
    actual = TRAJECTORY.tract_variables(palate=palate[[-1, 0]])
    expected = {
        "LA": np.hypot(mm["ULx"] - mm["LLx"], mm["ULy"] - mm["LLy"]),
        "LP": mm["LLx"] - np.median(mm["LLx"]),
        "JA": np.hypot(mm["ULx"] - mm["Jawx"], mm["ULy"] - mm["Jawy"]),
    }
    for name, sensor in (("TT", "TT"), ("TM", "TB"), ("TB", "TD")):
        expected[f"{name}CL"] = np.median(mm[f"{sensor}x"]) - mm[f"{sensor}x"]
        expected[f"{name}CD"] = cdist(np.column_stack([mm[f"{sensor}x"], mm[f"{sensor}y"]]), palate).min(1)
    assert actual.units == "mm"
    assert set(actual.channels) == set(expected) == set(TRACT_VARIABLES)
    for name, values in expected.items():
        np.testing.assert_allclose(actual[name], values, atol=1e-4)


@given(x=st.floats(-200, 200), y=st.floats(-200, 200))
def test_tract_variables_are_translation_invariant(x, y):
    translated = Geometry.from_speaker_statistics(TYPICAL_ADULT.mean + np.tile([x, y], 6), TYPICAL_ADULT.sd)
    actual = replace(TRAJECTORY, geometry=translated).tract_variables()
    np.testing.assert_allclose(actual.values, TRAJECTORY.tract_variables().values, atol=1e-3)


def test_constriction_degree_decreases_monotonically_with_tongue_height():
    values = np.zeros((60, 12), np.float32)
    values[:, 11] = np.linspace(0, 6, 60)
    degree = Trajectory(values, model="m").tract_variables()["TBCD"]
    assert degree[0] > 5
    assert degree[-1] == 0
    assert (np.diff(degree) <= 0).all()


def test_medians_use_speaker_trajectories():
    shifted = replace(TRAJECTORY, values=VALUES + 1)
    assert np.median(shifted.tract_variables(speaker=[TRAJECTORY])["LP"]) == pytest.approx(
        TYPICAL_ADULT.sd[2], abs=1e-4
    )


def test_missing_sensors_give_nan_tract_variables():
    lips = Trajectory(TRAJECTORY.in_mm().values[:, :4], TRAJECTORY.channels[:4], "mm").tract_variables()
    assert np.isfinite(lips.values[:, :2]).all()
    assert np.isnan(lips.values[:, 2:]).all()
    with pytest.raises(InputError, match="channels"):
        lips.tract_variables()


def test_sparc_round_trip():
    ema = TRAJECTORY.to_sparc()
    np.testing.assert_array_equal(ema, VALUES[::2, [10, 11, 8, 9, 6, 7, 4, 5, 0, 1, 2, 3]] * ([-1, 1] * 6))
    np.testing.assert_allclose(TRAJECTORY.in_mm().to_sparc(), ema, atol=1e-5)
    restored = Trajectory.from_sparc(ema)
    assert (len(restored), restored.rate, restored.model) == (202, 100, "sparc")
    np.testing.assert_array_equal(restored.values[::2], VALUES[::2])
    np.testing.assert_allclose(restored.values[1], (VALUES[0] + VALUES[2]) / 2, atol=1e-6)
    with pytest.raises(InputError, match="ema"):
        Trajectory.from_sparc(ema.T)


@given(split_index=st.integers(0, len(VALUES)))
def test_chunks_concatenate_to_full_trajectory(split_index):
    first, second = (
        Trajectory(VALUES[:split_index]),
        Trajectory(VALUES[split_index:], first_frame=split_index),
    )
    np.testing.assert_array_equal(first.followed_by(second).values, VALUES)
    np.testing.assert_array_equal(
        np.concatenate([first.to_sparc(), second.to_sparc()]), TRAJECTORY.to_sparc()
    )


def test_to_pandas_keeps_metadata():
    frame = TRAJECTORY.in_mm().to_pandas()
    assert frame.loc[0.5, "TTy"] == TRAJECTORY.in_mm().values[50, 7]
    assert frame.attrs == {"units": "mm", "rate": 100, "model": "some-model", "anatomy": "typical adult"}


def test_wrong_values_shape_is_rejected():
    with pytest.raises(InputError, match=r"values.*\(frames, 12\)"):
        Trajectory(VALUES.T)


def test_non_finite_palate_is_rejected():
    with pytest.raises(InputError, match="palate"):
        TRAJECTORY.tract_variables(palate=np.array([(-50, 5), (-30, np.nan), (-5, -5)]))
