"""The network interface, and the layers, masks and caches that networks share."""

from collections.abc import Mapping
from typing import Any, Self
from weakref import WeakValueDictionary

import torch
from torch import Tensor, nn

# Streaming state, passed between calls. A missing entry is equivalent to zeros: the initial state.
State = dict[str, Tensor]
NetworkOutput = tuple[Tensor, State]

# Subclasses by import path, for those that cannot be imported, such as one defined inside a function.
DEFINED_CLASSES: WeakValueDictionary[str, type["Network"]] = WeakValueDictionary()
HAS_MKL_AND_ONEDNN = torch.backends.mkl.is_available() and torch.backends.mkldnn.is_available()
MIN_CONVOLUTION_STEPS = 90  # below this, oneDNN's per-call overhead exceeds its speed-up


class Network(nn.Module):
    """`forward(x, lengths=None, state=None) -> (y, state)`, from (batch, frames, inputs) to 12 channels.

    A streaming network takes a multiple of `chunk` frames per call, and ignores `lengths`. Operations after
    `head`, the last trainable layer, are linear and equal across channels, so it has a closed-form fit.
    """

    head: nn.Linear
    chunk: int | None = None  # frames per chunk; None if the whole utterance is required
    stride: int = 1  # frames per step
    delay: int = 0  # frames by which y lags x
    pinned_settings: Mapping[str, Any] = {}  # resolved at construction, and stored in place of the given ones
    constructor_arguments: tuple[tuple[Any, ...], dict[str, Any]]

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        DEFINED_CLASSES[f"{cls.__module__}.{cls.__qualname__}"] = cls

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        network = super().__new__(cls)
        network.__dict__["constructor_arguments"] = args, kwargs  # lets a checkpoint rebuild the instance
        return network

    def forward_train(self, x: Tensor, lengths: Tensor) -> Tensor:
        """Run the training forward pass, which may sample masks and chunk sizes."""
        return self(x, lengths)[0]

    def count_input_frames(self, output_frames: int) -> int:
        """Return `output_frames` plus the delay, rounded up to whole chunks or steps."""
        multiple = self.chunk or self.stride
        return (output_frames + self.delay + multiple - 1) // multiple * multiple


def is_eager_inference() -> bool:
    """Whether to use kernels that are tuned for inference without torch.compile."""
    return not torch.compiler.is_compiling() and torch.is_inference_mode_enabled()


class ChunkLinear(nn.Linear):
    """A linear layer on (chunks, frames, inputs) that runs large batches as a 1 x 1 convolution.

    On x86, torch dispatches matrix products to MKL, which runs at half speed on AMD CPUs,
    and convolutions to oneDNN, which selects kernels by instruction set alone.
    """

    def forward(self, x: Tensor) -> Tensor:
        use_onednn = is_eager_inference() and x.shape[0] * x.shape[1] >= MIN_CONVOLUTION_STEPS
        use_onednn = use_onednn and HAS_MKL_AND_ONEDNN and x.is_cpu and x.dtype == torch.float32
        if not use_onednn or torch.is_autocast_enabled("cpu"):
            return nn.functional.linear(x, self.weight, self.bias)
        image, kernel = x[:, None].permute(0, 3, 1, 2), self.weight[..., None, None]
        return torch.mkldnn_convolution(image, kernel, self.bias, (0, 0), (1, 1), (1, 1), 1)[:, :, 0].mT


def make_length_mask(lengths: Tensor, frame_count: int) -> Tensor:
    """Return a (batch, frame_count) mask: True inside each utterance, False in its padding."""
    return torch.arange(frame_count, device=lengths.device) < lengths[:, None]


def prepend_past(x: Tensor, count: int, state: State, key: str) -> Tensor:
    """Prepend a left-context cache to `x`, and update the cache.

    Args:
        x: (batch, frames, width).
        count: Frames of left context.
        state: Holds the cache at `key`, initially zeros. Modified in place.

    Returns:
        (batch, count + frames, width).
    """
    cache = state[key] if key in state else x.new_zeros(x.shape[0], count, x.shape[2])
    extended = torch.cat([cache, x], dim=1)
    state[key] = extended[:, extended.shape[1] - count :]
    return extended


def prepend_previous_chunk(chunks: Tensor, count: int, batch_size: int, state: State, key: str) -> Tensor:
    """Prepend to each of (batch * chunks, frames, width) the last `count` frames of the previous chunk."""
    tails, width = chunks[:, -count:], chunks.shape[2]
    if len(chunks) == batch_size and key in state:  # one chunk per stream requires no copy
        previous, state[key] = state[key], tails
    else:
        shifted = prepend_past(tails.reshape(batch_size, -1, width), count, state, key)[:, :-count]
        previous = shifted.reshape(-1, count, width)
    return torch.cat([previous, chunks], 1)
