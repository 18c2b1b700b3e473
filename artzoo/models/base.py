"""The base class of torch models."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.metadata import version
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from artzoo.core.constants import FRAME_RATE, HOP_LENGTH, count_frames
from artzoo.core.errors import InputError
from artzoo.core.filesystem import PathLike
from artzoo.core.geometry import TYPICAL_ADULT
from artzoo.core.phones import PHONES
from artzoo.models.architecture import Architecture
from artzoo.models.batching import Window
from artzoo.models.predictor import Predictor
from artzoo.models.saving import build_card, copy_weights, save_checkpoint
from artzoo.networks.base import Network, make_length_mask
from artzoo.networks.features import Features

ZERO_PHASE_HALF_WIDTH = 25  # frames
IDENTITY = nn.Identity()


def apply_zero_phase_filter(values: Tensor, cutoff_hz: float) -> Tensor:
    """Low-pass filter (frames, channels) or (batch, frames, channels) with a symmetric FIR filter."""
    offsets = torch.arange(-ZERO_PHASE_HALF_WIDTH, ZERO_PHASE_HALF_WIDTH + 1)
    window = torch.hamming_window(len(offsets), periodic=False)
    taps = torch.sinc(2 * cutoff_hz / FRAME_RATE * offsets) * window
    padded = F.pad(values.transpose(-1, -2), (ZERO_PHASE_HALF_WIDTH, ZERO_PHASE_HALF_WIDTH), mode="replicate")
    return (padded.unfold(-1, len(taps), 1) @ (taps / taps.sum()).to(values)).transpose(-1, -2)


def _count_row_frames(sample_counts: Tensor) -> Tensor:
    return (sample_counts + HOP_LENGTH - 1) // HOP_LENGTH


def _pad_rows(rows: Sequence[np.ndarray], device: torch.device) -> Tensor:
    return pad_sequence([torch.from_numpy(row).to(device) for row in rows], batch_first=True)


def _replace_submodule(module: nn.Module, name: str, submodule: nn.Module) -> nn.Module:
    """Return a shallow copy with another submodule. The original is unchanged, so threads can share it."""
    duplicate = object.__new__(type(module))  # torch.compile cannot trace copy.copy
    replaced = {"_modules": {**module._modules, name: submodule}, "_compiled_call_impl": None}
    duplicate.__dict__.update({**module.__dict__, **replaced})
    return duplicate


class Model(Predictor, nn.Module):
    """Estimates trajectories from audio, phones or both. `artzoo.load` returns a subclass."""

    def __init__(self, architecture: Architecture, features: Features | None, network: Network) -> None:
        super().__init__()
        self.architecture, self.features, self.network = architecture, features, network
        self.geometry = TYPICAL_ADULT

    @property
    def device(self) -> torch.device:
        return next(self.network.parameters()).device

    @property
    def runs_on_cpu(self) -> bool:
        return self.device.type == "cpu"

    def describe_network(self) -> str:
        return f"{self.architecture.network['kind']}, {sum(map(torch.numel, self.parameters())):,} parameters"

    def compute_fingerprint(self) -> str:
        settings = (version("artzoo"), self.name, self.architecture, self.geometry)
        digest = hashlib.sha256(repr(settings).encode())
        for tensor in copy_weights(self).values():
            digest.update(tensor.numpy().tobytes())
        return digest.hexdigest()

    @contextmanager
    def enter_inference_mode(self) -> Iterator[None]:
        """Disable gradients and, in a model that is being trained, dropout. Restores each submodule's mode."""
        training_modules = [module for module in self.modules() if module.training] if self.training else []
        for module in training_modules:
            module.training = False
        try:
            with torch.inference_mode():
                yield
        finally:
            for module in training_modules:
                module.training = True

    def run_windows(self, windows: Sequence[Window]) -> list[np.ndarray]:
        """Run one forward pass on the zero-padded `windows`, and return (frames, 12) for each."""
        lengths = [len(window.samples) for window in windows]
        phone_ids = [window.phone_ids for window in windows if window.phone_ids is not None]
        with self.enter_inference_mode():
            y = self(
                _pad_rows([window.samples for window in windows], self.device),
                None if len(set(lengths)) == 1 else torch.tensor(lengths),
                _pad_rows(phone_ids, self.device) if phone_ids else None,
            )
        rows = y.to("cpu", torch.float32).numpy()
        return [row[: count_frames(length)] for row, length in zip(rows, lengths, strict=True)]

    def save(self, output_directory: PathLike, overwrite: bool = False) -> None:
        """Write a checkpoint that `artzoo.load` opens. `overwrite` permits replacing another checkpoint."""
        save_checkpoint(self, output_directory, build_card(self), overwrite)

    def extract_features(
        self, waveforms: Tensor | None = None, lengths: Tensor | None = None, phones: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Compute the input of the network's last layer, aligned with the output of `forward`.

        Args:
            waveforms: (batch, samples), float, at `sample_rate`.
            lengths: (batch,) sample counts, if rows are padded.
            phones: (batch, frames) phone ids, for models of timed phones.

        Returns:
            Hidden states, (batch, frames, width) at 100 Hz and zero in the padding, and (batch,) frame counts.
        """
        if not hasattr(self.network, "head"):
            raise InputError(f"extract_features requires the network of {self.name} to have a `head` layer.")
        network = _replace_submodule(self.network, "head", IDENTITY)
        hidden_states = _replace_submodule(self, "network", network).forward(waveforms, lengths, phones)
        batch_size, frame_count, _ = hidden_states.shape
        if lengths is None:
            return hidden_states, torch.full((batch_size,), frame_count, device=hidden_states.device)
        return hidden_states, _count_row_frames(torch.as_tensor(lengths, device=hidden_states.device))

    def forward(
        self, waveform: Tensor | None = None, lengths: Tensor | None = None, phones: Tensor | None = None
    ) -> Tensor:
        """Run a differentiable forward pass on a batch.

        Args:
            waveform: (batch, samples), float, at 16 kHz.
            lengths: (batch,) sample counts, if rows are padded.
            phones: (batch, frames) phone ids, for models of timed phones.

        Returns:
            (batch, frames, 12) in z units, and zero in the padding.
        """
        raw_features = None
        if self.features:
            if (
                waveform is None
                or waveform.ndim != 2
                or not waveform.is_floating_point()
                or not waveform.numel()
            ):
                raise InputError("waveform must be a non-empty float tensor of (batch, samples) at 16 kHz.")
            if lengths is not None:
                lengths = torch.as_tensor(lengths, device=waveform.device)
                # Some toolkits pass relative lengths, which would mask nearly all samples.
                if lengths.is_floating_point() or lengths.shape != waveform.shape[:1]:
                    raise InputError(f"lengths must be one integer sample count per waveform, not {lengths}.")
                waveform = waveform.masked_fill(~make_length_mask(lengths, waveform.shape[1]), 0)
            # As in a stream, the windows of frames just past the end include the last samples.
            raw_features = self.features.extract_raw(F.pad(waveform, (0, self.features.window)))
        if self.architecture.phones and phones is None:
            raise InputError(f"{self.name} requires phones. Use predict, or pass one id per frame as phones.")
        frame_count = count_frames(waveform.shape[1]) if waveform is not None else phones.shape[1]  # type: ignore[union-attr]
        if lengths is None:
            return self.forward_features(raw_features, phones, frame_count)
        frame_counts = _count_row_frames(torch.as_tensor(lengths, device=self.device))
        y = self.forward_features(raw_features, phones, frame_count, frame_counts)
        return y.masked_fill(~make_length_mask(frame_counts, frame_count)[..., None], 0)

    def forward_features(
        self,
        raw_features: Tensor | None,
        phones: Tensor | None,
        frame_count: int,
        lengths: Tensor | None = None,
        training: bool = False,
    ) -> Tensor:
        """Map `Features.extract_raw` output and phone ids, padded with silence, to (batch, frame_count, 12).

        `lengths` is in frames. `training` selects `Network.forward_train` and skips the zero-phase filter.
        """
        network, inputs, is_padded = self.network, [], lengths is not None
        if lengths is None:
            batch_size = len(raw_features if raw_features is not None else phones)  # type: ignore[arg-type]
            lengths = torch.full((batch_size,), frame_count, device=self.device)
        padded_count = network.count_input_frames(frame_count)
        if self.features and raw_features is not None:
            padding = (0, 0, 0, padded_count - raw_features.shape[1])
            raw_features = F.pad(raw_features, padding, value=self.features.silence)
            inputs.append(self.features.normalise_raw(raw_features, lengths, {}))
        if self.architecture.phones and phones is not None:
            phones = F.pad(phones, (0, padded_count - phones.shape[1]))
            one_hot = F.one_hot(phones * make_length_mask(lengths, padded_count), len(PHONES))
            inputs.append(one_hot.to(next(network.parameters()).dtype))
        x = torch.cat(inputs, -1)
        valid_lengths: Any = lengths + network.delay if is_padded or training else None
        y = network.forward_train(x, valid_lengths) if training else network(x, valid_lengths)[0]
        y = y[:, network.delay : network.delay + frame_count]
        if training or not (cutoff_hz := self.architecture.zero_phase_hz):
            return y
        # Repeat each row's last frame through its padding, as the filter does at the end of a full row.
        indices = torch.minimum(
            torch.arange(frame_count, device=y.device), (lengths[:, None] - 1).clamp(min=0)
        )
        return apply_zero_phase_filter(y.gather(1, indices[..., None].expand_as(y)), cutoff_hz)
