"""The base LightningModule, which has the only training step."""

import logging
import os
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np
import torch
from lightning import LightningModule
from lightning.pytorch.callbacks import Timer
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor

from artzoo.core.constants import CHANNELS, SAMPLE_RATE
from artzoo.core.errors import InputError
from artzoo.core.exit_status import log_failure
from artzoo.core.geometry import Geometry
from artzoo.corpora import Utterance
from artzoo.corpora.overlap import compute_training_hashes
from artzoo.metrics import score_utterance
from artzoo.models import Architecture, Model, build_model
from artzoo.networks import Network, check_trusted
from artzoo.training.batches import Batch, UtteranceBatch, build_batch
from artzoo.training.datamodule import ArticulatoryData
from artzoo.training.metrics import ScoreRows, aggregate_scores, gather_rows
from artzoo.training.muon import Muon
from artzoo.training.settings import list_settings, override_architecture
from artzoo.trajectory.base import Trajectory
from artzoo.zoo.loading import load_torch_model

MODEL_DIRECTORY = "model"  # of a run
WARMUP_FRACTION, DECAY_FRACTION = 0.02, 0.7  # of a run under the `decay` schedule
logger = logging.getLogger(__name__)


class _RestoreOptions(NamedTuple):
    trust_code: bool  # the caller's, since a value stored in a checkpoint is untrusted
    model_directory: str | None  # supplies the architecture if the checkpoint predates `hparams`


_restore_options: ContextVar[_RestoreOptions | None] = ContextVar("restore_options", default=None)


class Prediction(Trajectory):
    """A `Trajectory` that `Trainer.predict` can return: Lightning rejects frozen dataclasses without `to`."""

    def to(self, *_: Any, **__: Any) -> Self:
        return self


def compute_decay_factor(progress: float) -> float:
    """Return the learning rate factor of the `decay` schedule, for `progress` from 0 to 1."""
    return max(min(progress / WARMUP_FRACTION, 1, (1 - progress) / DECAY_FRACTION), 0)


def compute_masked_mse(error: Tensor, valid_mask: Tensor) -> Tensor:
    return (error * valid_mask).square().sum() / valid_mask.sum().clamp_min(1)


class ArticulatoryModule(LightningModule):
    """Trains one model. A subclass sets `published`, its default architecture.

    Args:
        network: Overrides of the default network settings. A different `kind` discards the defaults.
            Python may pass a `Network` instance instead.
        features: Overrides of the default feature settings, likewise.
        init_from: Zoo name or checkpoint directory that supplies the architecture and initial weights.
        lr: Learning rate.
        weight_decay: Weight decay, as the optimiser defines it.
        optimiser: `adam` as in the authors' code, or `muon`.
        schedule: `plateau` as in the authors' code, or warm-up and linear `decay` to the end of the run.
        velocity_weight: Weight of the loss on frame-to-frame differences, which smooths trajectories.
        window_seconds: Window length in which a whole-utterance model processes longer recordings.
        zero_phase_hz: Cutoff of a zero-phase output filter (7 in the authors' code). It disables streaming.
        trust_code: Allow `init_from` to import the class of its network.
        architecture: Replaces `published`. Not available in recipes.
    """

    published: ClassVar[Architecture]

    def __init__(
        self,
        network: dict[str, Any] | Network | None = None,
        features: dict[str, Any] | None = None,
        init_from: str | None = None,
        lr: float = 1e-4,
        weight_decay: float = 1e-6,
        optimiser: Literal["adam", "muon"] = "adam",
        schedule: Literal["plateau", "decay"] = "plateau",
        velocity_weight: float = 0.0,
        window_seconds: int | None = None,
        zero_phase_hz: float | None = None,
        trust_code: bool = False,
        architecture: Architecture | dict[str, Any] | None = None,
    ) -> None:
        super().__init__()
        self.lr, self.weight_decay, self.optimiser, self.schedule = lr, weight_decay, optimiser, schedule
        self.velocity_weight, self.init_from = velocity_weight, init_from and str(init_from)
        default = Architecture(**architecture) if isinstance(architecture, dict) else architecture
        if not (default or hasattr(self, "published")):
            raise InputError("ArticulatoryModule requires `architecture`. Use a subclass, such as MFCC.")
        default = default or self.published
        instance, settings = (network, None) if isinstance(network, Network) else (None, network)
        if restore := _restore_options.get():
            init_from, trust_code = None if settings else restore.model_directory, restore.trust_code
            for stored in (settings or {}, default.network if architecture else {}):
                check_trusted(stored.get("kind", ""), trust_code)
        pretrained = load_torch_model(init_from, trust_code=trust_code) if init_from else None
        base = pretrained.architecture if pretrained else default
        if (base.phones, bool(base.features)) != (default.phones, bool(default.features)):
            raise InputError(f"init_from {init_from} takes different inputs from {type(self).__name__}.")
        resolved = override_architecture(base, settings, features, window_seconds, zero_phase_hz)
        self.model: Model = build_model(resolved, instance)
        if pretrained:
            self._copy_model(pretrained)
        names = ("init_from", "lr", "weight_decay", "optimiser", "schedule", "velocity_weight")
        hparams = list_settings(self.model.architecture) | {name: getattr(self, name) for name in names}
        self.save_hyperparameters(hparams | ({"architecture": asdict(default)} if architecture else {}))
        self.score_rows: ScoreRows = {}  # of the latest validation or test, from all processes
        self._pending_rows: dict[int, tuple[str, dict[str, Any]]] = {}

    def _copy_model(self, pretrained: Model) -> None:
        try:
            self.model.network.load_state_dict(pretrained.network.state_dict())
        except RuntimeError as error:
            raise InputError(f"The weights of init_from {self.init_from} do not match `network`.") from error
        self.model.geometry, self.model.training_hashes = pretrained.geometry, pretrained.training_hashes

    @classmethod
    def load_from_checkpoint(
        cls, checkpoint_path: Any, *args: Any, trust_code: bool = False, **kwargs: Any
    ) -> Self:
        """Restore a module without reading its `init_from`. A network with an import path needs `trust_code`."""
        is_path = isinstance(checkpoint_path, str | os.PathLike)
        sibling = Path(checkpoint_path).with_name(MODEL_DIRECTORY) if is_path else None
        token = _restore_options.set(
            _RestoreOptions(trust_code, str(sibling) if sibling and sibling.is_dir() else None)
        )
        try:
            kwargs.setdefault("weights_only", True)
            return super().load_from_checkpoint(checkpoint_path, *args, **kwargs)
        finally:
            _restore_options.reset(token)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["geometry"] = asdict(self.model.geometry)
        checkpoint["training_hashes"] = sorted(self.model.training_hashes)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        if "geometry" in checkpoint:
            self.model.geometry = Geometry(**checkpoint["geometry"])
            self.model.training_hashes = frozenset(checkpoint["training_hashes"])

    def on_train_start(self) -> None:
        model, data = self.model, self.trainer.datamodule  # type: ignore[attr-defined]
        untrained = model.geometry.untrained if self.global_step else CHANNELS
        if isinstance(data, ArticulatoryData):
            model.geometry = data.geometry
            if not (self.global_step and model.training_hashes):
                model.training_hashes |= compute_training_hashes(
                    data.utterances["train"], data.sentence_pattern
                )
        model.geometry = replace(model.geometry, untrained=untrained)

    def _mark_trained_channels(self, target: Tensor) -> None:
        if untrained := self.model.geometry.untrained:
            has_target = dict(zip(CHANNELS, target.isfinite().flatten(0, 1).any(0).tolist(), strict=True))
            untrained = tuple(channel for channel in untrained if not has_target[channel])
            self.model.geometry = replace(self.model.geometry, untrained=untrained)

    def resolve_batch(self, batch: Any) -> Batch:
        """Convert the tensors of a plain DataLoader to a `Batch`, and a waveform to features."""
        if not isinstance(batch, Batch):
            if not (isinstance(batch, list | tuple) and len(batch) in (2, 3) and torch.is_tensor(batch[1])):
                raise InputError("A batch must be (waveform, target) or (waveform, target, phones) tensors.")
            batch = build_batch(*batch)
        if self.model.architecture.phones and batch.phones is None:
            raise InputError(f"{type(self).__name__} requires phones for every utterance of a batch.")
        if batch.raw_features is not None or not (features := self.model.features):
            return batch
        if batch.waveform is None:
            raise InputError(f"{type(self).__name__} requires a waveform, and the batch has none.")
        raw_features = features.extract_raw(batch.waveform.float(), batch.target.shape[1])
        return replace(batch, raw_features=raw_features)

    def forward(self, batch: Batch, training: bool = False) -> Tensor:
        batch = self.resolve_batch(batch)
        features, frame_count = batch.raw_features, batch.target.shape[1]
        return self.model.forward_features(features, batch.phones, frame_count, batch.lengths, training)

    def compute_loss(self, batch: Batch) -> Tensor:
        valid_mask = batch.target.isfinite()
        error = self(batch, training=True).float() - batch.target.nan_to_num()
        velocity_loss = compute_masked_mse(error.diff(dim=1), valid_mask[:, 1:] & valid_mask[:, :-1])
        return compute_masked_mse(error, valid_mask) + self.velocity_weight * velocity_loss

    def predict_values(self, batch: Batch) -> Iterator[np.ndarray]:
        """Yield the (frames, 12) output of each utterance, without padding."""
        for values, length in zip(self(batch), batch.lengths.tolist(), strict=True):
            yield values[:length].float().cpu().numpy()

    def predict_aligned(self, batch: Batch) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the (predicted, target) speech frames of each utterance, both shaped (frames, 12)."""
        for values, target, span in zip(self.predict_values(batch), batch.target, batch.spans, strict=True):
            speech = target[slice(*span)].float().cpu().numpy()
            yield (
                self.model.geometry.mask_untrained(self.model.align_to_target(values, speech, slice(*span))),
                speech,
            )

    def training_step(self, batch: Any, batch_idx: int) -> Tensor:
        batch = self.resolve_batch(batch)
        self._mark_trained_channels(batch.target)
        loss = self.compute_loss(batch)
        self.log("train/loss", loss, prog_bar=True, batch_size=len(batch.lengths))
        self.log("train/lr", self.trainer.optimizers[0].param_groups[0]["lr"], batch_size=1)
        return loss

    def validation_step(self, batch: Any, batch_idx: int) -> None:
        batch = self.resolve_batch(batch)
        for row, pair in enumerate(self.predict_aligned(batch)):
            arrival_index = len(self._pending_rows) * self.trainer.world_size + self.global_rank
            index = batch.indices[row] if batch.indices else arrival_index
            self._pending_rows[index] = batch.speakers[row], score_utterance(*pair)

    def test_step(self, batch: Any, batch_idx: int) -> None:
        self.validation_step(batch, batch_idx)

    def predict_step(self, batch: Any, batch_idx: int, dataloader_idx: int = 0) -> Any:
        """Return a `Trajectory` for an utterance, a path or 16 kHz samples, and a list for a batch of them."""
        if isinstance(batch, UtteranceBatch):
            return self._predict_utterance(batch.utterance)
        if isinstance(batch, str | os.PathLike):
            return Prediction(**vars(self.model.predict(batch)))
        if torch.is_tensor(batch) and batch.ndim == 1:
            return Prediction(**vars(self.model.predict(batch, SAMPLE_RATE)))
        if (
            not isinstance(batch, Batch)
            and len(batch) == 1
            and torch.is_tensor(batch[0])
            and batch[0].ndim == 2
        ):
            batch = batch[0]  # from a TensorDataset of waveforms
        if isinstance(batch, Batch) or (torch.is_tensor(batch[-1]) and batch[-1].ndim > 1):
            trajectories = map(self.model.build_trajectory, self.predict_values(self.resolve_batch(batch)))
            return [Prediction(**vars(trajectory)) for trajectory in trajectories]
        return [self.predict_step(item, batch_idx) for item in batch]

    def _predict_utterance(self, utterance: Utterance) -> Prediction | None:
        try:
            recording, text = utterance.load(), utterance.text
        except (InputError, OSError) as error:
            log_failure(error)
            return None
        try:
            trajectory = self.model.predict(recording.audio, SAMPLE_RATE, text=text, phones=recording.phones)
            return Prediction(**vars(trajectory))
        except InputError as error:
            logger.warning("Skipped %s/%s: %s", utterance.speaker, utterance.name, error)
            return None

    def on_validation_epoch_end(self) -> None:
        self._log_scores("val")

    def on_test_epoch_end(self) -> None:
        self._log_scores("test")

    def _log_scores(self, split: str) -> None:
        self.score_rows, self._pending_rows = gather_rows(self._pending_rows), {}
        for key, value in aggregate_scores(split, self.score_rows).items():
            self.log(key, value, prog_bar=key == f"{split}/loss", batch_size=1)

    def _compute_lr_factor(self, step: int) -> float:
        """Progress is measured in steps or, with one process, in time if `max_time` comes first."""
        progress = (step + 0.5) / self.trainer.estimated_stepping_batches
        timers = [callback for callback in self.trainer.callbacks if isinstance(callback, Timer)]  # type: ignore[attr-defined]
        if timers and self.trainer.world_size == 1 and (remaining := timers[0].time_remaining()):
            progress = max(progress, timers[0].time_elapsed() / (timers[0].time_elapsed() + remaining))
        return compute_decay_factor(progress)

    def configure_optimizers(self) -> OptimizerLRScheduler:
        optimiser: torch.optim.Optimizer
        trainable = {name: p for name, p in self.model.named_parameters() if p.requires_grad}
        if self.optimiser == "muon":
            dtype = torch.bfloat16 if self.trainer.precision.startswith("bf16") else torch.float32
            optimiser = Muon(trainable, self.lr, self.weight_decay, dtype)
        else:
            optimiser = torch.optim.Adam(trainable.values(), self.lr, weight_decay=self.weight_decay)
        if self.schedule == "decay":
            decay = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda step: self._compute_lr_factor(step))
            return {"optimizer": optimiser, "lr_scheduler": {"scheduler": decay, "interval": "step"}}
        plateau = torch.optim.lr_scheduler.ReduceLROnPlateau(optimiser, factor=0.6, patience=3)
        config: Any = {"scheduler": plateau, "monitor": "val/loss", "strict": False}
        return {"optimizer": optimiser, "lr_scheduler": config}
