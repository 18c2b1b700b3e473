"""Subsampling to 50 Hz, which halves the computation and still covers the articulators' bandwidth."""

import torch
from torch import Tensor, nn

from artzoo.networks.base import State, prepend_past

STRIDE = 2  # frames per step
DELAY = 4  # frames


def stack_frames(x: Tensor) -> Tensor:
    return x.reshape(x.shape[0], -1, STRIDE * x.shape[2])


def count_steps(lengths: Tensor | None) -> Tensor | None:
    return None if lengths is None else (lengths + STRIDE - 1) // STRIDE


class Upsampler(nn.Module):
    """Hann-window interpolation to 100 Hz, delayed by `DELAY` frames. It also smooths chunk boundaries."""

    phases: Tensor

    def __init__(self) -> None:
        super().__init__()
        phases = torch.hann_window(2 * DELAY + STRIDE).view(-1, STRIDE).flip(1)
        self.register_buffer("phases", phases / phases.sum(0), persistent=False)

    def forward(self, steps: Tensor, state: State) -> Tensor:
        windows = prepend_past(steps, DELAY, state, "interpolation").unfold(1, DELAY + 1, 1)
        return (windows @ self.phases).transpose(2, 3).flatten(1, 2)
