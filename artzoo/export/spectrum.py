"""Spectrum features as matrix products, which onnxruntime runs several times faster than its DFT operator."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from artzoo.core.constants import HOP_LENGTH
from artzoo.networks.features import FFT_SIZE, Spectrum

INNER_SIZE = 16  # samples per millisecond, so it divides every window length
OUTER_SIZE = FFT_SIZE // INNER_SIZE


def _compute_twiddles(exponents: np.ndarray) -> np.ndarray:
    return np.exp(-2j * np.pi * exponents / FFT_SIZE)


class FactoredSpectrum(Spectrum):
    """One Cooley-Tukey step on one waveform: sample `16 a + b` and bin `p + 32 q`, summed over a, then over b.

    The spectrum of a real signal is symmetric, so p <= 16 covers every bin or its mirror image.
    Frames lie along the last axis throughout, which avoids a transposition between the two sums.
    """

    outer_basis: Tensor  # (p and real or imaginary, a)
    inner_basis: Tensor  # (p, real or imaginary and q, real or imaginary and b)
    permuted_filters: Tensor

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        residues, offsets = np.arange(OUTER_SIZE // 2 + 1)[:, None], np.arange(INNER_SIZE)
        bins = residues + OUTER_SIZE * offsets
        outer = _compute_twiddles(residues * np.arange(0, self.window, INNER_SIZE))
        inner = _compute_twiddles(bins[..., None] * offsets)
        is_duplicate = (bins > FFT_SIZE // 2) & (2 * residues % OUTER_SIZE == 0)
        filters = self.filters.numpy()[:, 2 * np.minimum(bins, FFT_SIZE - bins)] * ~is_duplicate
        buffers = {
            "outer_basis": np.stack([outer.real, outer.imag], 1).reshape(-1, outer.shape[1]),
            "inner_basis": np.block([[inner.real, -inner.imag], [inner.imag, inner.real]]),
            "permuted_filters": np.tile(filters, 2).reshape(self.bands, -1),
        }
        for name, values in buffers.items():
            self.register_buffer(name, torch.tensor(values, dtype=torch.float32), persistent=False)

    def extract_windows(self, waveform: Tensor) -> Tensor:
        hop_count, padding = -(-self.window // HOP_LENGTH), -self.window % HOP_LENGTH
        hops = (nn.functional.pad(waveform, (0, padding)) if padding else waveform).reshape(-1, HOP_LENGTH).T
        frames = torch.cat([hops[:, shift : shift + 1 - hop_count or None] for shift in range(hop_count)])
        frames = frames[: self.window] if padding else frames
        windowed = (frames - frames.mean(0, keepdim=True)) * self.window_function[:, None]
        partial_sums = self.outer_basis @ windowed.reshape(self.window // INNER_SIZE, -1)
        spectrum = self.inner_basis @ partial_sums.reshape(OUTER_SIZE // 2 + 1, 2 * INNER_SIZE, -1)
        power = (spectrum * spectrum).reshape((OUTER_SIZE + 2) * INNER_SIZE, -1)
        return ((self.permuted_filters @ power).T[None] + self.power_floor).log()
