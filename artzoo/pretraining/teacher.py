"""Fits the teacher, `w2v-aai`: an adapter on a frozen encoder, with one output head for each measured speaker.

Separate heads let the adapter learn articulation without having to identify the voice. The saved head is
their average, interpolated with a head for the phonetic prior and with a ridge regression on the encoder.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from joblib import Parallel, delayed
from torch import Tensor, nn
from tqdm import trange

from artzoo.audio.augmentation import Acoustics
from artzoo.core.constants import CHANNELS, HOP_LENGTH
from artzoo.core.ridge import solve_ridge
from artzoo.networks.encoder_head import EncoderHead
from artzoo.networks.encoders import STEP_SAMPLES
from artzoo.pretraining.teacher_data import (
    PRIOR_HEAD,
    TeacherExample,
    augment_example,
    concatenate_examples,
    generate_non_speech_example,
)

CROP_STEPS = 128
MAX_JOINED_UTTERANCES = 3
NON_SPEECH_EXAMPLES = 300
RIDGE_BATCH_STEPS = 20_000


@dataclass(frozen=True)
class TeacherConfig:
    steps: int = 1500
    batch_size: int = 20
    lr: float = 2e-3
    weight_decay: float = 0.3
    dropout: float = 0.2
    input_dropout: float = 0.5  # of whole encoder dimensions, for a crop
    input_offset: float = (
        0.5  # SD of a random offset for each crop and dimension, which simulates a new voice
    )
    ridge_penalty: float = 1.5
    ridge_weight: float = 0.35
    prior_weight: float = 0.15


@dataclass(frozen=True)
class EncodedData:
    """All examples end to end, one row for each encoder step."""

    hidden: Tensor  # float16
    target: Tensor
    head: Tensor


def expand_examples(
    speakers: Sequence[Sequence[TeacherExample]],
    prior_examples: Iterable[TeacherExample],
    copies: int,
    rng: np.random.Generator,
    acoustics: Acoustics | None,
) -> Iterator[TeacherExample]:
    """Yield each speaker's examples, `copies` augmented copies of them, the prior's examples and non-speech."""
    groups = [[example] for example in prior_examples]
    for examples in speakers:
        yield from examples
        for _ in range(copies):
            ends = np.cumsum(rng.integers(1, MAX_JOINED_UTTERANCES, len(examples), endpoint=True))
            indices = np.split(rng.permutation(len(examples)), ends[ends < len(examples)])
            groups += [[examples[index] for index in group] for group in indices]
    yield from Parallel(-1, prefer="threads", return_as="generator")(
        delayed(augment_example)(concatenate_examples(group), group_rng, acoustics)
        for group, group_rng in zip(groups, rng.spawn(len(groups)), strict=True)
    )
    yield from (generate_non_speech_example(rng, acoustics) for _ in range(NON_SPEECH_EXAMPLES))


@torch.no_grad()
def encode_examples(network: EncoderHead, examples: Iterable[TeacherExample]) -> EncodedData:
    device, rows = network.head.weight.device, []
    for example in examples:
        hidden = network.encode_waveform(torch.as_tensor(example.audio, dtype=torch.float32, device=device))
        target = torch.from_numpy(example.target[:: STEP_SAMPLES // HOP_LENGTH][: len(hidden)]).to(device)
        rows.append(
            (hidden[: len(target)].half(), target, torch.full_like(target[:, 0], example.head).long())
        )
    return EncodedData(*map(torch.cat, zip(*rows, strict=True)))


def _train_heads(network: EncoderHead, data: EncodedData, config: TeacherConfig) -> Tensor:
    """Train the adapter, and return the weights of its heads, (heads, 12, adapter_width)."""
    assert (adapter := network.adapter) is not None
    device, head_count = data.hidden.device, int(data.head.max()) + 1
    # No bias, so that the output is 0, the mean posture, where the adapter detects no speech.
    heads = nn.Linear(adapter.speech.in_features, head_count * len(CHANNELS), bias=False, device=device)
    optimiser = torch.optim.AdamW([*adapter.parameters(), heads.weight], weight_decay=config.weight_decay)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, config.lr, config.steps, pct_start=0.1)
    adapter.train().dropout.p = config.dropout
    for _ in trange(config.steps, desc="Training", disable=None):
        starts = torch.randint(len(data.hidden) - CROP_STEPS, (config.batch_size, 1), device=device)
        rows = starts + torch.arange(CROP_STEPS, device=device)
        x, target, head = adapter.standardise_hidden(data.hidden[rows]), data.target[rows], data.head[rows]
        mask = nn.functional.dropout(torch.ones_like(x[:, :1]), config.input_dropout)
        context = adapter.compute_context(x * mask + config.input_offset * torch.randn_like(mask))
        outputs = heads(context).unflatten(-1, (head_count, -1))
        predicted = outputs.take_along_dim(head[..., None, None], 2)[:, :, 0]
        # Half of each speaker's output is the mean over speakers, which ties the heads together.
        tied = (predicted + outputs[:, :, PRIOR_HEAD + 1 :].mean(2)) / 2
        predicted = torch.where((head == PRIOR_HEAD)[..., None], predicted, tied)
        values, speech = target[..., :-1], target[..., -1:]
        loss = ((predicted - values.nan_to_num()) * values.isfinite()).square().mean()
        loss = loss + nn.functional.binary_cross_entropy_with_logits(adapter.speech(context), speech) / 4
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
    adapter.eval()
    return heads.weight.detach().unflatten(0, (head_count, -1))


def _fit_ridge(network: EncoderHead, data: EncodedData, rows: Tensor, penalty: float) -> Tensor:
    """Return (12, inputs) weights from the standardised hidden states to the target."""
    assert network.adapter is not None
    gram = cross = torch.zeros((), device=rows.device)
    for batch in rows.split(RIDGE_BATCH_STEPS):
        x = network.adapter.standardise_hidden(data.hidden[batch])
        gram, cross = gram + x.T @ x, cross + x.T @ data.target[batch, :-1].nan_to_num()
    weights = solve_ridge(gram.double().cpu().numpy(), cross.double().cpu().numpy(), penalty * len(rows))
    return torch.from_numpy(weights.T).to(cross)


def fit_teacher(network: EncoderHead, data: EncodedData, config: TeacherConfig) -> None:
    """Set the weights of the adapter and head of `network`, so that each channel has an SD of 1 in speech."""
    assert (adapter := network.adapter) is not None
    is_speech = data.target[:, -1] == 1
    stride = len(data.hidden) // RIDGE_BATCH_STEPS + 1
    adapter.scale, adapter.mean = torch.std_mean(data.hidden[::stride][is_speech[::stride]].float(), 0)
    heads = _train_heads(network, data, config)
    ridge = _fit_ridge(
        network, data, (is_speech & (data.head != PRIOR_HEAD)).nonzero()[:, 0], config.ridge_penalty
    )
    speaker_weight = 1 - config.ridge_weight - config.prior_weight
    context = speaker_weight * heads[PRIOR_HEAD + 1 :].mean(0) + config.prior_weight * heads[PRIOR_HEAD]
    weight = torch.cat([config.ridge_weight * ridge, context], 1)
    with torch.no_grad():
        crop_count = len(data.hidden) // CROP_STEPS
        rows = torch.arange(crop_count * CROP_STEPS, device=weight.device).view(crop_count, -1)[::stride]
        sd = (adapter(data.hidden[rows])[is_speech[rows]] @ weight.T).std(0)
        network.head.weight.copy_(weight / sd[:, None])
        network.head.bias.zero_()
