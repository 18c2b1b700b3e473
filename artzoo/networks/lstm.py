"""The BLSTM of Singh, Illa and Ghosh (2020), and the UL-AAI baseline of Udupa, Illa and Ghosh (2022)."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from artzoo.core.constants import CHANNELS
from artzoo.networks import subsampling
from artzoo.networks.base import Network, NetworkOutput, State

MAX_STEPWISE_FRAMES = 4  # nn.LSTM repacks its weights per call, which only longer blocks amortise


def _reverse_sequences(x: Tensor, lengths: Tensor | None) -> Tensor:
    """Reverse each sequence, keeping its padding at the end."""
    if lengths is None:
        return x.flip(1)
    steps = torch.arange(x.shape[1], device=x.device)
    order = torch.where(steps < lengths[:, None], lengths[:, None] - 1 - steps, steps)
    return x.gather(1, order[..., None].expand_as(x))


def _create_lstm_weights(inputs: int, width: int, layers: int = 1) -> nn.RNNBase:
    """Return the parameters of an nn.LSTM, without that class: torch.compile cannot trace it."""
    return nn.RNNBase("LSTM", inputs, width, layers, batch_first=True)


def _run_lstm(lstm: Any, x: Tensor, initial_state: Sequence[Tensor] = ()) -> tuple[Tensor, Tensor, Tensor]:
    """Return the output, hidden state and cell. Unlike nn.LSTM, it has cuDNN gradients in eval mode."""
    initial_state = initial_state or [x.new_zeros(lstm.num_layers, x.shape[0], lstm.hidden_size)] * 2
    weights = [weight for layer in lstm.all_weights for weight in layer]
    return torch.lstm(
        x,
        list(initial_state),
        weights,
        has_biases=True,
        num_layers=lstm.num_layers,
        dropout=0.0,
        train=torch.is_grad_enabled(),
        bidirectional=False,
        batch_first=True,
    )


def run_bidirectional(forward_lstm: Any, backward_lstm: Any, x: Tensor, lengths: Tensor | None) -> Tensor:
    """Run one nn.LSTM per direction over padded `x`. Packed sequences are several times slower on a CPU."""
    forward_output = _run_lstm(forward_lstm, x)[0]
    backward_output = _run_lstm(backward_lstm, _reverse_sequences(x, lengths))[0]
    return torch.cat([forward_output, _reverse_sequences(backward_output, lengths)], -1)


class BidirectionalLSTM(Network):
    """A stack of BLSTM layers. With `halved`, it is subsampled to 50 Hz."""

    def __init__(self, inputs: int, width: int = 256, layers: int = 3, halved: bool = False) -> None:
        super().__init__()
        self.upsampler = subsampling.Upsampler() if halved else None
        if halved:
            self.stride, self.delay = subsampling.STRIDE, subsampling.DELAY
        sizes = [self.stride * inputs] + [2 * width] * (layers - 1)
        self.forwards = nn.ModuleList(_create_lstm_weights(size, width) for size in sizes)
        self.backwards = nn.ModuleList(_create_lstm_weights(size, width) for size in sizes)
        self.head = nn.Linear(2 * width, len(CHANNELS))

    def forward(self, x: Tensor, lengths: Tensor | None = None, state: State | None = None) -> NetworkOutput:
        if self.upsampler:
            x, lengths = subsampling.stack_frames(x), subsampling.count_steps(lengths)
        for forward_lstm, backward_lstm in zip(self.forwards, self.backwards, strict=True):
            x = run_bidirectional(forward_lstm, backward_lstm, x, lengths)
        y = self.head(x)
        return (self.upsampler(y, {}) if self.upsampler else y), {}


class StreamingLSTM(Network):
    """A unidirectional LSTM with `delay` frames of look-ahead, after a feed-forward layer of width `front`."""

    chunk = 1

    def __init__(
        self, inputs: int, width: int = 256, layers: int = 3, delay: int = 0, front: int = 0
    ) -> None:
        super().__init__()
        self.delay = delay
        self.front = nn.Sequential(nn.Linear(inputs, front), nn.ReLU()) if front else nn.Identity()
        self.lstm = _create_lstm_weights(front or inputs, width, layers)
        self.head = nn.Linear(width, len(CHANNELS))
        self._hidden_keys = [f"hidden{layer}" for layer in range(layers)]
        self._cell_keys = [f"cell{layer}" for layer in range(layers)]

    def forward(self, x: Tensor, lengths: Tensor | None = None, state: State | None = None) -> NetworkOutput:
        state = dict(state or {})
        lstm, x, hidden_keys, cell_keys = self.lstm, self.front(x), self._hidden_keys, self._cell_keys
        if "cell0" not in state:
            state |= dict.fromkeys(hidden_keys + cell_keys, x.new_zeros(x.shape[0], lstm.hidden_size))
        if x.shape[1] <= MAX_STEPWISE_FRAMES and not torch.is_grad_enabled():
            x = torch.stack([self._run_frame(lstm, frame, state) for frame in x.unbind(1)], 1)
        else:
            initial_state = [torch.stack([state[key] for key in keys]) for keys in (hidden_keys, cell_keys)]
            x, hidden, cell = _run_lstm(lstm, x, initial_state)
            state.update(zip(hidden_keys + cell_keys, hidden.unbind() + cell.unbind(), strict=True))
        return self.head(x), state

    def _run_frame(self, lstm: nn.RNNBase, x: Tensor, state: State) -> Tensor:
        for hidden, cell, weights in zip(self._hidden_keys, self._cell_keys, lstm.all_weights, strict=True):
            x, state[cell] = torch.lstm_cell(x, (state[hidden], state[cell]), *weights)
            state[hidden] = x
        return x
