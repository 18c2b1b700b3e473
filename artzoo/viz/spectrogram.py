"""Wide-band spectrogram images."""

import numpy as np

from artzoo.core.constants import SAMPLE_RATE

WINDOW_LENGTH, FFT_SIZE = 128, 256  # samples: an 8 ms window resolves formants, not harmonics
RANGE_DB = 55.0
COLUMNS_PER_SECOND = 500


def compute_spectrogram(samples: np.ndarray, max_columns: int) -> np.ndarray:
    """Return uint8 grey levels shaped (frequencies, columns), with 8 kHz in row 0 and 0 for the peak level."""
    columns = int(np.clip(len(samples) * COLUMNS_PER_SECOND // SAMPLE_RATE, 1, max_columns))
    centres = ((np.arange(columns) + 0.5) * len(samples) / columns).astype(int)
    emphasised = np.pad(np.diff(samples, prepend=samples[:1]), WINDOW_LENGTH // 2)
    windows = np.lib.stride_tricks.sliding_window_view(emphasised, WINDOW_LENGTH)[centres]
    decibels = 20 * np.log10(np.abs(np.fft.rfft(windows * np.hanning(WINDOW_LENGTH), FFT_SIZE)) + 1e-9)
    attenuation = max(decibels.max(), -100) - decibels  # the floor keeps digital silence white
    return (255 * (attenuation / RANGE_DB).clip(0, 1)).astype(np.uint8).T[::-1]
