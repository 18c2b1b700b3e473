"""Callbacks that write the files of a run directory."""

import json
import math
import time
from collections.abc import Mapping
from copy import deepcopy
from pathlib import Path
from typing import Any

import torch
from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.callbacks import BasePredictionWriter
from lightning.pytorch.utilities import rank_zero_only

from artzoo.core.constants import FRAME_RATE
from artzoo.core.errors import InputError
from artzoo.core.filesystem import atomic_directory, atomic_write, write_json
from artzoo.models import Model
from artzoo.training.console import PSEUDO_LABEL_NOTICE, get_validation_scores
from artzoo.training.datamodule import ArticulatoryData, format_key
from artzoo.training.module import MODEL_DIRECTORY
from artzoo.training.signals import DeferredSigterm
from artzoo.zoo.catalogue import list_models
from artzoo.zoo.checkpoint import write_checkpoint_files
from artzoo.zoo.model_card import describe_entry, render_model_card

CONFIG_FILE, DATA_FILE, SCORES_FILE = "config.yaml", "data.json", "scores.json"
LAST_CHECKPOINT = "last.ckpt"
MIN_SAVE_SECONDS, MAX_SAVE_SECONDS = 10, 90
SAVE_TIME_FRACTION = 0.01  # of wall time, within those limits


def _check_weights_finite(trainer: Trainer) -> None:
    flags = [p.isfinite().all() for p in trainer.lightning_module.parameters() if p.requires_grad]
    if not torch.stack(flags).all():  # one synchronisation with the device
        raise InputError(f"Training diverged before step {trainer.global_step}. Lower model.lr.")


class SaveLastCheckpoint(Callback):
    """Saves `last.ckpt` periodically, on SIGTERM and at the end of training.

    ModelCheckpoint moves its file from the system's temporary directory, which is not atomic across
    filesystems, and would replace a valid checkpoint with diverged weights. A caller that deletes the
    checkpoint of a finished run disables `save_at_end`.
    """

    def __init__(self, directory: Path, save_at_end: bool = True) -> None:
        self.path, self.save_at_end = directory / LAST_CHECKPOINT, save_at_end
        self.sigterm = DeferredSigterm()
        self._next_save_time = 0.0

    def on_fit_start(self, trainer: Trainer, module: LightningModule) -> None:
        self.sigterm.install_handler(trainer)

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        self._next_save_time = time.monotonic() + MIN_SAVE_SECONDS

    def on_train_batch_end(self, trainer: Trainer, *_: Any, **__: Any) -> None:
        votes = [self.sigterm.is_received, time.monotonic() >= self._next_save_time]
        if trainer.world_size > 1:  # all processes must save and stop at the same step
            counts = torch.tensor(votes, dtype=torch.float32, device=trainer.strategy.root_device)
            votes = trainer.strategy.reduce(counts, reduce_op="sum").bool().tolist()
        if any(votes):
            self.save_checkpoint(trainer)
        if votes[0]:
            self.sigterm.exit_process(trainer)

    def on_train_end(self, trainer: Trainer, module: LightningModule) -> None:
        if self.save_at_end:
            self.save_checkpoint(trainer)
        else:
            _check_weights_finite(trainer)

    def save_checkpoint(self, trainer: Trainer) -> None:
        start_time = time.monotonic()
        _check_weights_finite(trainer)
        if trainer.is_global_zero:
            with atomic_write(self.path) as temporary:
                trainer.save_checkpoint(temporary, weights_only=False)
        else:
            trainer.save_checkpoint(self.path, weights_only=False)  # joins the collective, writes nothing
        interval = (time.monotonic() - start_time) / SAVE_TIME_FRACTION
        self._next_save_time = time.monotonic() + min(max(interval, MIN_SAVE_SECONDS), MAX_SAVE_SECONDS)


def _render_card(module: Any, data: ArticulatoryData, step: int, scores: Mapping[str, float]) -> str:
    """The card may be published, so it contains no path and no speaker name."""
    examples = data.examples["train"]
    speaker_count = len({example.speaker for example in examples})
    minutes = sum(map(len, examples)) / FRAME_RATE / 60
    training = [
        f"Trained on {data.describe_labels('train')}: {minutes:.1f} minutes of {speaker_count} "
        f"speaker{'s' * (speaker_count > 1)}, for {step} steps.",
        f"Millimetre scale: {module.model.geometry.anatomy}.",
    ]
    if module.init_from:
        entries = (describe_entry(entry) for entry in list_models() if entry.name == module.init_from)
        training.append(f"Initial weights: {next(entries, 'another model')}.")
    summary = "Not validated."
    if "val/cc" in scores:
        summary = (
            f"CC {scores['val/cc']:.3f} and RMSE {scores['val/rmse']:.3f} SD on the validation split, which "
            f"selected these weights. {PSEUDO_LABEL_NOTICE * data.has_pseudo_labels('val')}"
        )
    return render_model_card(type(module).__name__, training=training, scores=summary.strip())


class ExportBestModel(Callback):
    """Writes `data.json`, and exports `model/` whenever the validation loss reaches a new minimum."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        path = directory / MODEL_DIRECTORY / SCORES_FILE
        self.best_scores: dict[str, float] = json.loads(path.read_bytes()) if path.is_file() else {}
        self.validated_step: int | None = None
        self._candidate: Model | None = None

    @rank_zero_only
    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        data = trainer.datamodule  # type: ignore[attr-defined]
        splits = {split: list(map(format_key, items)) for split, items in data.utterances.items()}
        manifest = {"left_out": data.excluded, "masked": data.masked, "offsets": data.offsets, **splits}
        write_json(self.directory / DATA_FILE, manifest)

    def on_validation_batch_start(self, trainer: Trainer, *_: Any, **__: Any) -> None:
        # WeightAveraging swaps its weights in only while the batches run, before the score is known.
        if self._candidate is None and not trainer.sanity_checking:
            self._candidate = deepcopy(trainer.lightning_module.model)  # type: ignore[assignment]

    def on_validation_end(self, trainer: Trainer, module: LightningModule) -> None:
        candidate, self._candidate = self._candidate, None
        if candidate is None:
            return
        self.validated_step = trainer.global_step
        scores = get_validation_scores(trainer)
        if scores["val/loss"] < self.best_scores.get("val/loss", math.inf):
            public_scores = {key: value for key, value in scores.items() if "/speaker/" not in key}
            self.best_scores = public_scores | {"step": trainer.global_step}
            self._export_model(trainer, candidate)

    def on_save_checkpoint(self, trainer: Trainer, *_: Any, **__: Any) -> None:
        self.ensure_model(trainer)

    def ensure_model(self, trainer: Trainer) -> None:
        """Export the current weights if no validation has selected any."""
        if not self.best_scores:
            self._export_model(trainer, trainer.lightning_module.model)  # type: ignore[arg-type]

    @rank_zero_only
    def _export_model(self, trainer: Trainer, model: Model) -> None:
        data = trainer.datamodule  # type: ignore[attr-defined]
        card = _render_card(trainer.lightning_module, data, trainer.global_step, self.best_scores)
        with atomic_directory(self.directory / MODEL_DIRECTORY, overwrite=True) as temporary:
            write_checkpoint_files(model, temporary, card)
            write_json(temporary / SCORES_FILE, self.best_scores)


class TrajectoryWriter(BasePredictionWriter):
    """Saves each predicted trajectory as `directory/<speaker>/<utterance>.csv`."""

    def __init__(self, directory: Path) -> None:
        super().__init__("batch")
        self.directory = directory

    def write_on_batch_end(self, trainer: Trainer, module: Any, prediction: Any, *args: Any) -> None:
        utterance = args[1].utterance  # of batch_indices, batch, batch_idx, dataloader_idx
        if prediction is not None:
            prediction.save(self.directory / utterance.speaker / f"{utterance.name}.csv")
