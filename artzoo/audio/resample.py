"""A low-latency polyphase resampler to 16 kHz, shared by offline and streaming inference."""

import math
from functools import lru_cache

import numpy as np

from artzoo.core.constants import SAMPLE_RATE

ZERO_CROSSINGS = 16  # each side: 1 ms of delay from 16 kHz up, 2 ms from 8 kHz
KAISER_BETA = 7.0
GATHER_BATCH_SIZE = 4096  # limits the memory of gathered windows


@lru_cache(maxsize=8)
def _build_filter_bank(up: int, down: int) -> np.ndarray:
    """Return one filter per phase: row p is for outputs p / up of a sample after an input sample."""
    cutoff = min(1.0, up / down)
    half_width = math.ceil(ZERO_CROSSINGS / cutoff)
    distance = np.arange(1 - half_width, half_width + 1) - np.arange(up)[:, None] / up
    bank = np.sinc(cutoff * distance) * np.i0(KAISER_BETA * np.sqrt(1 - (distance / half_width) ** 2))
    return (bank / bank.sum(axis=1, keepdims=True)).astype(np.float32)


class Resampler:
    """Output sample n is the signal at n / 16000 s, and is emitted `delay` seconds after that time."""

    def __init__(self, sample_rate: int) -> None:
        divisor = math.gcd(sample_rate, SAMPLE_RATE)
        self._up, self._down = SAMPLE_RATE // divisor, sample_rate // divisor
        self._bank = _build_filter_bank(self._up, self._down)
        self._half_width = 0 if sample_rate == SAMPLE_RATE else self._bank.shape[1] // 2
        self._buffer = np.zeros(max(self._half_width - 1, 0), np.float32)
        self._position = 0  # start of the next window in `_buffer`, in units of 1 / up sample
        self.delay = (self._half_width + 1) / sample_rate if self._half_width else 0.0

    def push(self, samples: np.ndarray) -> np.ndarray:
        """Append mono float32 `samples` and return the output samples that are complete."""
        if not self._half_width:
            return samples
        buffer = np.concatenate([self._buffer, samples])
        window_count = len(buffer) - 2 * self._half_width + 1
        count = max(0, -((self._position - window_count * self._up) // self._down))
        output = self._apply_filter(buffer, count) if count else buffer[:0]
        consumed, self._position = divmod(self._position + count * self._down, self._up)
        self._buffer = buffer[consumed:].copy()
        return output

    def flush(self) -> np.ndarray:
        return self.push(np.zeros(self._half_width, np.float32))

    def _apply_filter(self, buffer: np.ndarray, count: int) -> np.ndarray:
        width = 2 * self._half_width  # sliding_window_view's overhead would dominate small blocks
        windows = np.ndarray(
            (len(buffer) - width + 1, width), buffer.dtype, buffer, strides=2 * buffer.strides
        )
        output = np.empty(count, np.float32)
        if count >= 32 * self._up:  # for large blocks, one strided pass per phase is faster
            for offset in range(self._up):
                start, phase = divmod(self._position + offset * self._down, self._up)
                view = output[offset :: self._up]
                np.einsum("nk,k->n", windows[start :: self._down][: len(view)], self._bank[phase], out=view)
            return output
        for offset in range(0, count, GATHER_BATCH_SIZE):
            view = output[offset : offset + GATHER_BATCH_SIZE]
            starts, phases = np.divmod(
                self._position + (offset + np.arange(len(view))) * self._down, self._up
            )
            np.einsum("nk,nk->n", windows[starts], self._bank[phases], out=view)
        return output
