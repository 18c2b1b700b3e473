"""Verdicts, the published values, sharding and the deadline scheduler."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from artzoo.metrics import ScoreTable
from artzoo.studies import masks, published, regimes, streaming
from artzoo.studies.grid import Condition, Run, assign_shards, expand_runs
from artzoo.studies.results import Hypothesis, Results
from artzoo.studies.scores import RunResult
from artzoo.studies.time_budget import BUDGET_UTILISATION, DeadlineScheduler, RunDuration

A, B, A_REPLICATE = Condition("a", "generic"), Condition("b", "generic"), Condition("a", "generic", seed=1)
SMALL_GAIN = {A: np.full(12, 0.52), B: np.full(12, 0.5)}


def compare_conditions(cc_by_condition, repetitions=1, expected="higher", step_counts=(100, 100, 100)):
    """Test A against B, given each condition's CC per utterance and its completed steps out of 100."""
    keys = [("s", f"{index:03}") for index in range(len(cc_by_condition[A]))]
    sentence_ids = {key: str(index // repetitions) for index, key in enumerate(keys)}
    finished = {}
    for (condition, cc), step_count in zip(cc_by_condition.items(), step_counts, strict=False):
        table = ScoreTable.from_rows({"cc": [x] * 12, "rmse": [x] * 12, "length_ratio": 1} for x in cc)
        finished[Run((condition,), 0)] = RunResult(keys, [table], step_count, 1, 1)
    results = Results(list(finished), finished, sentence_ids, 100)
    return results.test_hypotheses([Hypothesis("", [A], [B], expected=expected)])[0]


def test_pairing_detects_a_small_consistent_gain():
    rng = np.random.default_rng(0)
    baseline = rng.uniform(0.2, 0.9, 12)
    improved = baseline + rng.normal(0.01, 0.002, 12)
    assert compare_conditions({A: improved, B: baseline}).verdict == "held"
    assert compare_conditions({A: baseline, B: improved}).verdict == "did not hold"
    assert compare_conditions({A: improved, B: baseline}, expected="equal").verdict == "did not hold"
    assert compare_conditions({A: baseline, B: improved}, expected="untested").verdict == "lower"


@pytest.mark.parametrize("expected", ["higher", "equal"])
def test_interval_containing_zero_is_no_finding(expected):
    scores = {A: 0.51 + np.tile([0.1, -0.1], 10), B: np.full(20, 0.5)}
    assert compare_conditions(scores, expected=expected).verdict == "no finding"


def test_three_sentences_are_no_finding_for_any_repetition_count():
    assert (
        compare_conditions({A: np.full(60, 0.9), B: np.full(60, 0.1)}, repetitions=20).verdict == "no finding"
    )


@pytest.mark.parametrize(
    ("replicate_cc", "repetitions", "expected"),
    [(0.521, 1, ("held", False)), (0.54, 1, ("no finding", True)), (0.54, 4, ("no finding", False))],
)
def test_difference_within_seed_noise_is_flagged(replicate_cc, repetitions, expected):
    result = compare_conditions(SMALL_GAIN | {A_REPLICATE: np.full(12, replicate_cc)}, repetitions)
    assert (result.verdict, result.within_seed_noise) == expected


def test_unequal_truncation_is_flagged():
    assert compare_conditions(SMALL_GAIN, step_counts=(100, 60)).uneven
    assert not compare_conditions(SMALL_GAIN, step_counts=(62, 60)).uneven


def test_published_values_match_the_papers(shared_data):
    singh, udupa = (
        (shared_data.parent / "papers" / name).read_text(encoding="utf-8")
        for name in ("phonemes-to-articulation.txt", "streaming-inversion.txt")
    )
    table = singh[singh.index("RMSE CC RMSE CC") : singh.index("generic model with the subject")]
    actual = [
        x
        for r in regimes.PAPER_REGIMES
        for model in regimes.MODELS
        for x in published.REGIME_SCORES[model][r]
    ]
    assert actual == [float(word) for word in table.split() if word[0].isdigit()]
    for values in (*published.CHANNEL_CC.values(), published.REAL_TIME_FACTORS.values()):
        assert " ".join(map(str, values)) in udupa


def test_full_grid_sizes():
    groups = masks.list_groups(masks.EXPERIMENT.models, masks.EXPERIMENT.chunks_ms, "generic")
    assert len({condition for group in groups for condition in group}) == 2 * 6 * 9 + 9 + 2
    assert len(groups) == 2 * (4 * 9 + 2) + 9 + 2  # two masks are trained once for all chunk sizes
    assert len(regimes.list_groups(regimes.MODELS, (), "generic")) == 16
    groups = streaming.list_groups(streaming.MODELS, (300, 600, 1000), "generic")
    assert {(c.model, c.chunk_ms) for group in groups for c in group} == published.CHANNEL_CC.keys()


@given(st.integers(1, 4), st.integers(1, 3), st.integers(1, 40))
def test_each_run_is_assigned_once_after_its_parent(speaker_count, fold_count, shard_count):
    speakers = [f"s/{index}" for index in range(speaker_count)]
    runs = expand_runs(regimes.list_groups(regimes.MODELS, (), "generic"), speakers, fold_count)
    shards = assign_shards(runs, shard_count)
    assert sorted(run.name for shard in shards for run in shard) == sorted({run.name for run in runs})
    assert not any("/" in run.name for run in runs)
    for shard in shards:
        for index, run in enumerate(shard):
            assert (run.parent in shard[:index]) == (run.condition.regime == "fine-tuned")


def simulate_runs(planned, required):
    """Return each run's completion, and the fraction of the budget used. Both arguments map runs to durations."""
    elapsed, completion = [], {}
    scheduler = DeadlineScheduler(planned, lambda: sum(elapsed))
    for run, (training_seconds, overhead_seconds) in required.items():
        actual = RunDuration(min(scheduler.get_time_limit(run), training_seconds), overhead_seconds)
        elapsed += actual
        completion[run] = actual.training_seconds / training_seconds
        scheduler.record_run(run, actual, completion[run])
    return completion, sum(elapsed) * BUDGET_UTILISATION / sum(map(sum, planned.values()))


@pytest.mark.parametrize("slowdown", [0.5, 1, 1.1, 2, 4])
def test_scheduler_truncates_runs_only_to_meet_the_deadline(slowdown):
    planned = {Run((A,), fold): RunDuration(10, 1) for fold in range(20)}
    completion, budget_fraction = simulate_runs(planned, dict.fromkeys(planned, (10 * slowdown, slowdown)))
    assert budget_fraction <= 1.01
    assert (min(completion.values()) < 1) == (slowdown > 1 / BUDGET_UTILISATION)


def test_scheduler_truncates_models_equally_if_one_cost_is_underestimated():
    runs = [Run((c,), fold, str(speaker)) for fold in range(4) for c in (A, B) for speaker in range(5)]
    planned = {run: RunDuration(5 if run.condition == A else 16, 1) for run in runs}
    completion, budget_fraction = simulate_runs(
        planned, {r: (10 if r.condition == A else 16, 1) for r in runs}
    )
    first, second = ([completion[run] for run in runs if run.condition == c] for c in (A, B))
    assert budget_fraction <= 1.01
    assert np.mean(first) == pytest.approx(np.mean(second), abs=0.05)
    assert min(first) > 0.8
