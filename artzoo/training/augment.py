"""Augmentation of cached log-mel frames and of phone labels."""

from functools import cache

import numpy as np
import torch

from artzoo.audio.augmentation import Acoustics, generate_non_speech
from artzoo.core.constants import FRAME_RATE, HOP_LENGTH
from artzoo.core.phones import PHONES, VOWELS, encode_phones
from artzoo.networks.features import Features, compute_band_edges, hertz_to_mel

MAX_LOG_WARP = 0.14  # about the log ratio of male to female vocal tract length
MAX_MASK_FRACTION = 0.12  # of the bands
NON_SPEECH_FRAMES = 4 * FRAME_RATE  # per clip
NON_SPEECH_GAIN_DB = (-50, 40)  # relative to the speech
SUBSTITUTION_PROBABILITY, SIMILAR_PHONE_PROBABILITY = 0.35, 0.7
# Speakers and transcripts mostly disagree within a class, where the audio is also hardest to distinguish.
PHONE_CLASSES = (
    sorted(VOWELS),
    *map(str.split, ("P T K CH", "B D G JH", "F TH S SH HH", "V DH Z ZH", "M N NG", "L R W Y")),
)
SIMILAR_IDS = {phone_id: ids for ids in map(encode_phones, PHONE_CLASSES) for phone_id in ids}


@cache
def _compute_band_centres(band_count: int) -> np.ndarray:
    return 700 * np.expm1(compute_band_edges(band_count)[1:-1] / 1127)


def augment_spectrum(
    log_mel: np.ndarray, rng: np.random.Generator, max_log_warp: float = MAX_LOG_WARP
) -> np.ndarray:
    """Apply random frequency warping, equalisation and band masking to `log_mel`, shaped (frames, bands)."""
    band_count = log_mel.shape[1]
    index, hertz = np.arange(band_count), _compute_band_centres(band_count)
    if rng.random() < 0.7:
        warped = hertz * np.exp(rng.uniform(-max_log_warp, max_log_warp))
        source = np.interp(hertz_to_mel(warped), hertz_to_mel(hertz), index)
        log_mel = log_mel @ (1 - np.abs(index[:, None] - source)).clip(0).astype(np.float32)
    orders = np.arange(1, 5)
    gain = np.cos(np.pi * index[:, None] / band_count * orders) @ rng.normal(0, 0.8 / orders)
    log_mel = log_mel + gain.astype(np.float32)
    if rng.random() < 0.3:
        start = rng.integers(band_count)
        masked = log_mel[:, start : start + 1 + rng.integers(max(round(MAX_MASK_FRACTION * band_count), 1))]
        masked[:] = masked.mean(axis=0)
    return log_mel


def extract_non_speech(features: Features, clip_count: int, acoustics: Acoustics | None) -> np.ndarray:
    """Return log-mel frames of random non-speech sounds, shaped (clip_count, frames, bands)."""
    rng, device = np.random.default_rng(0), next(features.buffers()).device
    clips = (generate_non_speech(NON_SPEECH_FRAMES * HOP_LENGTH, rng, acoustics) for _ in range(clip_count))
    return np.stack(
        [features.extract_raw(torch.tensor(clip[None], device=device))[0].cpu().numpy() for clip in clips]
    )


def draw_non_speech(
    clips: np.ndarray, frame_count: int, level: float, rng: np.random.Generator
) -> np.ndarray:
    """Return `frame_count` frames of a random clip, at a random gain from the peak log power `level`."""
    frames = (rng.integers(clips.shape[1]) + np.arange(frame_count)) % clips.shape[1]
    clip = clips[rng.integers(len(clips))]
    return clip[frames] + np.float32(level - clip.max() + rng.uniform(*NON_SPEECH_GAIN_DB) * np.log(10) / 10)


def substitute_phones(phones: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Replace random phones in (frames,) IDs, so that a model with audio does not trust the transcript."""
    segments = np.cumsum(np.diff(phones, prepend=phones[:1]) != 0)
    ids = np.zeros(segments[-1] + 1, phones.dtype)
    ids[segments] = phones
    for index in np.flatnonzero((rng.random(len(ids)) < SUBSTITUTION_PROBABILITY) & (ids != 0)):
        is_similar = rng.random() < SIMILAR_PHONE_PROBABILITY
        candidates = SIMILAR_IDS[ids[index]] if is_similar else range(1, len(PHONES))
        ids[index] = candidates[int(rng.random() * len(candidates))]
    return ids[segments]
