"""Training and scoring of the individual runs of a study."""

import math
import time
from collections.abc import Mapping
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import yaml
from lightning import Callback

from artzoo.core.constants import FRAME_RATE
from artzoo.core.filesystem import write_text
from artzoo.models import Model
from artzoo.studies.dataset import StudyDataset, get_key
from artzoo.studies.grid import ALL, LEAVE_ONE_OUT, SMOOTHING, Condition, Run, Scale
from artzoo.studies.model_configs import ModelConfig, build_recipe
from artzoo.studies.scores import RunResult, score_examples
from artzoo.training.batches import split_phrases
from artzoo.training.callbacks import LAST_CHECKPOINT
from artzoo.training.cli import RunConfig
from artzoo.training.examples import Example
from artzoo.training.module import MODEL_DIRECTORY
from artzoo.training.phn import is_faster_on_cpu
from artzoo.training.recipes import Settings, merge_settings
from artzoo.training.runner import run_training
from artzoo.zoo.checkpoint import load_checkpoint
from artzoo.zoo.loading import load

SMOOTHING_HZ = 7
CROP_SECONDS, MAX_VALIDATION_EXAMPLES = 3, 96  # for fixed-step runs


class StepTimer(Callback):
    """Records the monotonic time at the end of each training step."""

    def __init__(self) -> None:
        self.timestamps: list[float] = []

    def on_train_batch_end(self, *_: Any, **__: Any) -> None:
        self.timestamps.append(time.monotonic())


def _subsample_examples(examples: list[Example], max_count: int) -> list[Example]:
    return examples[:: max(math.ceil(len(examples) / max_count), 1)]


@dataclass(frozen=True)
class StudyRunner:
    dataset: StudyDataset
    model_configs: Mapping[str, ModelConfig]
    scale: Scale
    directory: Path  # one subdirectory per run
    overrides: Settings  # applied to every recipe
    wandb_group: str | None = None  # None disables Weights & Biases
    gpu_index: int = 0
    max_train_examples: int | None = None  # for profiling

    @property
    def uses_crops(self) -> bool:
        return bool(self.scale.steps) and self.dataset.has_long_utterances

    def get_examples(self, run: Run) -> dict[str, list[Example]]:
        """Return the run's "train", "val" and "test" examples."""
        model, held_out = run.condition.model, run.condition.regime == LEAVE_ONE_OUT
        splits = self.dataset.select_examples(model, self.scale.folds, run.fold, run.speaker, held_out)
        is_autoregressive = self.model_configs[model].architecture.phones == "untimed"
        if self.uses_crops and is_autoregressive:
            for name in ("train", "val"):
                splits[name] = [p for e in splits[name] for p in split_phrases(e, CROP_SECONDS * FRAME_RATE)]
        if self.scale.steps:
            relative_cost = 12 if self.uses_crops else 4 if is_autoregressive else 1  # of one example
            splits["val"] = _subsample_examples(splits["val"], MAX_VALIDATION_EXAMPLES // relative_cost)
        if self.max_train_examples:
            splits["train"] = _subsample_examples(splits["train"], self.max_train_examples)
        return splits

    def has_examples(self, run: Run) -> bool:
        return all(self.get_examples(run).values()) and (not run.parent or self.has_examples(run.parent))

    def build_recipe(self, run: Run, max_seconds: float | None = None) -> Settings:
        steps = self.scale.steps and run.count_steps(self.scale.steps)
        recipe = build_recipe(self.model_configs[run.condition.model], run.condition, self.scale.width, steps)
        speaker_key = "held_out" if run.condition.regime == LEAVE_ONE_OUT else "speakers"
        settings: Settings = {
            "data": {speaker_key: run.speaker and [run.speaker]},
            "trainer": {"devices": [self.gpu_index] if self.gpu_index else 1, "enable_progress_bar": False},
        }
        if run.parent:
            settings["model"] = {
                "init_args": {"init_from": str(self.directory / run.parent.name / MODEL_DIRECTORY)}
            }
        if self.uses_crops:
            settings["data"]["crop_seconds"] = CROP_SECONDS
        if max_seconds:
            settings["trainer"]["max_time"] = {"milliseconds": math.ceil(1000 * max_seconds)}
        return merge_settings(merge_settings(recipe, self.overrides), settings)

    def get_network_overrides(self, run: Run) -> Settings:
        return self.build_recipe(run)["model"]["init_args"]["network"]

    def has_model(self, run: Run) -> bool:
        return (self.directory / run.name / MODEL_DIRECTORY).is_dir()

    def load_model(self, run: Run, condition: Condition) -> Model:
        """Return the run's best weights, configured for inference under `condition`."""
        weights = self.model_configs[condition.model].weights
        if not run.requires_training:
            return load(weights or condition.model)
        network = {"chunk": condition.chunk_frames} if condition.chunk_frames else {}
        if self.uses_crops and condition.model == "t-aai" and not weights:
            network = {"chunk": CROP_SECONDS * FRAME_RATE}  # positions beyond the crop length are untrained
        overrides: Any = {"zero_phase_hz": SMOOTHING_HZ} if condition.look_ahead in (SMOOTHING, ALL) else {}
        return load_checkpoint(self.directory / run.name / MODEL_DIRECTORY, None, network, **overrides)

    def move_to_device(self, model: Model) -> Model:
        use_gpu = torch.cuda.is_available() and self.overrides.get("trainer", {}).get("accelerator") != "cpu"
        if not use_gpu or (model.is_autoregressive and is_faster_on_cpu(model.network)):
            return model
        return model.to(f"cuda:{self.gpu_index}")

    def train_model(self, run: Run, max_seconds: float | None = None) -> tuple[int, list[float]]:
        """Train or resume `run`. Return its total step count, and the timestamps of this call's steps."""
        directory, examples, timer = self.directory / run.name, self.get_examples(run), StepTimer()
        utterances = {
            name: [self.dataset.utterances[key] for key in dict.fromkeys(map(get_key, split))]
            for name, split in examples.items()
        }
        config = RunConfig(
            self.build_recipe(run, max_seconds),
            run.name,
            flags=() if self.wandb_group else ("--wandb", "false"),
            run_directory=directory,
            utterances=utterances,
            examples=examples,
            callbacks=[timer],
            wandb_group=self.wandb_group,
            save_at_end=False,
        )
        write_text(directory / "recipe.yaml", yaml.safe_dump(config.settings, sort_keys=False))
        with (directory / "log.txt").open("a", encoding="utf-8") as log_file, redirect_stdout(log_file):
            return run_training(config).global_step, timer.timestamps

    def execute_run(self, run: Run, max_seconds: float | None = None) -> tuple[RunResult, float]:
        """Train for at most `max_seconds`, score and save. Return the result and the seconds spent on steps."""
        start_time, cpu_start_time = time.monotonic(), time.process_time()
        step_count, timestamps = self.train_model(run, max_seconds) if run.requires_training else (0, [])
        examples = self.get_examples(run)["test"]
        tables = [
            score_examples(self.move_to_device(self.load_model(run, c)), examples) for c in run.conditions
        ]
        seconds, cpu_seconds = time.monotonic() - start_time, time.process_time() - cpu_start_time
        result = RunResult(list(map(get_key, examples)), tables, step_count, seconds, cpu_seconds)
        result.save(self.get_scores_path(run))
        (self.directory / run.name / LAST_CHECKPOINT).unlink(missing_ok=True)  # 3x the size of the weights
        return result, timestamps[-1] - timestamps[0] if timestamps else 0.0

    def get_scores_path(self, run: Run) -> Path:
        return self.directory / run.name / "scores.npz"

    def is_finished(self, run: Run) -> bool:
        return self.get_scores_path(run).is_file()
