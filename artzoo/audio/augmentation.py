"""Reverberation, additive noise, band limiting and non-speech sounds, for 16 kHz audio."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import scipy.fft
import scipy.signal

from artzoo.audio.io import is_audio_file, read_audio
from artzoo.core.constants import SAMPLE_RATE
from artzoo.core.errors import InputError

WAVETABLE_SIZE = 2**14


@dataclass(frozen=True, eq=False)
class Acoustics:
    """Recorded room impulse responses and noises, by file stem."""

    rooms: dict[str, np.ndarray]
    noises: dict[str, np.ndarray]


@cache
def read_acoustics(directory: str | Path, split: str = "train") -> Acoustics:
    """Read the audio files in `directory`/rooms/`split` and `directory`/noise/`split`."""
    recordings = []
    for path in (Path(directory, kind, split) for kind in ("rooms", "noise")):
        recordings.append(
            {file.stem: read_audio(file) for file in sorted(path.glob("*")) if is_audio_file(file)}
        )
        if not recordings[-1]:
            raise InputError(f"acoustics: {path} contains no audio files.")
    return Acoustics(*recordings)


def _choose_recording(recordings: dict[str, np.ndarray], rng: np.random.Generator) -> np.ndarray:
    return list(recordings.values())[rng.integers(len(recordings))]


def convolve_room(samples: np.ndarray, response: np.ndarray) -> np.ndarray:
    """Convolve with an impulse response, less the delay of its direct sound."""
    delay = int(np.argmax(np.abs(response) >= np.abs(response).max() / 3))
    return scipy.signal.oaconvolve(samples, response / np.linalg.norm(response))[delay : delay + len(samples)]


def add_reverberation(
    samples: np.ndarray, rt60: float, direct_db: float, rng: np.random.Generator
) -> np.ndarray:
    """Convolve with exponentially decaying noise: `rt60` in seconds, direct-to-reverberant ratio in dB."""
    seconds = np.arange(round(rt60 * SAMPLE_RATE)) / SAMPLE_RATE
    response = rng.standard_normal(len(seconds)) * 10 ** (-3 * seconds / rt60)
    response /= np.linalg.norm(response)
    response[0] = 10 ** (direct_db / 20)
    response = (response / np.linalg.norm(response)).astype(np.float32)
    return scipy.signal.oaconvolve(samples, response)[: len(samples)]


def generate_noise(sample_count: int, slope: float, rng: np.random.Generator) -> np.ndarray:
    """Return noise with power proportional to frequency ** -slope: 0 is white, 1 pink, 2 brown."""
    size = scipy.fft.next_fast_len(sample_count + 2, real=True)
    tilt = np.maximum(scipy.fft.rfftfreq(size, 1 / SAMPLE_RATE), 100).astype(np.float32) ** (-slope / 2)
    return scipy.fft.irfft(scipy.fft.rfft(rng.standard_normal(size, np.float32)) * tilt, size)[:sample_count]


def loop_recording(recording: np.ndarray, sample_count: int, rng: np.random.Generator) -> np.ndarray:
    """Return `sample_count` samples from a random start, wrapping around."""
    return np.resize(np.roll(recording, rng.integers(len(recording))), sample_count)


def mix_noise(samples: np.ndarray, noise: np.ndarray, snr_db: float) -> np.ndarray:
    """Add `noise` of the same length at a signal-to-noise ratio over the whole recording."""
    return samples + noise * np.float32(samples.std() / max(noise.std(), 1e-6) * 10 ** (-snr_db / 20))


def simulate_narrowband(samples: np.ndarray) -> np.ndarray:
    """Resample to 8 kHz and back."""
    downsampled = scipy.signal.resample_poly(samples, 1, 2, window=("kaiser", 8.0))
    return scipy.signal.resample_poly(downsampled, 2, 1, window=("kaiser", 8.0))[: len(samples)]


def _draw_noise(sample_count: int, rng: np.random.Generator, acoustics: Acoustics | None) -> np.ndarray:
    if acoustics and rng.random() < 0.7:
        return loop_recording(_choose_recording(acoustics.noises, rng), sample_count, rng)
    return generate_noise(sample_count, max(rng.uniform(-1, 2), 0), rng)


def augment_randomly(
    samples: np.ndarray, rng: np.random.Generator, acoustics: Acoustics | None = None
) -> np.ndarray:
    """Apply a random subset of the augmentations. Without `acoustics`, rooms and noises are all simulated."""
    if is_reverberant := rng.random() < 0.55:
        if acoustics and rng.random() < 0.7:
            samples = convolve_room(samples, _choose_recording(acoustics.rooms, rng))
        else:
            samples = add_reverberation(samples, rng.uniform(0.12, 0.7), rng.uniform(-15, 10), rng)
    if rng.random() < (0.35 if is_reverberant else 0.8):
        samples = mix_noise(samples, _draw_noise(len(samples), rng, acoustics), rng.uniform(3, 24))
    if rng.random() < 0.2:
        samples = simulate_narrowband(samples)
    return samples.astype(np.float32)


def _synthesise_tone(hertz: np.ndarray, amplitudes: np.ndarray) -> np.ndarray:
    """Return a tone with the fundamental `hertz` at each sample, and the harmonics of `amplitudes`."""
    below_nyquist = amplitudes[: int(SAMPLE_RATE / 2 / hertz.max())]
    wavetable = scipy.fft.irfft(np.append(0, below_nyquist) * 0.5j * WAVETABLE_SIZE, WAVETABLE_SIZE)
    return wavetable[(hertz.cumsum() * WAVETABLE_SIZE / SAMPLE_RATE).astype(int) % WAVETABLE_SIZE]


def generate_notes(sample_count: int, rng: np.random.Generator) -> np.ndarray:
    """Return a random sequence of beeps, instrument-like notes, chords or claps."""
    samples, start = np.zeros(sample_count, np.float32), 0
    is_percussive, decay_rate = rng.random() < 0.2, rng.choice([0, 2, 8])
    harmonics = np.arange(1, rng.choice([1, 1, 3, 6, 12, 60, 60]) + 1)
    amplitudes = rng.uniform(rng.random(), 1, len(harmonics)) / harmonics ** rng.uniform(0.5, 2)
    base_hertz = np.exp(rng.uniform(np.log(80), np.log(2500 / len(harmonics) ** 0.4)))
    voice_count, vibrato_depth = rng.choice([1, 1, 2, 3, 5]), max(rng.uniform(-0.015, 0.015), 0)
    while start < sample_count:
        length = min(int(np.exp(rng.uniform(-2.5, 1)) * SAMPLE_RATE), sample_count - start)
        seconds = np.arange(length) / SAMPLE_RATE
        if is_percussive:
            note = rng.standard_normal(length) * np.exp(-seconds * rng.uniform(10, 150))
        else:
            contour = base_hertz * (1 + vibrato_depth * np.sin(2 * np.pi * rng.uniform(4, 7) * seconds))
            ratios = 2 ** (rng.integers(-7, 19, voice_count) / 12)
            tones = [_synthesise_tone(contour * ratio, amplitudes) for ratio in ratios]
            note = np.sum(tones, axis=0) * np.exp(-decay_rate * seconds)
        samples[start : start + length] = note
        start += length + int(max(rng.uniform(-0.6, 0.4), 0) * SAMPLE_RATE)
    return samples


def generate_non_speech(
    sample_count: int, rng: np.random.Generator, acoustics: Acoustics | None = None
) -> np.ndarray:
    """Return a random sound with no speech in it, with an SD of about 1."""
    if rng.random() < 0.45:
        samples = _draw_noise(sample_count, rng, acoustics)
    elif rng.random() < 0.5:
        samples = generate_notes(sample_count, rng)
    else:
        samples = augment_randomly(generate_notes(sample_count, rng), rng, acoustics)
    return samples / max(samples.std(), 1e-6)
