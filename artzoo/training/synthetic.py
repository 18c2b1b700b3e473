"""A small synthetic corpus: phones determine the trajectory, and the trajectory determines the audio.

The audio is a filtered pulse train, not speech. A network learns it in seconds, as a check of training.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np

from artzoo.audio.io import write_audio
from artzoo.core.constants import CHANNELS, FRAME_RATE, HOP_LENGTH, SAMPLE_RATE
from artzoo.core.filesystem import PathLike, atomic_directory, get_cache_directory, write_text
from artzoo.core.geometry import TYPICAL_ADULT
from artzoo.core.hashing import compute_file_digest
from artzoo.core.phones import PHONES, SILENCE, VOWELS, Segment, encode_frame_phones
from artzoo.corpora import Utterance, read_corpus
from artzoo.corpora.sensor_config import SENSOR_CONFIG_FILE
from artzoo.phone_files import write_textgrid
from artzoo.trajectory.base import Trajectory, format_chunks

SYNTHETIC = "synthetic"
PRONUNCIATIONS = {
    **{"we": "W IY", "you": "Y UW", "they": "DH EY", "she": "SH IY", "see": "S IY", "saw": "S AO"},
    **{"make": "M EY K", "take": "T EY K", "feed": "F IY D", "move": "M UW V", "big": "B IH G"},
    **{"red": "R EH D", "new": "N UW", "calm": "K AA M", "cat": "K AE T", "boat": "B OW T"},
    **{"moon": "M UW N", "fish": "F IH SH", "sun": "S AH N", "leaf": "L IY F"},
}
SMOOTHING_KERNEL = np.hanning(11) / np.hanning(11).sum()
# Independent of `seed`, so that a model trained on one corpus transfers to another.
PHONE_TARGETS = np.random.default_rng(0).normal(0, 1.2, (len(PHONES), len(CHANNELS))).clip(-2.5, 2.5)
PHONE_TARGETS[0] = 0


def _sample_sentences(count: int, rng: np.random.Generator) -> list[str]:
    texts: dict[str, None] = {}
    while len(texts) < count:
        texts[" ".join(rng.choice(list(PRONUNCIATIONS), rng.integers(4, 7), replace=False))] = None
    return list(texts)


def _sample_phones(text: str, rng: np.random.Generator) -> list[Segment]:
    phones = [SILENCE, *" ".join(PRONUNCIATIONS[word] for word in text.split()).split(), SILENCE]
    durations = [20 if phone == SILENCE else 12 if phone in VOWELS else 8 for phone in phones]
    edges = (np.cumsum([0, *(durations + rng.integers(-2, 3, len(phones)))]) / FRAME_RATE).tolist()
    return [Segment(*row) for row in zip(edges[:-1], edges[1:], phones, strict=True)]


def _smooth_frames(values: np.ndarray) -> np.ndarray:
    return np.apply_along_axis(np.convolve, 0, values, SMOOTHING_KERNEL, "same")


def _render_audio(
    z_values: np.ndarray, gain: np.ndarray, tilt: float, rng: np.random.Generator
) -> np.ndarray:
    """Each channel weights one cosine of the log spectrum. A frame is one pitch period."""
    hertz = np.fft.rfftfreq(HOP_LENGTH, 1 / SAMPLE_RATE)
    mel_position = np.log1p(hertz / 700) / np.log1p(hertz[-1] / 700)
    basis = np.cos(np.pi * np.arange(1, len(CHANNELS) + 1)[:, None] * mel_position)
    spectra = np.exp(0.3 * z_values @ basis - tilt * mel_position + 1j * hertz**2 / 3e5) * (hertz > 0)
    periods = np.fft.irfft(spectra, HOP_LENGTH) * gain[:, None]
    crossfade = np.arange(HOP_LENGTH) / HOP_LENGTH
    samples = (periods * (1 - crossfade) + np.roll(periods, -1, axis=0) * crossfade).ravel()
    return (0.5 * samples / np.abs(samples).max() + rng.normal(0, 3e-4, len(samples))).astype(np.float32)


def write_corpus(directory: PathLike, speakers: int = 2, sentences: int = 20, seed: int = 0) -> Path:
    """Write `speaker1/sentence_001.wav` and so on, each with a trajectory in mm, a transcript and a TextGrid.

    Args:
        directory: Output directory, which is also returned.
        speakers: Number of speakers.
        sentences: Number of sentences, shared by all speakers. Each lasts about 1.7 s.
        seed: Seed of the sentences, anatomy and noise.
    """
    texts = _sample_sentences(sentences, np.random.default_rng(seed))
    for speaker in range(1, speakers + 1):
        rng = np.random.default_rng([seed, speaker])
        origin = np.tile(rng.uniform(2, 6, 2) * rng.choice([-1, 1], 2), len(CHANNELS) // 2)
        mean = TYPICAL_ADULT.mean + origin + rng.uniform(-0.5, 0.5, len(CHANNELS))
        sd, tilt = TYPICAL_ADULT.sd * rng.uniform(0.7, 1, len(CHANNELS)), rng.uniform(1.5, 2.5)
        # Synchronous by construction. A zoo model cannot estimate an offset from audio that is not speech.
        write_text(Path(directory, f"speaker{speaker}", SENSOR_CONFIG_FILE), "offset_ms: 0\n")
        for number, text in enumerate(texts, start=1):
            phones = _sample_phones(text, rng)
            ids = encode_frame_phones(phones, round(phones[-1].end * FRAME_RATE))
            z_values = _smooth_frames(PHONE_TARGETS[ids] + rng.normal(0, 0.2, (len(ids), len(CHANNELS))))
            trajectory = Trajectory((mean + sd * z_values).astype(np.float32), units="mm")
            stem = Path(directory, f"speaker{speaker}", f"sentence_{number:03}")
            write_text(stem.with_suffix(".csv"), "".join(format_chunks([trajectory])))
            write_text(stem.with_suffix(".txt"), text + "\n")
            write_textgrid(stem.with_suffix(".TextGrid"), phones)
            write_audio(
                stem.with_suffix(".wav"),
                _render_audio(z_values, _smooth_frames(ids > 0), tilt, rng),
                SAMPLE_RATE,
            )
    return Path(directory)


def read_synthetic() -> list[Utterance]:
    """Read the corpus of `data.corpus: synthetic`, generating it in the cache on first use."""
    directory = get_cache_directory() / SYNTHETIC / compute_file_digest(__file__)[:16]
    if not directory.is_dir():
        try:
            with atomic_directory(directory) as temporary:
                write_corpus(temporary, speakers=3, sentences=60)
        except OSError:
            if not directory.is_dir():  # otherwise a concurrent fit created it
                raise
    return [replace(utterance, labelled_by=SYNTHETIC) for utterance in read_corpus(directory)]
