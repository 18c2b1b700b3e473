"""Logging a fit to Weights & Biases."""

import json
import logging
import math
import os
import shlex
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import wandb
from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.loggers import WandbLogger

from artzoo.core.constants import SAMPLE_RATE
from artzoo.core.filesystem import write_json
from artzoo.training.batches import collate_examples
from artzoo.training.console import get_validation_scores
from artzoo.training.dashboard import COMPARISON_KEY, PROJECT, STEP_KEY, TEST_TABLE_KEY
from artzoo.training.datamodule import ArticulatoryData, format_key
from artzoo.training.figures import plot_batch
from artzoo.training.metrics import list_speaker_channel_scores
from artzoo.training.module import MODEL_DIRECTORY

FIGURE_INTERVAL_SECONDS = 300
RUN_RECORD = "wandb/run.json"  # in a run directory: the W&B run that a resumed fit or a test continues
BEST_KEYS = ("step", "val/loss", "val/cc", "val/rmse")
# Disable the capture of machine metadata, system metrics, console output and source code.
WANDB_SETTINGS: dict[str, Any] = {
    "console": "off",
    "silent": True,
    "disable_code": True,
    "disable_git": True,
    "x_disable_meta": True,
    "x_disable_stats": True,
    "x_disable_machine_info": True,
    "x_save_requirements": False,
    "init_timeout": 30,
}


def _strip_directories(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _strip_directories(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_strip_directories(item) for item in value]
    return Path(value).name if isinstance(value, str) and Path(value).is_absolute() else value


def _init_run(**options: Any) -> wandb.Run:
    """Use WANDB_MODE if it is set; otherwise log online only if there are credentials."""
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    mode: Any = os.environ.get("WANDB_MODE") or "online"
    try:
        if mode == "online" and not wandb.login(prompt=False, verify=False):
            mode = "offline"
        return wandb.init(mode=mode, settings=wandb.Settings(**WANDB_SETTINGS), **options)
    except wandb.Error as error:  # for example, on a cluster node without network access
        logging.getLogger(__name__).warning("wandb.init failed (%s); logging offline.", error)
        return wandb.init(mode="offline", settings=wandb.Settings(**WANDB_SETTINGS), **options)


def read_run_record(directory: Path) -> dict[str, Any]:
    """Return the ID, names and regime of the W&B run of `directory`, if it has one."""
    try:
        return json.loads((directory / RUN_RECORD).read_bytes())
    except (OSError, ValueError):
        return {}


def _write_run_record(directory: Path, run: wandb.Run, regime: str) -> None:
    if not run.disabled:
        record = {"id": run.id, "name": run.name, "group": run.group, "regime": regime}
        record |= {"project": run.project, "entity": run.entity}
        write_json(directory / RUN_RECORD, {key: value for key, value in record.items() if value})


def _build_config(settings: dict[str, Any], regime: str) -> dict[str, Any]:
    model_name = settings["model"]["class_path"].rpartition(".")[2]
    return _strip_directories(settings) | {"regime": regime, COMPARISON_KEY: f"{model_name}, {regime}"}


class _ConfiguredLogger(WandbLogger):
    def log_hyperparams(self, params: Any) -> None:
        """The run's config already has the module's settings, without the directories of their paths."""


@contextmanager
def open_wandb_logger(
    directory: Path, name: str, group: str, regime: str, settings: dict[str, Any]
) -> Iterator[WandbLogger]:
    """Start or continue the W&B run of `directory`, and finish it with the exit status of the block."""
    identity = {"project": os.environ.get("WANDB_PROJECT", PROJECT), "name": name, "group": group}
    if record := read_run_record(directory):
        identity |= {key: value for key, value in record.items() if key != "regime"} | {"resume": "allow"}
    directory = directory.resolve()  # W&B's service process keeps the working directory that it started in
    options = {"job_type": regime, "dir": directory, "config": _build_config(settings, regime)} | identity
    run = _init_run(**options, reinit="create_new", allow_val_change=True)
    _write_run_record(directory, run, regime)
    run.define_metric("*", step_metric=STEP_KEY)
    if not run.disabled:
        sessions = sorted(Path(run.dir).parents[1].glob(f"offline-run-*-{run.id}"))
        sync_command = shlex.join(["wandb", "sync", *map(str, sessions)])
        location = f"offline. To upload it: {sync_command}" if run.offline else f"at {run.url}"
        print(f"Weights & Biases logs the run {location}", flush=True)
    exit_code = 1
    try:
        yield _ConfiguredLogger(experiment=run, save_dir=directory)
        exit_code = 0
    finally:
        run.finish(exit_code)


@contextmanager
def adopt_wandb_logger(
    logger: WandbLogger, directory: Path, regime: str, settings: dict[str, Any]
) -> Iterator[WandbLogger]:
    """Like `open_wandb_logger` for a user's logger, which keeps its options. Only a missing ID is filled in."""
    if not logger.version and (run_id := read_run_record(directory).get("id")):
        logger._wandb_init["id"] = run_id
    logger.log_hyperparams(_build_config(settings, regime))
    _write_run_record(directory, logger.experiment, regime)
    exit_code = 1
    try:
        yield logger
        exit_code = 0
    finally:
        logger.experiment.finish(exit_code)


def log_model_artifact(logger: WandbLogger, directory: Path) -> None:
    """Log the run's best weights as a checkpoint directory, which `artzoo.load` opens after a download."""
    artifact = wandb.Artifact(f"model-{logger.version}", "model")
    artifact.add_dir(str(directory / MODEL_DIRECTORY))
    logger.experiment.log_artifact(artifact, aliases=["best"])


class WandbReporter(Callback):
    """Logs summaries, figures and the table of test scores to the Trainer's `WandbLogger`.

    Args:
        log_figures: Plot one validation utterance at the first and last validation, and every 5 minutes.
        log_audio: Also log that utterance's audio.
        best_scores: The best validation scores so far, of a resumed fit.
    """

    def __init__(
        self,
        log_figures: bool = True,
        log_audio: bool = False,
        best_scores: Mapping[str, float] | None = None,
    ) -> None:
        self.log_figures, self.log_audio, self.best_scores = log_figures, log_audio, best_scores or {}
        self.logger: WandbLogger | None = None
        self._next_log_time = 0.0

    def setup(self, trainer: Trainer, module: Any, stage: str) -> None:
        loggers = (logger for logger in trainer.loggers if isinstance(logger, WandbLogger))
        self.logger = next(loggers, None) if trainer.is_global_zero else None
        self._update_summary(module)

    def _update_summary(self, module: Any) -> None:
        if self.logger:
            summary = {f"best/{key}": self.best_scores[key] for key in BEST_KEYS if key in self.best_scores}
            summary["parameter_count"] = sum(parameter.numel() for parameter in module.model.parameters())
            if math.isfinite(latency := module.model.latency):
                summary["latency_ms"] = 1000 * latency
            self.logger.experiment.summary.update(summary)

    def on_validation_end(self, trainer: Trainer, module: LightningModule) -> None:
        if trainer.sanity_checking:
            return
        scores = get_validation_scores(trainer)
        if scores["val/loss"] < self.best_scores.get("val/loss", math.inf):
            self.best_scores = scores | {"step": trainer.global_step}
            self._update_summary(module)

    def on_test_end(self, trainer: Trainer, module: Any) -> None:
        if self.logger:
            rows = [list(row) for row in list_speaker_channel_scores(module.score_rows)]
            table = wandb.Table(["speaker", "channel", "cc", "rmse", "utterances"], rows)
            self.logger.log_metrics({TEST_TABLE_KEY: table})  # type: ignore[dict-item]

    def on_validation_batch_start(
        self, trainer: Trainer, module: Any, batch: Any, batch_idx: int, *_: Any
    ) -> None:
        data = trainer.datamodule  # type: ignore[attr-defined]
        if batch_idx or trainer.sanity_checking or not self.log_figures:
            return
        is_last = (
            trainer.state.fn != "fit"
            or trainer.should_stop
            or trainer.global_step == trainer.max_steps
            or trainer.current_epoch + 1 == trainer.max_epochs
        )
        if (
            self.logger
            and isinstance(data, ArticulatoryData)
            and (is_last or time.monotonic() >= self._next_log_time)
        ):
            self._next_log_time = time.monotonic() + FIGURE_INTERVAL_SECONDS
            self.logger.log_metrics(self._build_media(module, data), trainer.global_step)

    def _build_media(self, module: Any, data: ArticulatoryData) -> dict[str, Any]:
        example = data.examples["val"][0]
        name, batch = (
            format_key(example),
            collate_examples([example.slice_frames(0, len(example))], [0], data.silence),
        )
        figures = plot_batch(module, module.transfer_batch_to_device(batch, module.device, 0), name)
        media: dict[str, Any] = {
            f"val/{key}": wandb.Image(figure, caption=figure.get_suptitle())
            for key, figure in figures.items()
        }
        if self.log_audio:
            self.log_audio = False  # the audio is logged once
            utterance = next(u for u in data.utterances["val"] if format_key(u) == name)
            media["val/audio"] = wandb.Audio(utterance.load().audio, SAMPLE_RATE, caption=name)
        return media
