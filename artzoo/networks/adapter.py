"""A small temporal network on the hidden states of a frozen encoder."""

import torch
from torch import Tensor, nn

DILATIONS = (1, 2, 3, 1)  # with kernels of 3 steps, a context of 140 ms on each side


class Adapter(nn.Module):
    """Residual convolutions over (batch, steps, inputs), and a speech detector on their output."""

    mean: Tensor
    scale: Tensor

    def __init__(self, inputs: int, width: int, dropout: float = 0.0) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(inputs))
        self.register_buffer("scale", torch.ones(inputs))
        self.projection = nn.Linear(inputs, width)
        self.convolutions = nn.ModuleList(
            nn.Conv1d(width, width, 3, padding=d, dilation=d) for d in DILATIONS
        )
        self.dropout = nn.Dropout(dropout)
        self.speech = nn.Linear(width, 1)

    def standardise_hidden(self, hidden: Tensor) -> Tensor:
        return (hidden - self.mean) / self.scale

    def compute_context(self, standardised: Tensor) -> Tensor:
        """Return (batch, steps, width)."""
        x = self.projection(standardised).transpose(1, 2)
        for convolution in self.convolutions:
            x = x + convolution(self.dropout(nn.functional.gelu(x)))
        return x.transpose(1, 2)

    def forward(self, hidden: Tensor) -> Tensor:
        """Return (batch, steps, inputs + width), which is zero where there is no speech."""
        standardised = self.standardise_hidden(hidden)
        context = self.compute_context(standardised)
        return torch.cat([standardised, context], -1) * self.speech(context).sigmoid()
