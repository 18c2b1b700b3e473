"""CC loss under recording conditions, and movement on sounds that are not speech.

    python benchmarks/robustness.py EMA ACOUSTICS [-m MODEL]...

EMA is a corpus whose test sentences are scored, over the speech span of the clean audio. ACOUSTICS has
rooms/test and noise/test, which no model was trained on.
"""

import argparse
from functools import partial

import numpy as np
import scipy.signal

import artzoo
from artzoo.audio import augmentation
from artzoo.core.constants import FRAME_RATE, HOP_LENGTH, SAMPLE_RATE
from artzoo.corpora import read_corpus
from artzoo.corpora.loading import load_utterances
from artzoo.corpora.splits import split_by_number
from artzoo.metrics.scores import compute_correlation, compute_nanmean
from artzoo.zoo.model_card import format_markdown_table

TIMES = np.arange(10 * SAMPLE_RATE) / SAMPLE_RATE
BEEP = 0.9 * np.sin(2 * np.pi * 1000 * TIMES[: SAMPLE_RATE // 2])
CLAP = np.random.default_rng(0).uniform(-0.9, 0.9, len(BEEP)) * np.exp(-30 * TIMES[: len(BEEP)])


def prepend_sound(sound, samples, rng):
    """The speech follows at once, with its peak 30 dB below the sound's."""
    return np.concatenate([sound, samples * 0.9 * 10**-1.5 / np.abs(samples).max()])


def build_conditions(acoustics):
    """Return {name: (transform, sample rate of its result, maximum CC loss)}."""
    noises = list(acoustics.noises.values())
    rooms = [response for name, response in acoustics.rooms.items() if name.startswith("residential")]

    def add_real_noise(samples, rng):
        noise = augmentation.loop_recording(noises[rng.integers(len(noises))], len(samples), rng)
        return augmentation.mix_noise(samples, noise, 10)

    def add_white_noise(samples, rng):
        return augmentation.mix_noise(samples, rng.standard_normal(len(samples)), 15)

    def add_real_room(samples, rng):
        return augmentation.convolve_room(samples, rooms[rng.integers(len(rooms))])

    def convert_to_stereo(samples, rng):
        return scipy.signal.resample_poly(samples, 441, 160)[:, None] * (1, 0.7)

    conditions = {
        "a loud beep before quiet speech": (partial(prepend_sound, BEEP), 0.02),
        "a loud clap before quiet speech": (partial(prepend_sound, CLAP), 0.02),
        "real noise at 10 dB SNR": (add_real_noise, 0.04),
        "a real room in a home": (add_real_room, 0.05),
        "int16 samples": (lambda x, rng: np.rint(x.clip(-1, 1) * 32_767).astype(np.int16), 0.005),
        "30 dB quieter": (lambda x, rng: x * 10**-1.5, 0.01),
        "DC offset of 0.05": (lambda x, rng: x + 0.05, 0.01),
        "6 s of digital silence first": (lambda x, rng: np.pad(x, (6 * SAMPLE_RATE, 0)), 0.02),
        "white noise at 15 dB SNR": (add_white_noise, 0.05),
        "simulated room, RT60 0.3 s, DRR 0 dB": (
            lambda x, rng: augmentation.add_reverberation(x, 0.3, 0, rng),
            0.05,
        ),
        "simulated room, RT60 0.3 s, DRR -10 dB": (
            lambda x, rng: augmentation.add_reverberation(x, 0.3, -10, rng),
            0.05,
        ),
    }
    return {name: (transform, SAMPLE_RATE, limit) for name, (transform, limit) in conditions.items()} | {
        "44.1 kHz stereo": (convert_to_stereo, 44_100, 0.005),
        "sampled at 8 kHz": (lambda x, rng: scipy.signal.resample_poly(x, 1, 2), 8_000, 0.04),
    }


def compute_cc(item, values):
    return compute_nanmean(compute_correlation(values[item.span], item.speech_values))


def score_condition(model, items, transform=lambda x, rng: x, rate=SAMPLE_RATE):
    rng, scores = np.random.default_rng(0), []
    for item in items:
        samples = transform(item.recording.audio, rng)
        added_frames = round((len(samples) / rate - len(item.recording.audio) / SAMPLE_RATE) * FRAME_RATE)
        scores.append(compute_cc(item, model.predict(samples, rate).values[added_frames:]))
    return np.mean(scores)


def measure_long_recording_loss(model, items):
    """Repeat one speaker's recordings for ten minutes, and return the CC loss of the last repetition."""
    items = [item for item in items if item.utterance.speaker == items[0].utterance.speaker]
    audio = np.concatenate(
        [np.pad(i.recording.audio, (0, -len(i.recording.audio) % HOP_LENGTH)) for i in items]
    )
    ends = np.cumsum([len(item.recording.track) for item in items])
    values = model.predict(np.tile(audio, 600 * SAMPLE_RATE // len(audio) + 1), SAMPLE_RATE).values[
        -ends[-1] :
    ]
    return score_condition(model, items) - np.mean(list(map(compute_cc, items, np.split(values, ends[:-1]))))


def build_non_speech(acoustics):
    """Return {name: clips}. The music is synthetic: chords and a melody with vibrato."""
    rng, room = np.random.default_rng(0), next(iter(acoustics.rooms.values()))
    music = []
    for _ in range(5):
        semitones = np.repeat(rng.choice([0, 2, 4, 5, 7, 9, 11, 12], (4, 20)), len(TIMES) // 20, axis=1)
        hertz = (
            131 * 2 ** (semitones / 12 + [[0], [0], [1], [2]]) * (1 + 0.005 * np.sin(2 * np.pi * 5 * TIMES))
        )
        notes = scipy.signal.sawtooth(2 * np.pi * hertz.cumsum(axis=1) / SAMPLE_RATE).sum(axis=0)
        music.append(augmentation.convolve_room(0.05 * notes * np.exp(-4 * (TIMES % 0.5)), room))
    return {
        "real noise": list(acoustics.noises.values()),
        "tones": [
            0.3 * np.sin(2 * np.pi * hertz * TIMES) * (TIMES % 1 < 0.6) for hertz in (220, 440, 1000, 3000)
        ],
        "synthetic music": music,
        "room tone": [1e-3 * augmentation.generate_noise(len(TIMES), slope, rng) for slope in (0, 1, 2)],
    }


def measure_movement(model, clips):
    return np.mean([model.predict(clip, SAMPLE_RATE).values.std(axis=0).mean() for clip in clips])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("ema")
    parser.add_argument("acoustics")
    parser.add_argument("-m", "--model", action="append")
    args = parser.parse_args()
    names = args.model or ["t-aai", "sm-aai-600ms", "live-aai"]
    models, acoustics = list(map(artzoo.load, names)), augmentation.read_acoustics(args.acoustics, "test")
    items = list(load_utterances(split_by_number(read_corpus(args.ema))[2]))
    clean = np.array([score_condition(model, items) for model in models])
    rows = [
        (f"CC lost: {name}", clean - [score_condition(model, items, *condition) for model in models], limit)
        for name, (*condition, limit) in build_conditions(acoustics).items()
    ]
    rows.append(("CC lost: after ten minutes", [measure_long_recording_loss(m, items) for m in models], 0.02))
    for name, clips in build_non_speech(acoustics).items():
        rows.append((f"SD in z, with no speech: {name}", [measure_movement(m, clips) for m in models], 0.15))
    cells = [[name, *(f"{value:z.3f}" for value in values), str(limit)] for name, values, limit in rows]
    print(format_markdown_table(["Condition", *(f"`{name}`" for name in names), "Limit"], cells))


if __name__ == "__main__":
    main()
