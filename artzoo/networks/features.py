"""Waveform to network input in two stages: `extract_raw`, whose result can be cached, and `normalise_raw`."""

import math
from collections.abc import Callable
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from artzoo.core.constants import FRAME_RATE, HOP_LENGTH, SAMPLE_RATE, count_frames
from artzoo.networks.base import State, make_length_mask

FFT_SIZE = 512
MIN_FREQUENCY_HZ = 60.0
POWER_FLOOR = 1e-14  # far below any recording's noise floor, so that features are gain-invariant
LIFTER = 22

DECAY_FRAMES = 3 * FRAME_RATE  # time constant of the running mean
MAX_SCAN_FRAMES = 10 * DECAY_FRAMES  # per cumulative sum, whose terms grow exponentially
PRIOR_WEIGHT, PRIOR_LOG_POWER = 1e-3, -10.0  # defines the mean during digital silence
# The geometric weight is 0 in digital silence, and is on a smaller scale than the amplitude.
GEOMETRIC_EXPONENT, GEOMETRIC_THRESHOLD, GEOMETRIC_PRIOR_WEIGHT = 1 / 6, 3e-4, 1e-5
SPEECH_FLATNESS, FLATNESS_WIDTH = -9.0, 3.0  # mean log power minus log total power; a clap has -4, a beep -16
# 15 nats (65 dB) below the speech level. Tensors: converting a float costs more than one frame's arithmetic.
DYNAMIC_RANGE, HALF_DYNAMIC_RANGE = torch.tensor(15.0), torch.tensor(7.5)


def hertz_to_mel(hertz: np.ndarray | float) -> np.ndarray:
    return 1127.0 * np.log1p(np.asarray(hertz) / 700.0)


def compute_band_edges(bands: int) -> np.ndarray:
    """Return `bands + 2` edges in mel. Filter b starts at edge b, peaks at b + 1 and ends at b + 2."""
    return np.linspace(hertz_to_mel(MIN_FREQUENCY_HZ), hertz_to_mel(SAMPLE_RATE / 2), bands + 2)


def _make_mel_filters(bands: int) -> np.ndarray:
    edges = compute_band_edges(bands)
    bins = hertz_to_mel(np.fft.rfftfreq(FFT_SIZE, 1 / SAMPLE_RATE))
    return (1 - np.abs(bins[:, None] - edges[1:-1]) / (edges[1] - edges[0])).clip(0)


def _make_liftered_dct(bands: int, coefficients: int) -> np.ndarray:
    order = np.arange(coefficients)
    basis = np.cos(np.pi / bands * (np.arange(bands)[:, None] + 0.5) * order)
    return basis * np.sqrt(np.where(order, 2, 1) / bands) * (1 + LIFTER / 2 * np.sin(np.pi * order / LIFTER))


class Features(nn.Module):
    """The base class, whose features are the framed waveform."""

    size = HOP_LENGTH  # values per normalised frame
    window = HOP_LENGTH  # samples per analysis window
    left_context = 0  # samples of the window that precede the frame's time
    silence = 0.0  # the output of `extract_raw` for digital silence
    causal = True
    output_dtype = torch.float32  # of `normalise_raw`; follows `to`, `half` and so on

    @property
    def compute_dtype(self) -> torch.dtype:
        """At least float32, since power exceeds the float16 range and sums need more than bfloat16's precision."""
        return torch.float64 if self.output_dtype == torch.float64 else torch.float32

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        self.output_dtype = fn(torch.empty(0, dtype=self.output_dtype)).dtype
        return super()._apply(lambda tensor: tensor.to(fn(tensor).device, self.compute_dtype), recurse)

    def extract_raw(self, waveform: Tensor, frame_count: int | None = None) -> Tensor:
        """Map zero-padded (batch, samples) to (batch, frame_count, values); by default, one frame per hop."""
        sample_count = waveform.shape[-1]
        last_frame = (count_frames(sample_count) if frame_count is None else frame_count) - 1
        right_padding = last_frame * HOP_LENGTH + self.window - self.left_context - sample_count
        return self.extract_windows(nn.functional.pad(waveform, (self.left_context, right_padding)))

    def extract_windows(self, waveform: Tensor) -> Tensor:
        """Return one frame per complete window of `waveform`, without padding."""
        return waveform.unfold(-1, self.window, HOP_LENGTH)

    def normalise_raw(self, raw_features: Tensor, lengths: Tensor | None, state: State) -> Tensor:
        """Map the output of `extract_raw` to (batch, frames, size). Updates `state` in place."""
        return raw_features.to(self.output_dtype)


class Spectrum(Features):
    """Log-mel bands or, given `coefficients`, MFCC, minus a weighted mean over frames.

    The `weighting` excludes pauses from the mean and makes the result gain-invariant. By "amplitude", one loud
    sound dominates the mean for seconds. "geometric" is a root of the bands' geometric mean power, reduced
    where the spectrum is flatter than speech (a clap) or more peaked (a beep).
    The "running" mean is causal; the "utterance" mean cannot stream.
    Over a few frames, mean subtraction removes the phone's
    spectrum along with the channel's, so `keep_shape` appends a copy that is only level-normalised.
    """

    window_function: Tensor
    filters: Tensor
    power_floor: Tensor
    prior: Tensor
    scale: Tensor
    dct: Tensor
    inverse_decay: Tensor
    silence = math.log(POWER_FLOOR)

    def __init__(
        self,
        bands: int = 40,
        coefficients: int | None = None,
        window_ms: int = 25,
        mean: str = "running",
        keep_shape: bool = False,
        weighting: str = "amplitude",
    ) -> None:
        super().__init__()
        if mean not in ("running", "utterance"):
            raise ValueError(f"mean must be 'running' or 'utterance', not {mean!r}")
        if weighting not in ("amplitude", "geometric"):
            raise ValueError(f"weighting must be 'amplitude' or 'geometric', not {weighting!r}")
        if not 10 <= window_ms <= 32:
            raise ValueError(f"window_ms must be from 10 to 32, not {window_ms}")
        self.bands, self.coefficients, self.append_level_normalised = bands, coefficients, keep_shape
        self.causal, self.is_geometric = mean == "running", weighting == "geometric"
        prior_weight = GEOMETRIC_PRIOR_WEIGHT if self.is_geometric else PRIOR_WEIGHT
        self.size = (coefficients or bands) * (2 if keep_shape else 1)
        self.window = window_ms * SAMPLE_RATE // 1000
        self.left_context = self.window // 2
        buffers = {
            "window_function": np.hanning(self.window),
            "filters": _make_mel_filters(bands).repeat(2, axis=0).T,  # real and imaginary parts interleaved
            "power_floor": np.full(bands, POWER_FLOOR),
            "prior": prior_weight * np.append(np.full(bands + 1, PRIOR_LOG_POWER), 1),
            "scale": np.array(14 if coefficients else 3),  # approximate SD for speech
            "dct": _make_liftered_dct(bands, coefficients or 0),
            "inverse_decay": np.exp(np.arange(1, MAX_SCAN_FRAMES + 1) / DECAY_FRAMES)[:, None],
        }
        for name, values in buffers.items():
            self.register_buffer(name, torch.tensor(values, dtype=torch.float32), persistent=False)

    def extract_windows(self, waveform: Tensor) -> Tensor:
        if torch.is_autocast_enabled(device := waveform.device.type):  # power exceeds the float16 range
            with torch.autocast(device, enabled=False):
                return self.extract_windows(waveform)
        frames = super().extract_windows(waveform.to(self.compute_dtype))
        windowed = (frames - frames.mean(-1, keepdim=True)).mul_(self.window_function)
        spectrum = torch.view_as_real(torch.fft.rfft(windowed, FFT_SIZE)).flatten(-2)
        return nn.functional.linear(spectrum * spectrum, self.filters, self.power_floor).log()

    def normalise_raw(self, raw_features: Tensor, lengths: Tensor | None, state: State) -> Tensor:
        raw_features = raw_features.to(self.compute_dtype)
        power = raw_features.exp().sum(-1, keepdim=True)
        log_power = power.log()
        if self.is_geometric:
            log_mean = raw_features.mean(-1, keepdim=True)
            deviation = (log_mean - log_power - SPEECH_FLATNESS) / FLATNESS_WIDTH
            frame_weight = (
                (log_mean * GEOMETRIC_EXPONENT - deviation * deviation).exp() - GEOMETRIC_THRESHOLD
            ).relu()
        else:
            frame_weight = power.sqrt()
        terms = torch.cat([raw_features * frame_weight, log_power * frame_weight, frame_weight], -1)
        if self.causal:
            sums = self._compute_decaying_sums(terms, state)
        else:
            valid_mask = 1 if lengths is None else make_length_mask(lengths, terms.shape[1])[..., None]
            sums = (terms * valid_mask).sum(1, keepdim=True)
        bands, level, weight = (sums + self.prior).split_with_sizes((self.bands, 1, 1), -1)
        floor = level / weight - DYNAMIC_RANGE
        floored = torch.maximum(raw_features, floor)
        outputs = [floored - torch.maximum(bands / weight, floor)]
        if self.append_level_normalised:
            outputs.append(floored - (floor + HALF_DYNAMIC_RANGE))
        if self.coefficients:
            outputs = [output @ self.dct for output in outputs]
        return (torch.cat(outputs, -1) / self.scale).to(self.output_dtype)

    def _compute_decaying_sums(self, terms: Tensor, state: State) -> Tensor:
        if terms.shape[1] == 1 and "mean" in state:  # a single frame requires no scan
            state["mean"] = torch.add(terms, state["mean"], alpha=math.exp(-1 / DECAY_FRAMES))
            return state["mean"]
        if terms.shape[1] > MAX_SCAN_FRAMES:
            chunks = terms.split(MAX_SCAN_FRAMES, 1)
            return torch.cat([self._compute_decaying_sums(chunk, state) for chunk in chunks], 1)
        inverse_decay = self.inverse_decay[: terms.shape[1]]
        sums = ((terms * inverse_decay).cumsum(1) + state.get("mean", 0.0)) / inverse_decay
        state["mean"] = sums[:, -1:]
        return sums


FEATURES: dict[str, type[Features]] = {"waveform": Features, "spectrum": Spectrum}


def build_features(kind: str | None = None, **settings: Any) -> Features:
    """Instantiate the class that `FEATURES` maps `kind` to."""
    if kind not in FEATURES:
        raise ValueError(f"features kind must be one of {', '.join(FEATURES)}, not {kind!r}")
    return FEATURES[kind](**settings)
