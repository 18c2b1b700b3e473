"""Tacotron 2 (Shen et al. 2018) from untimed phones to trajectories, as in Singh, Illa and Ghosh (2020)."""

from itertools import pairwise
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from artzoo.core.constants import CHANNELS
from artzoo.core.errors import InputError
from artzoo.networks.base import Network, make_length_mask
from artzoo.networks.lstm import run_bidirectional

KERNEL_SIZE = 5
GUIDED_ATTENTION_SD = 0.2

# Generation limits.
MAX_FRAMES_PER_PHONE = 25
EXTRA_FRAMES = 100
MAX_HOLD_FRAMES = 32
WINDOW_BACK, WINDOW_AHEAD = 1, 3  # phones

LSTMState = tuple[Tensor, Tensor] | None


class DecoderOutput(NamedTuple):
    before_postnet: Tensor  # (batch, frames, 12)
    after_postnet: Tensor
    stop_logits: Tensor  # (batch, steps)
    attention: Tensor  # (batch, steps, phones)


class GenerationOutput(NamedTuple):
    values: Tensor  # (frames, 12)
    attention: Tensor  # (steps, phones)
    stopped: bool  # False if truncated at the step limit


class ConvolutionStack(nn.Module):
    """Batch-normalised convolutions that exclude padding from inputs and statistics. The last is linear."""

    def __init__(self, widths: list[int], activation: nn.Module, dropout: float) -> None:
        super().__init__()
        self.convolutions = nn.ModuleList(
            nn.Conv1d(*sizes, KERNEL_SIZE, padding="same", bias=False) for sizes in pairwise(widths)
        )
        self.norms = nn.ModuleList(nn.BatchNorm1d(width) for width in widths[1:])
        self.activation = nn.Sequential(activation, nn.Dropout(dropout))

    def forward(self, x: Tensor, valid_mask: Tensor) -> Tensor:
        indices = valid_mask.flatten().nonzero()[:, 0]

        def pad_rows(rows: Tensor) -> Tensor:
            zeros = rows.new_zeros(valid_mask.numel(), rows.shape[1])
            return zeros.index_copy(0, indices, rows).unflatten(0, x.shape[:2])

        rows = x.flatten(0, 1).index_select(0, indices)
        for layer, (convolution, norm) in enumerate(zip(self.convolutions, self.norms, strict=True)):
            convolved = convolution(pad_rows(self.activation(rows) if layer else rows).mT).mT
            rows = norm(convolved.flatten(0, 1).index_select(0, indices))
        return pad_rows(rows)


class PhoneEncoder(nn.Module):
    def __init__(self, inputs: int, width: int, layers: int, dropout: float) -> None:
        super().__init__()
        self.embedding = nn.Embedding(inputs, width)
        self.convolutions = ConvolutionStack([width] * (layers + 1), nn.ReLU(), dropout)
        self.onward = nn.LSTM(width, width // 2, batch_first=True)
        self.backward = nn.LSTM(width, width - width // 2, batch_first=True)

    def forward(self, phone_ids: Tensor, valid_mask: Tensor) -> Tensor:
        embeddings = self.embedding(phone_ids * valid_mask)
        x = self.convolutions.activation(self.convolutions(embeddings, valid_mask))
        return run_bidirectional(self.onward, self.backward, x, valid_mask.sum(1))


class AttentionMemory(NamedTuple):
    values: Tensor  # (batch, phones, encoder width)
    keys: Tensor  # (batch, phones, attention width)
    location: Tensor  # the product of the location filters and their projection


class AttentionState(NamedTuple):
    hidden: Tensor
    cell: Tensor
    context: Tensor
    weights: Tensor
    cumulative_weights: Tensor


class AttentionLSTM(nn.Module):
    """The first decoder layer, with location-sensitive attention: the only stepwise part of training."""

    def __init__(self, inputs: int, hidden: int, values: int, width: int, filters: int, kernel: int) -> None:
        super().__init__()
        self.kernel = kernel
        self.lstm = nn.LSTMCell(inputs + values, hidden)
        self.query = nn.Linear(hidden, width, bias=False)
        self.key = nn.Linear(values, width)
        self.filters = nn.Linear(2 * kernel, filters, bias=False)
        self.location = nn.Linear(filters, width, bias=False)
        self.score = nn.Parameter(torch.randn(width) * 2 / width**0.5)
        # Attention weights are small: with the default initialisation, the keys dominate early training.
        nn.init.normal_(self.filters.weight)

    def initialise_state(self, values: Tensor) -> tuple[AttentionMemory, AttentionState]:
        memory = AttentionMemory(values, self.key(values), (self.location.weight @ self.filters.weight).T)
        hidden = values.new_zeros(len(values), self.lstm.hidden_size)
        weights = torch.zeros_like(values[..., 0])
        weights[:, 0] = 1
        return memory, AttentionState(hidden, hidden, torch.zeros_like(values[:, 0]), weights, weights * 0)

    def forward(
        self, x: Tensor, memory: AttentionMemory, state: AttentionState, bias: Tensor
    ) -> AttentionState:
        hidden, cell = self.lstm(torch.cat([x, state.context], dim=1), (state.hidden, state.cell))
        # tanh bounds the cumulative weights, which grow without limit during a long pause.
        history = torch.stack([state.weights, torch.tanh(state.cumulative_weights / 4)], dim=2)
        windows = F.pad(history, (0, 0, self.kernel // 2, (self.kernel - 1) // 2)).unfold(1, self.kernel, 1)
        energies = windows.flatten(2) @ memory.location + memory.keys + self.query(hidden)[:, None]
        weights = (torch.tanh(energies) @ self.score + bias).softmax(dim=1)
        context = (weights[:, None] @ memory.values)[:, 0]
        return AttentionState(hidden, cell, context, weights, state.cumulative_weights + weights)


def _force_attention(
    previous: AttentionState, state: AttentionState, memory: AttentionMemory, index: Tensor
) -> AttentionState:
    """Return `state` with all attention on the phones `index`, shaped (batch,)."""
    weights = F.one_hot(index, state.weights.shape[1]).to(state.weights)
    context = memory.values.take_along_dim(index[:, None, None], 1)[:, 0]
    return AttentionState(state.hidden, state.cell, context, weights, previous.cumulative_weights + weights)


class Tacotron(Network):
    """The defaults are the published size. `head` outputs one step's frames; the post-net adds a residual.

    `feedback_noise` is the SD of noise on the teacher-forced frames. With a narrow pre-net, it reduces
    exposure bias. `guidance` is the weight of the guided attention loss. `haste` is an attention score bias
    per phone index, in generation only: positive values shorten the output, and negative values lengthen it.

    With `hard_attention`, the decoder reads one phone per step: the aligned one in training, and in generation
    each phone in turn, for the median duration that the attention weights predict. Otherwise the attention can
    wait for a movement that waits for the attention, which flattens short inputs.
    """

    def __init__(
        self,
        inputs: int = 40,
        encoder_width: int = 512,
        encoder_layers: int = 3,
        attention_width: int = 128,
        location_filters: int = 32,
        location_kernel: int = 31,
        prenet_width: int = 256,
        decoder_width: int = 1024,
        postnet_width: int = 512,
        postnet_layers: int = 5,
        frames_per_step: int = 1,
        dropout: float = 0.5,
        prenet_dropout: float = 0.5,
        feedback_noise: float = 0.0,
        guidance: float = 0.0,
        haste: float = 0.0,
        hard_attention: bool = False,
    ) -> None:
        super().__init__()
        self.stride, self.feedback_noise = frames_per_step, feedback_noise
        self.guided_attention_weight, self.attention_step_bias = guidance, float(haste)
        self.hard_attention = hard_attention
        self.encoder = PhoneEncoder(inputs, encoder_width, encoder_layers, dropout)
        self.prenet = nn.Sequential(
            *(nn.Linear(len(CHANNELS), prenet_width), nn.ReLU(), nn.Dropout(prenet_dropout)),
            *(nn.Linear(prenet_width, prenet_width), nn.ReLU(), nn.Dropout(prenet_dropout)),
        )
        self.attend = AttentionLSTM(
            prenet_width, decoder_width, encoder_width, attention_width, location_filters, location_kernel
        )
        self.decoder = nn.LSTM(decoder_width + encoder_width, decoder_width, batch_first=True)
        self.head = nn.Linear(decoder_width + encoder_width, frames_per_step * len(CHANNELS))
        self.stop = nn.Linear(decoder_width + encoder_width, 1)
        postnet_widths = [len(CHANNELS), *[postnet_width] * (postnet_layers - 1), len(CHANNELS)]
        self.postnet = ConvolutionStack(postnet_widths, nn.Tanh(), dropout)
        nn.init.constant_(self.postnet.norms[-1].get_parameter("weight"), 0.1)  # a small initial residual
        nn.init.constant_(self.stop.bias, -4.0)

    def _decode_frames(
        self, hidden: Tensor, context: Tensor, state: LSTMState
    ) -> tuple[Tensor, Tensor, LSTMState]:
        """Return the frames, stop logits and next decoder state for any number of steps."""
        decoded, state = self.decoder(torch.cat([hidden, context], dim=2), state)
        x = torch.cat([decoded, context], dim=2)
        return self.head(x).reshape(len(x), -1, len(CHANNELS)), self.stop(x)[..., 0], state

    def teacher_force(
        self,
        phone_ids: Tensor,
        phone_lengths: Tensor,
        targets: Tensor,
        lengths: Tensor,
        frame_phone_index: Tensor | None = None,
    ) -> DecoderOutput:
        """Decode with the previous step's last target frame as input. Padding frames are output as zeros."""
        frame_count = targets.shape[1]
        is_phone = make_length_mask(phone_lengths, phone_ids.shape[1])
        is_frame = make_length_mask(lengths, frame_count)
        shifted = F.pad(targets.nan_to_num() * is_frame[..., None], (0, 0, 1, 0))
        decoder_input = shifted[:, : frame_count : self.stride]
        if self.training and self.feedback_noise:
            decoder_input = decoder_input + self.feedback_noise * torch.randn_like(decoder_input)
        memory, state = self.attend.initialise_state(self.encoder(phone_ids, is_phone))
        bias, steps = torch.where(is_phone, 0.0, -torch.inf), []
        for step, x in enumerate(self.prenet(decoder_input).unbind(dim=1)):
            previous, state = state, self.attend(x, memory, state, bias)
            weights = state.weights
            if self.hard_attention and frame_phone_index is not None:
                frame = (lengths - 1).clamp(max=step * self.stride + self.stride // 2)
                state = _force_attention(
                    previous, state, memory, frame_phone_index.gather(1, frame[:, None])[:, 0]
                )
            steps.append((state.hidden, state.context, weights))
        hidden, context, attention = (torch.stack(tensors, dim=1) for tensors in zip(*steps, strict=True))
        frames, stop_logits, _ = self._decode_frames(hidden, context, None)
        frames = frames[:, :frame_count] * is_frame[..., None]
        return DecoderOutput(frames, frames + self.postnet(frames, is_frame), stop_logits, attention)

    def compute_loss(
        self,
        output: DecoderOutput,
        targets: Tensor,
        mask: Tensor,
        phone_lengths: Tensor,
        lengths: Tensor,
        frame_phone_index: Tensor | None = None,
    ) -> Tensor:
        """Sum the MSE before and after the post-net, the stop token's BCE and the guided attention loss.

        The attention target is `frame_phone_index`, each frame's phone index, or by default the diagonal.
        """
        is_frame = make_length_mask(lengths, targets.shape[1])
        mask = mask & is_frame[..., None]
        targets = torch.where(mask, targets, 0)
        errors = (
            (output.before_postnet - targets).square() + (output.after_postnet - targets).square()
        ) * mask
        step_counts = (lengths + self.stride - 1) // self.stride
        is_step = make_length_mask(step_counts, output.stop_logits.shape[1])
        is_last = ~make_length_mask(step_counts - 1, is_step.shape[1])
        stop_loss = F.binary_cross_entropy_with_logits(output.stop_logits, is_last.float(), reduction="none")
        loss = errors.sum() / mask.sum().clamp(min=1) + stop_loss[is_step].mean()
        if not self.guided_attention_weight:
            return loss
        if frame_phone_index is None:
            attention_loss = _compute_diagonal_loss(output.attention, step_counts, phone_lengths)[is_step]
        else:
            weights = output.attention.repeat_interleave(self.stride, dim=1)[:, : targets.shape[1]]
            target_weights = weights.gather(2, (frame_phone_index * is_frame)[..., None])[is_frame]
            attention_loss = -(target_weights + 1e-8).log()
        return loss + self.guided_attention_weight * attention_loss.mean()

    @torch.no_grad()
    def generate(self, phone_ids: Tensor) -> GenerationOutput:
        """Decode (phones,) `phone_ids` autoregressively, with attention limited to a monotonic window."""
        if self.training:
            raise RuntimeError("Call eval() before generate(): dropout would make the result random.")
        phone_ids = torch.as_tensor(phone_ids, device=self.head.weight.device)
        if phone_ids.ndim != 1 or not len(phone_ids):
            raise InputError(f"phone_ids must be one non-empty sequence, not shape {tuple(phone_ids.shape)}.")
        indices = torch.arange(len(phone_ids), device=phone_ids.device)[None]
        memory, state = self.attend.initialise_state(self.encoder(phone_ids[None], indices >= 0))
        frames, decoder_state = self.head.weight.new_zeros(1, 1, len(CHANNELS)), None
        window, continue_probability = AttentionWindow(len(phone_ids)), 1.0
        outputs, attention = [], []
        for _ in range(0, MAX_FRAMES_PER_PHONE * len(phone_ids) + EXTRA_FRAMES, self.stride):
            bias = torch.where(window.is_masked(indices), -torch.inf, self.attention_step_bias * indices)
            previous, state = state, self.attend(self.prenet(frames[:, -1]), memory, state, bias)
            if self.hard_attention:
                index = window.select_phone(float(state.weights[0, window.peak + 1 :].sum()))
                state = _force_attention(previous, state, memory, indices[:, index])
            hidden, context = state.hidden[:, None], state.context[:, None]
            frames, stop_logit, decoder_state = self._decode_frames(hidden, context, decoder_state)
            outputs.append(frames)
            attention.append(state.weights)
            window.advance_position(int(state.weights.argmax()), self.stride)
            # The final pause varies in length, so no step's stop probability may exceed 0.5: stop at the median.
            continue_probability *= float(torch.sigmoid(-stop_logit)) if window.peak == window.last else 1
            if continue_probability < 0.5:
                break
        frames = torch.cat(outputs, dim=1)
        frames = frames + self.postnet(frames, torch.ones_like(frames[..., 0], dtype=torch.bool))
        return GenerationOutput(frames[0], torch.cat(attention), continue_probability < 0.5)


class AttentionWindow:
    """The phone indices near the furthest attention peak, excluding the peak after `MAX_HOLD_FRAMES`."""

    def __init__(self, phone_count: int) -> None:
        self.last = phone_count - 1
        self.first = self.peak = self.hold_frames = 0
        self.hold_probability = 1.0

    def select_phone(self, advance_probability: float) -> int:
        """Return the peak's index, or the next index once the peak has lasted its median duration."""
        self.hold_probability *= 1 - advance_probability
        if self.hold_probability >= 0.5:
            return self.peak
        self.hold_probability = 1.0
        return min(self.peak + 1, self.last)

    def is_masked(self, indices: Tensor) -> Tensor:
        return (indices < self.first) | (indices > self.peak + WINDOW_AHEAD)

    def advance_position(self, peak: int, frame_count: int) -> None:
        if peak > self.peak:
            self.peak, self.hold_frames = peak, 0
        self.hold_frames += frame_count
        offset = 1 if self.hold_frames >= MAX_HOLD_FRAMES else -WINDOW_BACK
        self.first = min(max(self.first, self.peak + offset), self.last)


def _compute_diagonal_loss(attention: Tensor, step_counts: Tensor, phone_lengths: Tensor) -> Tensor:
    """Return the guided attention loss of Tachibana et al. (2018), shaped (batch, steps)."""
    steps, phones = (torch.arange(size, device=attention.device) + 0.5 for size in attention.shape[1:])
    distance = (steps / step_counts[:, None])[:, :, None] - (phones / phone_lengths[:, None])[:, None]
    return (attention * (1 - torch.exp(-distance.square() / (2 * GUIDED_ATTENTION_SD**2)))).sum(dim=2)
