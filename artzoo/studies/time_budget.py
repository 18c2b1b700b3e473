"""`--minutes`: profile the models, select the largest scale within the budget, and enforce the deadline."""

import importlib
import math
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from artzoo.studies.grid import SUBJECT_DEPENDENT, Run, Scale, assign_shards
from artzoo.studies.model_configs import MIN_VALIDATIONS, MIN_WIDTH
from artzoo.studies.runner import StudyRunner
from artzoo.studies.scores import score_examples

COARSE_CHUNKS_MS = (300, 600)
BUDGET_UTILISATION = 0.88  # the remainder is a margin for errors in the cost estimates
MIN_STEPS, TWO_FOLD_STEPS, REFERENCE_STEPS = 15, 60, 1000
PROFILE_STEP_RANGE = (9, 45)
PROFILE_TRAIN_BATCHES, PROFILE_TEST_UTTERANCES = 3, 8
WANDB_OVERHEAD_SECONDS = 0.3
PRIOR_SECONDS = 3.0  # added to actual and planned time, so that one outlier does not dominate their ratio


class ModelCost(NamedTuple):
    step_seconds: float
    setup_seconds: float  # per run: construction, validation and checkpointing
    scoring_seconds: float  # per utterance


class RunDuration(NamedTuple):
    training_seconds: float
    overhead_seconds: float


def profile_run(runner: StudyRunner, run: Run, steps: int) -> ModelCost:
    """Train `run` for `steps` in a temporary directory, and return the measured costs."""
    with tempfile.TemporaryDirectory() as temporary:
        runner = replace(runner, scale=replace(runner.scale, steps=steps), directory=Path(temporary))
        wandb_seconds = WANDB_OVERHEAD_SECONDS if runner.wandb_group else 0
        # A new batch shape is slow but rare in a long run, so repeat a few batches.
        max_examples = PROFILE_TRAIN_BATCHES * runner.build_recipe(run)["data"]["batch_size"]
        runner = replace(runner, wandb_group=None, max_train_examples=max_examples)
        start_time = time.monotonic()
        _, timestamps = runner.train_model(run)
        model = runner.move_to_device(runner.load_model(run, run.condition))
        end_time = time.monotonic()
        examples = runner.get_examples(run)["test"][:PROFILE_TEST_UTTERANCES]
        score_examples(model, examples)
        scoring_seconds = (time.monotonic() - end_time) / len(examples)
    # Skip the warm-up, up to the first validation. The longest remaining interval contains the second.
    *intervals, longest = np.sort(np.diff(timestamps)[math.ceil(steps / MIN_VALIDATIONS) :])
    step_seconds = float(np.mean(intervals))
    validation_seconds = (MIN_VALIDATIONS - 1) * float(longest - step_seconds)
    setup_seconds = end_time - start_time - (timestamps[-1] - timestamps[0]) + validation_seconds
    return ModelCost(step_seconds, setup_seconds + wandb_seconds, scoring_seconds)


def estimate_duration(
    runner: StudyRunner, run: Run, costs: Mapping[str, ModelCost], steps: int
) -> RunDuration:
    cost = costs[run.condition.model]
    scoring_seconds = cost.scoring_seconds * len(run.conditions) * len(runner.get_examples(run)["test"])
    overhead_seconds = cost.setup_seconds * run.requires_training + scoring_seconds
    return RunDuration(run.count_steps(steps) * cost.step_seconds, overhead_seconds)


def list_scale_candidates(full_scale: Scale, vary_width: bool) -> list[tuple[Scale, int]]:
    """Return (scale, minimum steps per run) pairs, in order of increasing cost."""
    folds, chunks_ms = full_scale.folds, full_scale.chunks_ms
    coarse_ms = tuple(chunk_ms for chunk_ms in chunks_ms if chunk_ms in COARSE_CHUNKS_MS)
    candidates = [
        (Scale(MIN_WIDTH, 1, 1, coarse_ms), 0),
        (Scale(MIN_WIDTH, 1, min(folds, 2), coarse_ms), TWO_FOLD_STEPS),
        *((Scale(factor * MIN_WIDTH, 1, folds, coarse_ms), REFERENCE_STEPS) for factor in (1, 2)),
        *((Scale(factor * MIN_WIDTH, 1, folds, chunks_ms), factor * REFERENCE_STEPS) for factor in (2, 4, 8)),
    ]
    return [(scale if vary_width else replace(scale, width=None), steps) for scale, steps in candidates]


def select_scale(
    runner: StudyRunner,
    candidates: Sequence[tuple[Scale, int]],
    list_runs: Callable[[Scale], list[Run]],
    deadline: float,
    worker_count: int,
) -> tuple[Scale, dict[str, ModelCost]]:
    """Return the largest candidate whose runs get their minimum steps by `deadline`, and each model's cost."""
    profile_steps = int(np.clip((deadline - time.monotonic()) / 8, *PROFILE_STEP_RANGE))
    costs_by_width: dict[int | None, dict[str, ModelCost]] = {}

    def compute_max_steps(scale: Scale) -> int:
        """Return one step count for all runs, so that training length does not confound comparisons."""
        scaled_runner, costs, limits = replace(runner, scale=scale), costs_by_width[scale.width], []
        available = BUDGET_UTILISATION * (deadline - time.monotonic())
        for shard in filter(None, assign_shards(list_runs(scale), worker_count)):
            durations = [estimate_duration(scaled_runner, run, costs, REFERENCE_STEPS) for run in shard]
            training_seconds, overhead_seconds = np.sum(durations, axis=0)
            if training_seconds:
                limits.append(int(REFERENCE_STEPS * (available - overhead_seconds) / training_seconds))
        return min(limits)

    selected, selected_steps = None, 0
    for scale, min_steps in candidates:
        if selected and selected_steps < min_steps * (1 if scale.width in costs_by_width else 2):
            break  # a larger scale gets fewer steps, and a new width also needs profiling time
        if scale.width not in costs_by_width:
            # The last run of each model is profiled: the one trained from scratch on the most data.
            runs = [run for run in list_runs(scale) if run.requires_training and not run.parent]
            runs.sort(key=lambda run: (run.speaker is None, run.condition.regime == SUBJECT_DEPENDENT))
            run_by_model = {run.condition.model: run for run in runs}
            scaled_runner = replace(runner, scale=scale)
            if not costs_by_width:  # warm up, to exclude import time from the profiles
                if runner.wandb_group:
                    importlib.import_module("artzoo.training.wandb_logging")
                profile_run(scaled_runner, next(iter(run_by_model.values())), 2 * MIN_VALIDATIONS)
            costs_by_width[scale.width] = {
                model: profile_run(scaled_runner, run, profile_steps) for model, run in run_by_model.items()
            }
        steps = compute_max_steps(scale)
        if selected and steps < min_steps:
            break
        selected, selected_steps = scale, steps
    assert selected is not None
    # Recompute, because profiling a rejected candidate used part of the budget.
    return replace(selected, steps=max(compute_max_steps(selected), MIN_STEPS)), costs_by_width[
        selected.width
    ]


class DeadlineScheduler:
    """Limits each run's training time, so that the study meets its deadline if the machine slows down.

    Slowdown is estimated per model; otherwise a model whose cost was underestimated would lose the most steps.
    """

    def __init__(
        self, planned: Mapping[Run, RunDuration], clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._pending, self._clock = dict(planned), clock
        self.budget_seconds = sum(map(sum, planned.values())) / BUDGET_UTILISATION
        self._deadline = clock() + self.budget_seconds
        # (actual, planned) seconds: training time by model, and overhead under None.
        self._totals: dict[str | None, np.ndarray] = defaultdict(lambda: np.full(2, PRIOR_SECONDS))

    def _get_slowdown(self, model: str | None) -> float:
        actual, planned = self._totals[model]
        return float(actual / planned)

    def get_time_limit(self, run: Run) -> float:
        """Return the seconds that `run` may train: its estimate plus all slack, or a pro rata reduction."""
        estimates = {
            pending_run: duration.training_seconds * self._get_slowdown(pending_run.condition.model)
            for pending_run, duration in self._pending.items()
        }
        overhead_seconds = sum(duration.overhead_seconds for duration in self._pending.values())
        available = self._deadline - self._clock() - overhead_seconds * self._get_slowdown(None)
        estimate, total = estimates[run], sum(estimates.values())
        if not estimate:
            return 0.0
        return max(available - (total - estimate), available * estimate / total, estimate / 10)

    def record_run(self, run: Run, actual: RunDuration | None = None, completion: float = 1) -> None:
        """Record that `run` trained for the fraction `completion` of its steps. `actual` is None on failure."""
        planned = self._pending.pop(run)
        if actual:
            expected_seconds = planned.training_seconds * completion
            self._totals[run.condition.model] += (actual.training_seconds, expected_seconds)
            self._totals[None] += (actual.overhead_seconds, planned.overhead_seconds)
