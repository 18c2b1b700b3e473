"""Fine-tuning of an `EncoderHead`'s adapter, and its ensemble with the closed-form head."""

import copy
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn
from tqdm import trange

from artzoo.core.constants import CHANNELS, HOP_LENGTH
from artzoo.core.geometry import Geometry
from artzoo.corpora.loading import LoadedUtterance
from artzoo.models import Model
from artzoo.networks.adapter import Adapter
from artzoo.networks.encoder_head import EncoderHead
from artzoo.networks.encoders import STEP_SAMPLES
from artzoo.training.finetuning.examples import build_targets
from artzoo.training.finetuning.head import copy_model
from artzoo.training.finetuning.network import compute_centred_loss
from artzoo.training.finetuning.samples import sum_speech_seconds
from artzoo.training.module import compute_decay_factor

STEP_FRAMES = STEP_SAMPLES // HOP_LENGTH  # frames per encoder step
CROP_STEPS, BATCH_SIZE = 64, 16
UPDATES_FOR_ONE_MINUTE = 100  # scales with the square root of the duration
LR, WEIGHT_DECAY, DROPOUT = 2e-3, 0.1, 0.1
INPUT_DROPOUT, INPUT_OFFSET_SD = 0.3, 0.2  # per crop and encoder dimension
MAX_LOG_TEMPO = 0.1
ENSEMBLE_WEIGHT = 0.5  # of the fine-tuned adapter's output; the closed-form head has the remainder


@torch.no_grad()
def _encode_utterance(model: Model, item: LoadedUtterance) -> Tensor:
    """Return float16 (steps, width) on the CPU. Long audio is encoded in equal windows."""
    assert isinstance(network := model.network, EncoderHead)
    audio, frame_count = item.recording.audio, len(item.recording.track)
    waveform = torch.from_numpy(np.pad(audio, (0, -len(audio) % HOP_LENGTH))).to(model.device)
    window_count = math.ceil(len(waveform) / (model.architecture.window_seconds * model.sample_rate))
    window_steps = math.ceil(frame_count / STEP_FRAMES / window_count)
    windows = waveform.split(window_steps * STEP_SAMPLES)
    return torch.cat([network.encode_waveform(window)[:window_steps].half().cpu() for window in windows])


def _sample_crop(hidden: Tensor, target: np.ndarray, span: slice, rng: np.random.Generator) -> list[Tensor]:
    """Return hidden states and their target at a random tempo. The target is NaN past the end of `span`."""
    frames = np.exp(rng.uniform(-MAX_LOG_TEMPO, MAX_LOG_TEMPO)) * np.arange(CROP_STEPS * STEP_FRAMES)
    start = max(min(rng.uniform(span.start, span.stop) - frames[-1] / 2, span.stop - frames[-1]), span.start)
    frames += start // STEP_FRAMES * STEP_FRAMES
    steps = np.rint(frames[::STEP_FRAMES] / STEP_FRAMES).astype(int).clip(max=len(hidden) - 1)
    values = target.take(np.rint(frames).astype(int), axis=0, mode="clip")
    values[frames >= span.stop] = np.nan
    return [hidden[steps], torch.from_numpy(values)]


def fit_adapter(
    initial: Model, head_fit: Model, items: Sequence[LoadedUtterance], geometry: Geometry, seed: int = 0
) -> tuple[Adapter, nn.Linear]:
    """Return a fine-tuned copy of the adapter of `initial`, and a head on its `compute_context`.

    `head_fit`, the result of `refit_head`, supplies the lag and the estimate of sensor drift.
    """
    assert isinstance(network := head_fit.network, EncoderHead) and network.adapter
    hidden, targets = [_encode_utterance(initial, x) for x in items], build_targets(head_fit, items, geometry)
    lengths, rng = np.array([len(item.speech_values) for item in items]), np.random.default_rng(seed)
    update_count = math.ceil(UPDATES_FOR_ONE_MINUTE * (sum_speech_seconds(items) / 60) ** 0.5)
    adapter, head, device = (
        copy.deepcopy(network.adapter),
        copy.deepcopy(initial.network.head),
        initial.device,
    )
    head.weight = nn.Parameter(head.weight.detach()[:, adapter.projection.in_features :].clone())
    adapter.train().dropout.p = DROPOUT
    parameters = [*adapter.parameters(), *head.parameters()]
    optimiser = torch.optim.AdamW(parameters, weight_decay=WEIGHT_DECAY, fused=True)
    with torch.random.fork_rng([device] if device.type == "cuda" else []), torch.enable_grad():
        torch.manual_seed(seed)
        for update in trange(update_count, desc="Fitting", unit="step", disable=None, leave=False):
            optimiser.param_groups[0]["lr"] = LR * compute_decay_factor((update + 0.5) / update_count)
            indices = rng.choice(len(items), BATCH_SIZE, p=lengths / lengths.sum())
            crops = [_sample_crop(hidden[i], targets[i], items[i].span, rng) for i in indices]
            x, target = (torch.stack(rows).to(device, torch.float32) for rows in zip(*crops, strict=True))
            scale = nn.functional.dropout(torch.ones_like(x[:, :1]), INPUT_DROPOUT) / adapter.scale
            x.mul_(scale).add_(INPUT_OFFSET_SD * torch.randn_like(scale) - adapter.mean * scale)
            steps = head(adapter.compute_context(x)).transpose(0, 1).flatten(1)
            frames = network.upsample_steps(steps, target.shape[1]).unflatten(1, (-1, len(CHANNELS)))
            optimiser.zero_grad()
            compute_centred_loss(frames.transpose(0, 1), target).backward()
            nn.utils.clip_grad_norm_(parameters, 1.0)
            optimiser.step()
    return adapter.eval(), head


def _join_layers(first: nn.Module, second: nn.Module, has_separate_inputs: bool) -> dict[str, Tensor]:
    """Return the state of one layer whose output concatenates the outputs of both."""
    one, other = first.state_dict(), second.state_dict()
    weights = [one["weight"], other["weight"]]
    if has_separate_inputs:
        weights = [torch.cat([weights[0], 0 * weights[0]], 1), torch.cat([0 * weights[1], weights[1]], 1)]
    return {"weight": torch.cat(weights), "bias": torch.cat([one["bias"], other["bias"]])}


@torch.no_grad()
def build_ensemble(head_fit: Model, adapter: Adapter, head: nn.Linear) -> Model:
    """Return a model that averages `head_fit` and the result of `fit_adapter`, in one adapter of twice the width."""
    model = copy_model(head_fit)
    assert isinstance(network := model.network, EncoderHead) and (first := network.adapter)
    width = 2 * first.projection.out_features
    with torch.random.fork_rng([]):
        joined = Adapter(first.projection.in_features, width).to(model.device)
    joined.mean, joined.scale, joined.speech = first.mean, first.scale, first.speech
    joined.projection.load_state_dict(_join_layers(first.projection, adapter.projection, False))
    for layer, *parts in zip(joined.convolutions, first.convolutions, adapter.convolutions, strict=True):
        layer.load_state_dict(_join_layers(parts[0], parts[1], True))
    joined.speech.weight = nn.Parameter(nn.functional.pad(first.speech.weight, (0, width // 2)))
    weights = [(1 - ENSEMBLE_WEIGHT) * network.head.weight, ENSEMBLE_WEIGHT * head.weight]
    network.adapter, network.head.weight = joined.eval(), nn.Parameter(torch.cat(weights, 1))
    network.head.bias.lerp_(head.bias, ENSEMBLE_WEIGHT)
    for linear in (joined.speech, network.head):
        linear.in_features = linear.weight.shape[1]
    settings = model.architecture.network | {"adapter_width": width}
    model.architecture = replace(model.architecture, network=settings)
    return model
