"""The transformer of Udupa, Illa and Ghosh (2022): T-AAI, SIC-AAI and SM-AAI."""

import torch
from einops import rearrange
from torch import Tensor, nn

from artzoo.core.constants import CHANNELS
from artzoo.networks.attention import Attention
from artzoo.networks.base import Network, NetworkOutput, State, make_length_mask, prepend_previous_chunk
from artzoo.networks.masks import make_attention_mask

MEMORY_HEADS = 2


class MaskedConvolution(nn.Linear):
    """A kernel-3 convolution that reads a neighbouring frame only where `mask` allows it."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(3 * inputs, outputs)

    def convolve_masked(self, x: Tensor, mask: Tensor) -> Tensor:
        left = nn.functional.pad(x[:, :-1] * mask.diagonal(-1, 1, 2)[..., None], (0, 0, 1, 0))
        right = nn.functional.pad(x[:, 1:] * mask.diagonal(1, 1, 2)[..., None], (0, 0, 0, 1))
        return self(torch.cat([left, x, right], -1))


class PostNormLayer(nn.Module):
    def __init__(self, width: int, heads: int, head_width: int, feed_forward: int, dropout: float) -> None:
        super().__init__()
        self.attention = Attention(width, heads, head_width)
        self.expand = MaskedConvolution(width, feed_forward)
        self.contract = MaskedConvolution(feed_forward, width)
        self.attention_norm, self.feed_forward_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.dropout = nn.Dropout(dropout)

    def forward(self, x: Tensor, mask: Tensor, convolution_mask: Tensor) -> Tensor:
        x = self.attention_norm(x + self.dropout(self.attention(x, mask[:, None], x.shape[1])))
        hidden = self.expand.convolve_masked(x, convolution_mask).relu()
        return self.feed_forward_norm(
            x + self.dropout(self.contract.convolve_masked(hidden, convolution_mask))
        )


class LayerStack(nn.ModuleList):
    """Sinusoidal position encoding, then the layers. `convolution_mask` defaults to the attention mask."""

    def forward(self, x: Tensor, mask: Tensor, convolution_mask: Tensor | None = None) -> Tensor:
        _, frame_count, width = x.shape
        frequencies = 10_000 ** -(torch.arange(0, width, 2, device=x.device) / width)
        angles = torch.arange(frame_count, device=x.device)[:, None] * frequencies
        x = x + torch.cat([angles.sin(), angles.cos()], -1).to(next(self.parameters(), x).dtype)
        for layer in self:
            x = layer(x, mask, mask if convolution_mask is None else convolution_mask)
        return x


class Transformer(Network):
    """Trained on whole sequences under `mask`; run on the whole utterance or in chunks of `chunk` frames.

    The memory layers take the decoder output of the previous and the current chunk. Training samples the
    chunk size from `train_chunks` (default: `chunk`). With `convolve_across`, convolutions ignore the mask
    in training, as in the authors' code; inference is unchanged.
    """

    def __init__(
        self,
        inputs: int,
        width: int = 384,
        layers: int = 6,
        heads: int = 2,
        head_width: int = 64,
        feed_forward: int = 1536,
        memory_layers: int = 0,
        dropout: float = 0.1,
        mask: str = "none",
        chunk: int | None = None,
        train_chunks: list[int] | None = None,
        convolve_across: bool = False,
    ) -> None:
        super().__init__()
        make_attention_mask(mask, 1, 1)  # validates `mask` before the first forward pass
        if chunk is None and (mask != "none" or memory_layers):
            raise ValueError(f"chunk is required with mask={mask!r} and memory_layers={memory_layers}")
        self.mask, self.chunk, self.train_chunks = mask, chunk, train_chunks
        self.convolve_across = convolve_across
        self.front = nn.Sequential(nn.Linear(inputs, width), nn.ReLU(), nn.Linear(width, width))
        self.encoder, self.decoder, self.memory = (
            LayerStack(PostNormLayer(width, heads, head_width, feed_forward, dropout) for _ in range(depth))
            for depth, heads in ((layers, heads), (layers, heads), (memory_layers, MEMORY_HEADS))
        )
        self.head = nn.Linear(width, len(CHANNELS))

    def forward(self, x: Tensor, lengths: Tensor | None = None, state: State | None = None) -> NetworkOutput:
        state = dict(state or {})
        (batch_size, frame_count, _), chunk = x.shape, self.chunk
        if chunk is None:
            valid_mask = None if lengths is None else make_length_mask(lengths, frame_count)
            return self.head(self._encode_decode(x, self._make_mask(x, frame_count, valid_mask))), state
        x = rearrange(x, "b (n c) f -> (b n) c f", c=chunk)
        x = self._encode_decode(x, self._make_mask(x, chunk))
        if self.memory:
            flags = prepend_previous_chunk(torch.ones_like(x[..., :1]), chunk, batch_size, state, "valid")
            x = prepend_previous_chunk(x, chunk, batch_size, state, "memory")
            x = self.memory(x, self._make_mask(x, 2 * chunk, flags[..., 0] > 0))[:, chunk:]
        return self.head(rearrange(x, "(b n) c w -> b (n c) w", b=batch_size)), state

    def forward_train(self, x: Tensor, lengths: Tensor) -> Tensor:
        if self.chunk is None:
            return super().forward_train(x, lengths)
        sizes = self.train_chunks or [self.chunk]
        size = sizes[int(torch.randint(len(sizes), ()))]
        offset = int(torch.randint(size, ()))
        valid_mask = make_length_mask(lengths + size, x.shape[1])  # streams pad the last chunk with silence
        convolution_mask = valid_mask[:, None].expand(-1, x.shape[1], -1) if self.convolve_across else None
        x = self._encode_decode(x, self._make_mask(x, size, valid_mask, offset), convolution_mask)
        if self.memory:
            x = self.memory(x, self._make_mask(x, 2 * size, valid_mask, offset), convolution_mask)
        return self.head(x)

    def _make_mask(self, x: Tensor, size: int, valid_mask: Tensor | None = None, offset: int = 0) -> Tensor:
        mask = make_attention_mask(self.mask, x.shape[1], size, offset).to(x.device)[None]
        if valid_mask is None:
            return mask
        indices = torch.arange(x.shape[1], device=x.device)
        # Padding attends to itself, so that no row is fully masked.
        return mask & valid_mask[:, None] | (indices[:, None] == indices)

    def _encode_decode(self, x: Tensor, mask: Tensor, convolution_mask: Tensor | None = None) -> Tensor:
        return self.decoder(self.encoder(self.front(x), mask, convolution_mask), mask, convolution_mask)
