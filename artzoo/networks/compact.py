"""The compact transformer of the bundled weights."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from artzoo.core.constants import CHANNELS
from artzoo.networks import subsampling
from artzoo.networks.attention import Attention
from artzoo.networks.base import (
    ChunkLinear,
    Network,
    NetworkOutput,
    State,
    make_length_mask,
    prepend_previous_chunk,
)

MAX_OFFSET = 32  # steps; larger relative positions are clamped


class BatchInfo(NamedTuple):
    size: int
    state: State
    valid_mask: Tensor | None  # (batch, steps), for whole utterances of unequal length


class ConvolutionBlock(nn.Module):
    """A depthwise convolution, zero-padded at the end of the chunk, then a feed-forward layer."""

    def __init__(self, width: int, feed_forward: int, kernel: int, state_key: str | None) -> None:
        super().__init__()
        self.half_width, self.state_key = kernel // 2, state_key
        self.convolution = nn.Conv2d(width, width, (1, kernel), padding=(0, self.half_width), groups=width)
        self.norm = nn.LayerNorm(width)
        self.expand, self.contract = ChunkLinear(width, feed_forward), ChunkLinear(feed_forward, width)

    def forward(self, x: Tensor, batch: BatchInfo) -> Tensor:
        context = x if batch.valid_mask is None else x * batch.valid_mask[..., None]
        if self.state_key:
            context = prepend_previous_chunk(x, self.half_width, batch.size, batch.state, self.state_key)
        # A channels-last 2-D convolution is several times faster on a CPU.
        image = self.convolution(context[:, None].permute(0, 3, 1, 2))
        convolved = image.permute(0, 2, 3, 1)[:, 0, -x.shape[1] :]
        return x + self.contract(self.expand(self.norm(x + convolved)).relu_())


class AttentionBlock(nn.Module):
    """Attention within the chunk and, given `state_key`, to the previous chunk."""

    def __init__(self, width: int, heads: int, state_key: str | None) -> None:
        super().__init__()
        self.state_key = state_key
        self.norm = nn.LayerNorm(width)
        self.attention = Attention(width, heads, width // heads)
        distance = torch.arange(-MAX_OFFSET, MAX_OFFSET + 1).abs()
        self.offset_bias = nn.Parameter(-distance / (2.0 ** torch.arange(1, heads + 1))[:, None])

    def forward(self, x: Tensor, batch: BatchInfo) -> Tensor:
        context, step_count = self.norm(x), x.shape[1]
        if self.state_key:
            context = prepend_previous_chunk(context, step_count, batch.size, batch.state, self.state_key)
        key_count = context.shape[1]
        # The relative position bias is a Toeplitz matrix: one value per diagonal.
        offsets = torch.arange(MAX_OFFSET + 1 - key_count, MAX_OFFSET + step_count, device=x.device)
        diagonals = self.offset_bias.index_select(1, offsets.clamp_(0, 2 * MAX_OFFSET))
        bias = diagonals.unfold(1, key_count, 1).flip(1)[None]
        if batch.valid_mask is not None:
            bias = torch.where(batch.valid_mask[:, None, None], bias, -torch.inf)
        return x + self.attention(context, bias, step_count)


class CompactTransformer(Network):
    """Pre-norm layers at 50 Hz, each an attention block between two convolution blocks.

    Batching the chunks is a cheaper equivalent of the chunk mask; random training crops make it RS-chunk.
    The last `memory_layers` layers attend to the previous chunk, and every convolution then takes its left
    context from that chunk. Training samples the chunk size, in frames, from `train_chunks`.
    """

    stride, delay = subsampling.STRIDE, subsampling.DELAY

    def __init__(
        self,
        inputs: int,
        width: int = 128,
        layers: int = 3,
        heads: int = 4,
        feed_forward: int = 384,
        kernel: int = 7,
        memory_layers: int = 0,
        chunk: int | None = None,
        train_chunks: list[int] | None = None,
    ) -> None:
        super().__init__()
        if chunk is None and memory_layers:
            raise ValueError(f"chunk is required with memory_layers={memory_layers}")
        for size in [chunk, *(train_chunks or [])]:
            if size is not None and (size % self.stride or size < kernel):
                raise ValueError(f"chunk must be an even number of frames, at least {kernel}, not {size}")
        self.chunk, self.train_chunks = chunk, train_chunks
        self.front = nn.Linear(self.stride * inputs, width)
        self.blocks = nn.ModuleList()
        for layer in range(layers):
            pre_key, post_key = (f"{side}{layer}" if memory_layers else None for side in ("pre", "post"))
            memory_key = f"memory{layer}" if layer >= layers - memory_layers else None
            self.blocks.append(ConvolutionBlock(width, feed_forward, kernel, pre_key))
            self.blocks.append(AttentionBlock(width, heads, memory_key))
            self.blocks.append(ConvolutionBlock(width, feed_forward, kernel, post_key))
        self.norm = nn.LayerNorm(width)
        self.head = nn.Linear(width, len(CHANNELS))
        self.upsampler = subsampling.Upsampler()

    def forward(self, x: Tensor, lengths: Tensor | None = None, state: State | None = None) -> NetworkOutput:
        state = dict(state or {})
        return self._run_blocks(x, lengths, state, self.chunk), state

    def forward_train(self, x: Tensor, lengths: Tensor) -> Tensor:
        if not self.train_chunks:
            return super().forward_train(x, lengths)
        chunk = self.train_chunks[int(torch.randint(len(self.train_chunks), ()))]
        padded = nn.functional.pad(x, (0, 0, 0, -x.shape[1] % chunk))
        return self._run_blocks(padded, lengths, {}, chunk)[:, : x.shape[1]]

    def _run_blocks(self, x: Tensor, lengths: Tensor | None, state: State, chunk: int | None) -> Tensor:
        x = self.front(subsampling.stack_frames(x))
        (batch_size, step_count, width), valid_mask = x.shape, None
        if chunk:
            x = x.view(-1, chunk // self.stride, width)
        elif (step_counts := subsampling.count_steps(lengths)) is not None:
            valid_mask = make_length_mask(step_counts, step_count)
        batch = BatchInfo(batch_size, state, valid_mask)
        for block in self.blocks:
            x = block(x, batch)
        return self.upsampler(self.head(self.norm(x).view(batch_size, step_count, width)), state)
