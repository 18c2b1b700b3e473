import numpy as np
import pytest

from artzoo.metrics import ScoreTable, flatten_intervals

TABLE = ScoreTable(
    {"cc": np.array([[0.2, np.nan], [0.4, np.nan], [0.9, np.nan]]), "length_ratio": np.ones(3)}
)


def test_summaries_exclude_missing_scores():
    assert TABLE.summarise_scores() == {"cc": pytest.approx(0.5)}
    assert TABLE.summarise_channels("xy") == {"x": {"cc": pytest.approx(0.5)}, "y": {"cc": None}}


def test_intervals_flatten_to_columns():
    summary = TABLE.summarise_scores(["a", "a", "b"])
    assert flatten_intervals(summary, ["cc"]) == pytest.approx({"cc": 0.5, "cc_low": 0.3, "cc_high": 0.9})


def test_warping_removes_a_duration_difference():
    target = np.random.default_rng(0).normal(size=(20, 3))
    table = ScoreTable.from_pairs([(target.repeat(2, axis=0), target)], warp=True)
    assert table.summarise_scores() == pytest.approx({"cc": 1, "rmse": 0})
    assert table["length_ratio"].tolist() == [2]
