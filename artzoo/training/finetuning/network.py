"""Fine-tuning of the whole network, with the training step that recipes use."""

import copy
import math
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace

import numpy as np
import torch
from lightning import Trainer
from lightning.pytorch.plugins.environments import LightningEnvironment
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset
from tqdm import tqdm

from artzoo.core.constants import FRAME_RATE
from artzoo.core.errors import InputError
from artzoo.core.geometry import Geometry
from artzoo.corpora.loading import LoadedUtterance
from artzoo.models import Model
from artzoo.networks.compact import AttentionBlock, ConvolutionBlock
from artzoo.networks.features import Spectrum
from artzoo.training.batches import Batch, RandomCropBatches, collate_examples, split_phrases
from artzoo.training.console import suppress_lightning_logs
from artzoo.training.examples import Example
from artzoo.training.finetuning.examples import add_spliced_examples, build_examples
from artzoo.training.finetuning.head import copy_model
from artzoo.training.finetuning.samples import CENTRING_FRACTION
from artzoo.training.module import ArticulatoryModule, compute_masked_mse
from artzoo.training.phn import PHN

CROP_FRAMES = 240  # includes the network's delay; extended to at least two chunks
MAX_PHRASE_SECONDS = 6  # for autoregressive models
MAX_LOG_WARP = 0.05  # less than in pretraining, since there is one vocal tract
REFIT_STEP_FRACTION, REFIT_LR_FRACTION = 0.3, 0.6
VELOCITY_WEIGHT, MIN_VARIANCE = 5.0, 0.1


@dataclass(frozen=True)
class Schedule:
    steps: int
    batch_size: int
    lr: float
    initial_weight: float = 0.0  # interpolation weight of the initial model in the result; limits overfitting
    dropout: float = 0.0  # on the residual branches of a compact transformer

    @classmethod
    def from_duration(cls, model: Model, seconds: float) -> "Schedule":
        """More speech gets more steps, and a lower `initial_weight` and `dropout`."""
        minutes = seconds / 60
        steps = math.ceil(130 * minutes**0.5 * max(minutes / 15, 1) ** 0.5)
        batch_size, regularisation = 6 if minutes < 10 else 8, 0.15 / max(minutes, 1) ** 0.5
        if model.is_autoregressive:  # slow steps, and attention that is unstable at a high lr
            return cls(math.ceil(steps / 2), batch_size, 1e-3, regularisation)
        return cls(steps, batch_size, 2e-3, regularisation, regularisation)

    def shorten_for_refit(self) -> "Schedule":
        """Return the schedule that continues a finished fit on additional utterances."""
        return replace(
            self, steps=math.ceil(self.steps * REFIT_STEP_FRACTION), lr=self.lr * REFIT_LR_FRACTION
        )


def compute_centred_loss(predicted: Tensor, target: Tensor) -> Tensor:
    """Return a position and velocity MSE of (batch, frames, channels) that approximates 1 - CC.

    It discounts each row's mean error, and weights each row and channel by the inverse SD of `target`.
    """
    valid_mask = target.isfinite()
    error = (predicted.float() - target.nan_to_num()) * valid_mask
    error = error - CENTRING_FRACTION * error.sum(1, True) / valid_mask.sum(1, True).clamp_min(1)
    variance = (target - target.nanmean(1, True)).square().nanmean(1, True)
    weight = (variance.nan_to_num(1) + MIN_VARIANCE).rsqrt()
    error = error * (weight / weight.mean()).sqrt()
    velocity_loss = compute_masked_mse(error.diff(dim=1), valid_mask[:, 1:] & valid_mask[:, :-1])
    return compute_masked_mse(error, valid_mask) + VELOCITY_WEIGHT * velocity_loss


class _CentredLossModule(ArticulatoryModule):
    def compute_loss(self, batch: Batch) -> Tensor:
        return compute_centred_loss(self(batch, training=True), batch.target)


class _StepBatches(Dataset[Batch]):
    """One batch per step: augmented crops or, for an autoregressive model, whole phrases."""

    def __init__(self, model: Model, examples: Sequence[Example], schedule: Schedule, seed: int) -> None:
        self.schedule, self.seed, self.crops = schedule, seed, None
        if model.is_autoregressive:
            max_frames = MAX_PHRASE_SECONDS * FRAME_RATE
            self.phrases = [phrase for example in examples for phrase in split_phrases(example, max_frames)]
            if not self.phrases:
                raise InputError(
                    f"{model.name} requires phrases of at most {MAX_PHRASE_SECONDS} s; found none."
                )
            return
        features, chunk = model.features, model.network.chunk or 1
        frame_count = max(CROP_FRAMES // chunk, 2) * chunk - model.network.delay
        silence = features.silence if features else 0.0
        augment = not features or isinstance(features, Spectrum)
        if augment:
            examples = add_spliced_examples(examples, np.random.default_rng(seed))
        self.crops = RandomCropBatches(
            examples, schedule.batch_size, frame_count, silence, augment, [seed], max_log_warp=MAX_LOG_WARP
        )

    def __len__(self) -> int:
        return self.schedule.steps

    def __getitem__(self, step: int) -> Batch:
        if self.crops:
            return self.crops[step]
        permutation = np.random.default_rng([self.seed, step]).permutation(len(self.phrases))
        indices = permutation[: self.schedule.batch_size].tolist()
        return collate_examples([self.phrases[index] for index in indices], indices, 0.0)


def _build_module(model: Model, schedule: Schedule) -> ArticulatoryModule:
    module = (PHN if model.is_autoregressive else _CentredLossModule)(
        network=copy.deepcopy(model.network).train(),
        architecture=model.architecture,
        lr=schedule.lr,
        weight_decay=0.0,
        optimiser="muon",
        schedule="decay",
    )
    if model.architecture.network.get("train_chunks"):
        # The fine-tuned model has one chunk size.
        module.model.network.train_chunks = None  # type: ignore[assignment]
    for layer in module.modules():
        if isinstance(layer, nn.BatchNorm1d):
            layer.eval()  # too few utterances to estimate batch statistics
        elif isinstance(layer, ConvolutionBlock | AttentionBlock):
            branch = layer.contract if isinstance(layer, ConvolutionBlock) else layer.attention
            branch.register_forward_hook(lambda _, __, y: nn.functional.dropout(y, schedule.dropout))
    return module


def fit_network(
    model: Model, items: Sequence[LoadedUtterance], geometry: Geometry, schedule: Schedule, seed: int = 0
) -> Model:
    """Return a copy of `model` with all weights fine-tuned. Deterministic for a given `seed`."""
    batches = _StepBatches(model, build_examples(model, items, geometry), schedule, seed)
    device, fitted = model.device, copy_model(model)
    rng_devices = [device] if device.type == "cuda" else []
    with suppress_lightning_logs(), torch.random.fork_rng(rng_devices), ExitStack() as stack:
        stack.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
        torch.set_float32_matmul_precision("medium")  # bfloat16 where the hardware supports it
        torch.manual_seed(seed)
        trainer = Trainer(
            accelerator=device.type,
            devices=[device.index or 0] if device.type == "cuda" else 1,
            plugins=[LightningEnvironment()],  # one process, even inside a cluster job
            max_epochs=1,
            limit_val_batches=0,
            gradient_clip_val=1.0,
            logger=False,
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
        )
        module = _build_module(model, schedule)
        loader = DataLoader(batches, batch_size=None)
        try:
            trainer.fit(module, tqdm(loader, "Fitting", unit="step", disable=None, leave=False))
        except SystemExit:  # Lightning converts KeyboardInterrupt to SystemExit
            raise KeyboardInterrupt from None
    fitted.network.load_state_dict(module.model.network.state_dict())
    with torch.no_grad():
        for parameter, initial in zip(fitted.network.parameters(), model.network.parameters(), strict=True):
            parameter.lerp_(initial, schedule.initial_weight)
    return fitted
