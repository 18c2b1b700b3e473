"""A resumable study in its output directory: options, plan, execution and report."""

import multiprocessing
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

import torch

from artzoo.core.constants import FRAME_RATE
from artzoo.core.errors import InputError, format_suggestion
from artzoo.core.filesystem import check_directory_empty, load_or_create_plan
from artzoo.core.hashing import compute_hash
from artzoo.corpora import read_corpus
from artzoo.studies import masks, regimes, streaming, time_budget, transfer
from artzoo.studies.dataset import StudyDataset
from artzoo.studies.grid import (
    FINE_TUNED,
    GENERIC,
    LEAVE_ONE_OUT,
    SUBJECT_DEPENDENT,
    Run,
    Scale,
    assign_shards,
    expand_runs,
)
from artzoo.studies.markdown import Experiment, escape_markdown
from artzoo.studies.model_configs import ModelConfig, load_paper_config, load_pretrained_config
from artzoo.studies.report import write_report
from artzoo.studies.run_queue import POLL_SECONDS, RunQueue
from artzoo.studies.runner import StudyRunner
from artzoo.studies.time_budget import DeadlineScheduler, ModelCost, RunDuration, estimate_duration
from artzoo.training.recipes import Settings

EXPERIMENTS = {
    "regimes": regimes.EXPERIMENT,
    "transfer": transfer.EXPERIMENT,
    "masks": masks.EXPERIMENT,
    "streaming": streaming.EXPERIMENT,
}
PLAN_FILE = "study.json"
OVERRIDABLE_DATA_SETTINGS = {"batch_size", "workers"}
RUN_LENGTH_SETTINGS = {"max_steps", "max_epochs", "max_time"}


@dataclass(frozen=True)
class StudyOptions:
    """The options of `artzoo study`. The field names are stored in PLAN_FILE. None selects a default."""

    name: str
    corpus: str
    sensors: dict[str, Any] | None = None
    speakers: tuple[str, ...] = ()
    sentence_pattern: str | None = None
    models: tuple[str, ...] = ()
    minutes: float | None = None
    width: int | None = None
    steps: int | None = None
    folds: int | None = None
    chunks_ms: tuple[int, ...] | None = None
    changes: Settings = field(default_factory=dict)  # overrides for every recipe
    wandb: bool = True
    split_by: str | None = None  # "number"; None is the split by sentence
    regimes: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        experiment = EXPERIMENTS[self.name]
        if self.minutes is not None and not 0 < self.minutes < float("inf"):
            raise InputError(f"--minutes must be positive and finite, got {self.minutes}.")
        for flag in ("steps", "folds"):
            if (value := getattr(self, flag)) is not None and value < 1:
                raise InputError(f"--{flag} must be at least 1, got {value}.")
        if self.split_by and (self.folds or 1) > 1:
            raise InputError(f"--split-by {self.split_by} has one fold, got --folds {self.folds}.")
        if self.regimes and self.name != "regimes":
            raise InputError(f"--regime applies only to the regimes study, not to {self.name}.")
        if self.regimes and FINE_TUNED in self.regimes and GENERIC not in self.regimes:
            raise InputError(f"--regime {FINE_TUNED} requires --regime {GENERIC}, its initial weights.")
        if self.width is not None and (self.width < 8 or self.width % 2):
            raise InputError(f"--width must be even and at least 8, got {self.width}.")
        if self.width and experiment.uses_pretrained:
            raise InputError(f"--width does not apply to {self.name}, whose models are pretrained.")
        if self.chunks_ms and not experiment.chunks_ms:
            raise InputError(
                f"--chunks does not apply to {self.name}, whose models process whole utterances."
            )
        for chunk_ms in self.chunks_ms or ():
            if not 0 < chunk_ms <= 10_000 or chunk_ms % (1000 // FRAME_RATE):
                raise InputError(f"--chunks must be multiples of 10 from 10 to 10000 ms, got {chunk_ms}.")
        if keys := set(self.changes.get("data") or ()) - OVERRIDABLE_DATA_SETTINGS:
            raise InputError(f"data.{min(keys)} cannot be set: a study uses the papers' preprocessing.")
        if (self.minutes or self.steps) and (
            keys := set(self.changes.get("trainer") or ()) & RUN_LENGTH_SETTINGS
        ):
            raise InputError(f"trainer.{min(keys)} cannot be combined with --minutes or --steps.")
        for model in self.models:
            if not experiment.uses_pretrained and model not in experiment.models:
                suggestion, choices = (
                    format_suggestion(model, experiment.models),
                    ", ".join(experiment.models),
                )
                raise InputError(
                    f"--model for {self.name} must be one of {choices}, got {model!r}.{suggestion}"
                )

    def override_scale(self, scale: Scale) -> Scale:
        return replace(scale, **{key: value for key in asdict(scale) if (value := getattr(self, key))})


def _load_model_configs(experiment: Experiment, models: tuple[str, ...]) -> dict[str, ModelConfig]:
    sources = dict.fromkeys(models or experiment.models)
    if not experiment.uses_pretrained:
        return {name: load_paper_config(name) for name in experiment.models if name in sources}
    configs = dict(map(load_pretrained_config, sources))
    if len(configs) < len(sources):
        raise InputError(f"--model names must be unique, got {', '.join(sources)}. Rename a directory.")
    return configs


class Study:
    """A run is finished when its score file exists, so several processes can share one output directory."""

    def __init__(self, options: StudyOptions, directory: Path) -> None:
        self.options, self.directory, self.experiment = options, directory, EXPERIMENTS[options.name]
        try:  # fail before reading the corpus; another shard may create the plan concurrently
            check_directory_empty(directory)
        except FileExistsError:
            if not (directory / PLAN_FILE).is_file():
                raise
        configs = _load_model_configs(self.experiment, options.models)
        utterances = read_corpus(options.corpus, options.sensors, options.speakers, options.sentence_pattern)
        architectures = {name: config.architecture for name, config in configs.items()}
        self.dataset = StudyDataset(utterances, architectures, options.split_by == "number")
        self.pooled_regime = GENERIC if len(self.dataset.speakers) > 1 else SUBJECT_DEPENDENT
        if self.pooled_regime != GENERIC and (pooled := set(options.regimes or ()) - {SUBJECT_DEPENDENT}):
            raise InputError(f"{options.corpus}: --regime {min(pooled)} requires several speakers, got one.")
        self.full_scale = Scale(None, None, self.dataset.default_fold_count, self.experiment.chunks_ms)
        group = f"{options.name}-{uuid.uuid4().hex[:8]}" if options.wandb else None
        scale = options.override_scale(self.full_scale)
        self.runner = StudyRunner(
            self.dataset, configs, scale, directory.absolute() / "runs", options.changes, group
        )
        self.costs: dict[str, ModelCost] = {}
        self._list_feasible_runs = cache(self._filter_runs)
        if not any(self.dataset.examples.values()):
            raise InputError(f"{options.corpus}: {', '.join(configs)} need phones or a transcript to align.")
        if not any(run.requires_training for run in self.runs):
            raise InputError(f"{options.corpus}: too few sentences for training, validation and test splits.")

    def _list_all_runs(self, scale: Scale) -> list[Run]:
        models = [name for name in self.runner.model_configs if self.dataset.examples[name]]
        groups = self.experiment.list_groups(models, scale.chunks_ms, self.pooled_regime)
        if selected := self.options.regimes:
            groups = [group for group in groups if group[0].regime in selected]
        else:
            groups = [group for group in groups if group[0].regime != LEAVE_ONE_OUT]
        return expand_runs(groups, self.dataset.speakers, scale.folds)

    def _filter_runs(self, scale: Scale) -> list[Run]:
        return list(filter(replace(self.runner, scale=scale).has_examples, self._list_all_runs(scale)))

    @property
    def runs(self) -> list[Run]:
        return self._list_feasible_runs(self.runner.scale)

    def list_pending_runs(self, shard: tuple[int, int] | None = None) -> list[Run]:
        """Return the unfinished runs, or those of `shard` (index, count), whose assignment never changes."""
        runs = assign_shards(self.runs, shard[1])[shard[0]] if shard else self.runs
        return [run for run in runs if not self.runner.is_finished(run)]

    def _build_plan_settings(self) -> dict[str, Any]:
        """Return all inputs that affect the results, with hashes for paths so that directories can move."""
        contents = [
            (key, self.dataset.sentence_ids[key], utterance.text, utterance.files[0].stat().st_size)
            for key, utterance in self.dataset.utterances.items()
        ]
        settings = {key: value for key, value in asdict(self.options).items() if key != "wandb"}
        fingerprints = {name: config.fingerprint for name, config in self.runner.model_configs.items()}
        return settings | {"corpus": compute_hash(contents), "models": fingerprints}

    def load_or_create_plan(self, start_time: float, worker_count: int = 1, dry_run: bool = False) -> None:
        """Apply the stored plan, or select a scale and store it. `--minutes` counts from `start_time`."""
        path, options = self.directory / PLAN_FILE, self.options
        if options.minutes and not path.is_file():
            deadline = start_time + 60 * options.minutes - self.experiment.report_seconds
            candidates = time_budget.list_scale_candidates(
                self.full_scale, not self.experiment.uses_pretrained
            )
            candidates = [(options.override_scale(scale), min_steps) for scale, min_steps in candidates]
            scale, self.costs = time_budget.select_scale(
                self.runner, candidates, self._list_feasible_runs, deadline, worker_count
            )
            self.runner = replace(self.runner, scale=scale)
        if dry_run and not path.is_file():
            return
        details = {"scale": asdict(self.runner.scale), "costs": self.costs, "group": self.runner.wandb_group}
        plan = load_or_create_plan(path, self._build_plan_settings(), lambda: details)
        try:
            scale = Scale(**plan["scale"] | {"chunks_ms": tuple(plan["scale"]["chunks_ms"])})
            self.costs = {model: ModelCost(*cost) for model, cost in plan["costs"].items()}
            group = (plan["group"] or options.name) if options.wandb else None
        except (KeyError, TypeError, AttributeError) as error:
            raise InputError(f"{path}: damaged or invalid plan file. Use a new output directory.") from error
        self.runner = replace(self.runner, scale=scale, wandb_group=group)

    def build_scheduler(self, runs: list[Run]) -> DeadlineScheduler | None:
        """Return None if the study has no time budget."""
        if not self.costs:
            return None
        steps = self.runner.scale.steps or 1
        return DeadlineScheduler(
            {run: estimate_duration(self.runner, run, self.costs, steps) for run in runs}
        )

    def execute_runs(
        self, runs: list[Run], log: Callable[[str], None], claimed_runs: Iterable[Run] | None = None
    ) -> None:
        """Train and score `runs`, or only `claimed_runs`. A failed run is logged and does not stop the others."""
        scheduler = self.build_scheduler(runs)
        for run in claimed_runs or runs:
            duration, completion, prefix = None, 1.0, f"{runs.index(run) + 1} of {len(runs)}  {run.name}"
            try:
                if run.parent and not self.runner.is_finished(run.parent):
                    raise InputError(f"Its parent run {run.parent.name} did not finish.")
                time_limit = scheduler.get_time_limit(run) if scheduler else None
                result, training_seconds = self.runner.execute_run(run, time_limit)
            except (InputError, torch.OutOfMemoryError) as error:
                log(f"{prefix}  failed: {error}")
            else:
                duration = RunDuration(training_seconds, result.seconds - training_seconds)
                completion = run.compute_completion(result.step_count, self.runner.scale.steps)
                log(f"{prefix}  {result.step_count} steps, {result.seconds:.0f} s")
            if scheduler:
                scheduler.record_run(run, duration, completion)

    def run_in_processes(self, worker_count: int, log: Callable[[str], None]) -> None:
        context = multiprocessing.get_context("spawn")  # CUDA cannot be used in a forked process
        queue = RunQueue(self.list_pending_runs(), context)
        arguments = self.options, self.directory, queue, log, worker_count
        workers = {
            index: context.Process(target=_run_worker, args=(*arguments, index))
            for index in range(worker_count)
            if (self.list_pending_runs((index, worker_count)) if self.costs else index < len(queue.runs))
        }
        for worker in workers.values():
            worker.start()
        while workers:
            time.sleep(POLL_SECONDS)
            for index in [index for index, worker in workers.items() if not worker.is_alive()]:
                del workers[index]
                queue.release_run(index)  # otherwise the children of a killed run would wait forever

    def _describe_exclusions(self) -> Iterator[str]:
        if self.pooled_regime != GENERIC and self.options.name == "regimes":
            yield "generic and fine-tuned: they need several speakers, and the corpus has one."
        omitted = [model for model in self.experiment.models if model not in self.runner.model_configs]
        if omitted and not self.experiment.uses_pretrained:
            yield f"{', '.join(omitted)}: not requested."
        feasible = set(self.runs)
        if infeasible := [run for run in self._list_all_runs(self.runner.scale) if run not in feasible]:
            yield (
                f"{len(infeasible)} runs, such as {escape_markdown(infeasible[0].name)}: the speaker's training, "
                "validation or test split is empty in that fold."
            )

    def write_report(self) -> None:
        exclusions = list(self._describe_exclusions())
        write_report(self.directory, self.experiment, self.runner, self.full_scale, self.runs, exclusions)


def _run_worker(
    options: StudyOptions,
    directory: Path,
    queue: RunQueue,
    log: Callable[[str], None],
    count: int,
    index: int,
) -> None:
    torch.set_num_threads(max(torch.get_num_threads() // count, 1))
    study = Study(options, directory)
    study.load_or_create_plan(time.monotonic())
    study.runner = replace(study.runner, gpu_index=index % max(torch.cuda.device_count(), 1))
    if study.costs:  # a time budget is planned per shard
        study.execute_runs(study.list_pending_runs((index, count)), log)
    else:
        study.execute_runs(queue.runs, log, queue.iter_runs(index))
