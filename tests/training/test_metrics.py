import numpy as np
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st

from artzoo.core.constants import CHANNELS
from artzoo.metrics import score_utterance
from artzoo.training.metrics import aggregate_scores


def generate_pairs(seed, count):
    rng = np.random.default_rng(seed)
    for length in rng.integers(20, 80, count):
        target = rng.normal(size=(length, 12))
        predicted = target + rng.normal(0.3, rng.uniform(0.2, 2), target.shape)
        target[rng.random(target.shape) < 0.1] = np.nan
        yield predicted, target


def build_rows(pairs, speakers):
    return dict(enumerate(zip(speakers, (score_utterance(*pair) for pair in pairs), strict=True)))


@given(st.integers(0, 1000), st.integers(1, 3))
def test_scores_match_scipy_on_valid_frames(seed, count):
    pairs = list(generate_pairs(seed, count))
    cc, rmse = np.empty((2, count, 12))
    for row, (predicted, target) in enumerate(pairs):
        for channel in range(12):
            valid_mask = ~np.isnan(target[:, channel])
            x, y = predicted[valid_mask, channel], target[valid_mask, channel]
            cc[row, channel] = scipy.stats.pearsonr(x, y)[0]
            rmse[row, channel] = np.linalg.norm(x - y) / len(x) ** 0.5
    scores = aggregate_scores("val", build_rows(pairs, ["ann"] * count))
    for metric, expected in (("cc", cc), ("rmse", rmse)):
        actual = [scores[f"val/{metric}/channel/{channel}"] for channel in CHANNELS]
        assert actual == pytest.approx(expected.mean(axis=0), abs=1e-5)
    assert scores["val/loss"] == pytest.approx(np.mean(rmse**2), rel=1e-5)


def test_per_utterance_offset_does_not_raise_cc():
    rng = np.random.default_rng(0)
    pairs = [rng.normal(offset, 1, (2, 500, 12)) for offset in (-5, 5)]
    assert abs(aggregate_scores("val", build_rows(pairs, ["ann"] * 2))["val/cc"]) < 0.05


def test_scores_are_independent_of_row_order():
    rows = build_rows(generate_pairs(0, 3), ["ann", "bob", "ann"])
    assert aggregate_scores("val", dict(reversed(rows.items()))) == aggregate_scores("val", rows)


def test_group_means_omit_missing_channel():
    pairs = list(generate_pairs(1, 3))
    for _, target in pairs:
        target[:, CHANNELS.index("Jawx")] = np.nan
    rows = build_rows(pairs, ["ann", "bob", "ann"])
    cc = np.array([row["cc"] for _, row in rows.values()])
    means = aggregate_scores("val", rows)
    channels = [key.split("/")[3] for key in means if key.startswith("val/cc/channel/")]
    assert channels == [channel for channel in CHANNELS if channel != "Jawx"]
    assert means["val/cc"] == pytest.approx(np.nanmean(cc))
    assert means["val/cc/speaker/ann"] == pytest.approx(np.nanmean(cc[[0, 2]]))
    assert means["val/cc/speaker/bob"] == pytest.approx(np.nanmean(cc[1]))
