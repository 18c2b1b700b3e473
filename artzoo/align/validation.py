"""Speech detection, and rejection of alignments whose transcript does not match the audio."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from artzoo.core.constants import FRAME_RATE, HOP_LENGTH
from artzoo.core.errors import InputError

FFT_BATCH_SIZE = 30 * FRAME_RATE  # frames
PAUSE_MARGIN_FRAMES = 30  # retained on each side of speech

# Costs are negated pocketsphinx acoustic scores per frame. docs/phones.md gives the acceptance rates.
MAX_MEAN_COST, MAX_PHONE_COST = 41.0, 50.0
MAX_LOCAL_COST, LOCAL_WINDOW_FRAMES, UNALIGNED_COST = 70.0, 2 * FRAME_RATE, 100.0
OVERLONG_FRAMES, OVERLONG_RATIO, OVERLONG_COST = 25, 3.5, 30.0
UNALIGNED_TOLERANCE_FRAMES, MAX_UNALIGNED_RATIO = 12, 0.35
OMISSION_COST, MAX_OMISSION_RATIO = 44.0, 0.12


class AlignedPhone(NamedTuple):
    phone: str
    frame_count: int
    cost: float  # summed over frames
    word_index: int | None  # None for a pause


def build_alignment_error(cause: str) -> InputError:
    return InputError(f"The transcript does not fit the audio: {cause}. It must be complete and verbatim.")


def split_frames(samples: np.ndarray) -> np.ndarray:
    """Return the complete 10 ms frames of 16 kHz `samples`, shaped (frames, HOP_LENGTH)."""
    return samples[: len(samples) // HOP_LENGTH * HOP_LENGTH].reshape(-1, HOP_LENGTH)


def build_windows(values: np.ndarray, half_width: int) -> np.ndarray:
    return sliding_window_view(np.pad(values, half_width, mode="edge"), 2 * half_width + 1)


def measure_band_levels(frames: np.ndarray) -> np.ndarray:
    """Return (frames, 2) levels in dB, of the 200-1200 Hz vowel band and the band above. Mains hum is excluded."""
    powers = []
    for batch in np.array_split(frames, len(frames) // FFT_BATCH_SIZE + 1):
        spectra = np.abs(np.fft.rfft(batch * np.hanning(HOP_LENGTH))) ** 2  # 100 Hz bins
        powers.append(np.add.reduceat(spectra, [2, 13], axis=1))
    return 10 * np.log10(np.concatenate(powers) + 1e-100)


def detect_activity(levels_db: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return masks of the frames near signal above the noise floor, and of those at vowel level."""
    declicked = np.stack([np.median(build_windows(band, 4), axis=1) for band in levels_db.T], axis=1)
    snr_db = declicked - np.maximum(np.percentile(declicked, 5, axis=0), declicked.max(axis=0) - 60)
    is_audible = snr_db.max(axis=1) > 6
    if not is_audible.any():
        return is_audible, is_audible
    vowel_db = np.percentile(snr_db[is_audible, 0], 90)
    is_loud = snr_db[:, 0] > max(vowel_db - 22, vowel_db / 2)
    return build_windows(is_audible, PAUSE_MARGIN_FRAMES).max(axis=1), is_loud


def detect_voicing(frames: np.ndarray) -> np.ndarray:
    """Return a mask of the frames within 3 frames of a pitch of 70 to 440 Hz."""
    decimated = np.diff(frames.reshape(-1, 4).mean(axis=1, dtype=np.float64), prepend=0)  # 4 kHz
    size, lags = HOP_LENGTH, np.arange(9, 58)
    windows = sliding_window_view(np.pad(decimated, 3 * size // 8), size)[:: size // 4]
    autocorrelation = np.fft.irfft(np.abs(np.fft.rfft(windows, 256)) ** 2)
    is_periodic = (autocorrelation[:, lags] / (1 - lags / size)).max(axis=1) > 0.6 * autocorrelation[:, 0]
    return build_windows(is_periodic, 3).max(axis=1)


def validate_alignment(phones: Sequence[AlignedPhone], is_voiced: np.ndarray, times: np.ndarray) -> None:
    """Raise InputError if the acoustic cost, or the voiced fraction without words, is too high."""
    lengths = np.array([phone.frame_count for phone in phones])
    phone_costs = np.array([phone.cost for phone in phones]) / lengths
    in_word = np.array([phone.word_index is not None for phone in phones])
    costs, is_speech = np.repeat(phone_costs, lengths), np.repeat(in_word, lengths)
    # An overlong, high-cost phone spans words that the transcript omits.
    max_length = max(OVERLONG_FRAMES, OVERLONG_RATIO * np.median(lengths[in_word]) if in_word.any() else 0)
    is_overlong = (lengths > max_length) & (phone_costs > OVERLONG_COST)
    is_unaligned = is_voiced & np.repeat(~in_word | is_overlong, lengths)
    if is_unaligned.sum() > UNALIGNED_TOLERANCE_FRAMES:
        # Hesitations and lengthened phones cost less than omitted words, so they get the higher limit.
        limit = MAX_OMISSION_RATIO if costs[is_unaligned].mean() > OMISSION_COST else MAX_UNALIGNED_RATIO
        if is_unaligned.sum() > limit * is_voiced.sum():
            raise build_alignment_error(f"it omits the speech near {np.median(times[is_unaligned]):.1f} s")
    is_scored = is_speech | is_voiced
    if not is_scored.any():
        return
    width = min(LOCAL_WINDOW_FRAMES, is_scored.sum())
    local_costs = sliding_window_view(np.where(is_unaligned, UNALIGNED_COST, costs)[is_scored], width).mean(1)
    # Long, low-cost phones can mask a mismatch in one of these three means, but rarely in all.
    frame_cost = max(costs[mask].mean() for mask in (is_scored, is_voiced) if mask.any())
    phone_cost = phone_costs[in_word].mean() if in_word.any() else 0
    if frame_cost > MAX_MEAN_COST or phone_cost > MAX_PHONE_COST or local_costs.max() > MAX_LOCAL_COST:
        time = times[is_scored][local_costs.argmax() + width // 2]
        raise build_alignment_error(f"the words near {time:.1f} s differ, or are masked by noise")
