from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from artzoo import InputError, Trajectory, measure_tokens
from artzoo.core.phones import Alignment, Segment, Word
from artzoo.phone_files import write_textgrid

TIMES = np.arange(100) / 100
TRAJECTORY = Trajectory(
    np.cos(6 * np.pi * (TIMES[:, None] - 0.35) + np.zeros(12)).astype(np.float32), model="m"
)
PHONES = [(0.0, 0.3, "SIL"), (0.3, 0.4, "T"), (0.4, 0.55, "iy1"), (0.7, 0.8, "HH"), (0.8, 1.0, "AY")]
ALIGNMENT = Alignment([Segment(*item) for item in PHONES], [Word(0.3, 0.55, "tea"), Word(0.7, 1.0, "hi")])


def test_rows_have_labels_neighbours_and_landmarks():
    tokens = measure_tokens(TRAJECTORY, ALIGNMENT)
    keys = ("word", "previous_phone", "phone", "next_phone", "start", "end", "articulator")
    assert [tuple(map(token.get, keys)) for token in tokens] == [
        ("tea", "SIL", "T", "IY", 0.3, 0.4, "TT"),
        ("tea", "T", "IY", "SIL", 0.4, 0.55, None),
        ("hi", "SIL", "HH", "AY", 0.7, 0.8, None),
        ("hi", "HH", "AY", "SIL", 0.8, 1.0, None),
    ]
    np.testing.assert_allclose(pd.DataFrame(tokens).max_constriction_time, [0.35, *[np.nan] * 3], atol=0.002)


def test_positions_and_tract_variables_are_interpolated_millimetres():
    table = pd.DataFrame(measure_tokens(TRAJECTORY, ALIGNMENT, points=[0, 20, 100]))
    for trajectory in (TRAJECTORY.in_mm(), TRAJECTORY.tract_variables()):
        for suffix, fraction in (("mid", 0.5), ("0", 0), ("20", 0.2), ("100", 1)):
            times = table.start + fraction * (table.end - table.start)
            for channel in trajectory.channels:
                expected = np.interp(times, TIMES, trajectory[channel])
                np.testing.assert_allclose(table[f"{channel}_{suffix}"], expected, atol=0.05)


def test_label_file_segments_and_cropped_trajectory_give_the_same_rows(tmp_path):
    write_textgrid(tmp_path / "a.TextGrid", ALIGNMENT)
    expected = pd.DataFrame(measure_tokens(TRAJECTORY, ALIGNMENT))
    pd.testing.assert_frame_equal(pd.DataFrame(measure_tokens(TRAJECTORY, tmp_path / "a.TextGrid")), expected)
    actual = pd.DataFrame(measure_tokens(TRAJECTORY.crop(0.05), PHONES, speaker=[TRAJECTORY]))
    pd.testing.assert_frame_equal(actual.drop(columns="word"), expected.drop(columns="word"), rtol=0.01)


def test_missing_sensors_give_nan():
    measured = Trajectory(TRAJECTORY.in_mm().values[:, :4], TRAJECTORY.channels[:4], "mm")
    token = measure_tokens(measured, ALIGNMENT)[0]
    assert np.isnan([token["TTy_mid"], token["TTCD_mid"], token["max_constriction_time"]]).all()
    assert token["LA_mid"] == pytest.approx(TRAJECTORY.tract_variables()["LA"][35], abs=1e-3)


@pytest.mark.parametrize(
    ("trajectory", "alignment", "points", "message"),
    [
        (TRAJECTORY, ["T", "IY"], (), "no times"),
        (TRAJECTORY, [(5.0, 5.1, "T")], (), "same recording"),
        (TRAJECTORY, PHONES, [120], "percentages"),
        (TRAJECTORY.tract_variables(), PHONES, (), "sensor positions"),
        (replace(TRAJECTORY, units="z/s"), PHONES, (), "requires positions"),
    ],
)
def test_invalid_input_is_rejected(trajectory, alignment, points, message):
    with pytest.raises(InputError, match=message):
        measure_tokens(trajectory, alignment, points)
