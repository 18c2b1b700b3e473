"""Lip closure, pucker and silence criteria of the blendshapes, on the test sentences of unseen speakers."""

import numpy as np
from phone_tokens import cut_tokens, load_split, parse_arguments, predict_sentences

import artzoo
from artzoo.audio.io import is_audio_file, read_audio
from artzoo.core.constants import SAMPLE_RATE
from artzoo.corpora.loading import LoadedUtterance
from artzoo.models import Model
from artzoo.trajectory import Trajectory
from artzoo.zoo.model_card import format_markdown_table

FRAME_RATES = (100, 60, 30)
OPEN_VOWELS = ("AA", "AE", "AO", "AW", "AY")
CLOSURE_TOLERANCE = 0.02
SILENCE_SECONDS, BACKGROUND_RMS = 3, 0.003  # -50 dB relative to full scale


def detect_closed_lips(face: Trajectory) -> np.ndarray:
    gap = face["jawOpen"] - face["mouthClose"] + face["mouthLowerDownLeft"] + face["mouthUpperUpLeft"]
    return gap < CLOSURE_TOLERANCE


def score_speech(model: Model, utterances: list[LoadedUtterance]) -> dict[str, str]:
    sentences, scores = list(predict_sentences(model, utterances)), {}
    for rate in FRAME_RATES:
        tokens, vowels = [], []
        for trajectory, phones in sentences:
            face = trajectory.resample(rate).to_blendshapes()
            tokens += cut_tokens(
                np.column_stack([detect_closed_lips(face), face["mouthPucker"]]), rate, phones
            )
            # At a low rate, the middle frame of a token may be far from its midpoint.
            midpoints = [(start + end) / 2 for start, end, phone in phones if phone in OPEN_VOWELS]
            vowels += [*detect_closed_lips(face)[np.rint(np.multiply(midpoints, rate)).astype(int)]]
        stops = [token.values[:, 0].any() for token in tokens if token.phone in ("P", "B", "M")]
        scores[f"P B M closed, {rate} Hz (goal: 90%)"] = f"{np.mean(stops):.0%} of {len(stops)}"
        scores[f"Open vowels closed, {rate} Hz (goal: under 5%)"] = f"{np.mean(vowels):.0%} of {len(vowels)}"
        if rate == FRAME_RATES[0]:
            uw, iy = ([token.midpoint[1] for token in tokens if token.phone == name] for name in ("UW", "IY"))
    return scores | {"Mean `mouthPucker`, UW and IY": f"{np.mean(uw):.2f} and {np.mean(iy):.2f}"}


def score_silence(model: Model, signals: dict[str, list[np.ndarray]]) -> dict[str, str]:
    scores = {}
    for name, clips in signals.items():
        values = np.concatenate([model.predict(clip, SAMPLE_RATE).to_blendshapes().values for clip in clips])
        scores[f"Largest coefficient in {name}, 95th percentile"] = f"{np.percentile(values.max(1), 95):.2f}"
    return scores


def main() -> None:
    data_directory, model_names = parse_arguments(__doc__, ("t-aai", "sm-aai-600ms", "live-aai"))
    utterances, sample_count = load_split(data_directory, "mocha", "test"), SILENCE_SECONDS * SAMPLE_RATE
    noise_paths = sorted(filter(is_audio_file, (data_directory / "acoustics" / "noise" / "test").iterdir()))
    noises = [read_audio(path)[:sample_count] for path in noise_paths]
    signals = {
        "digital silence": [np.zeros(sample_count)],
        "quiet white noise": [np.random.default_rng(0).normal(0, BACKGROUND_RMS, sample_count)],
        "quiet real noise": [noise * BACKGROUND_RMS / (noise.std() + 1e-9) for noise in noises],
    }
    columns = {}
    for name in model_names:
        model = artzoo.load(name)
        columns[f"`{name}`"] = scores = score_speech(model, utterances) | score_silence(model, signals)
    rows = [[label, *(column[label] for column in columns.values())] for label in scores]
    print(format_markdown_table(["Criterion", *columns], rows))


if __name__ == "__main__":
    main()
