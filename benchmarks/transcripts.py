"""Aligner acceptance rates for correct and incorrect transcripts, on a sample of LibriSpeech."""

import argparse
import random
from collections import Counter
from pathlib import Path

import numpy as np

from artzoo.align.aligner import align
from artzoo.audio.io import is_audio_file, read_audio
from artzoo.core.errors import InputError

SNR_DB = 10


def is_accepted(samples: np.ndarray, words: list[str]) -> bool:
    try:
        align(samples, " ".join(words))
    except InputError:
        return False
    return True


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("librispeech", type=Path)
    parser.add_argument("--count", type=int, default=40)
    args = parser.parse_args()
    rows = [
        line.split()
        for path in sorted(args.librispeech.rglob("*.trans.txt"))
        for line in path.read_text("utf-8").splitlines()
    ]
    audio = {path.stem: path for path in args.librispeech.rglob("*") if is_audio_file(path)}
    accepted_counts: Counter[str] = Counter()
    for name, *words in random.Random(0).sample(rows, args.count):
        samples = read_audio(audio[name])
        noise = np.random.default_rng(0).normal(0, samples.std() / 10 ** (SNR_DB / 20), len(samples))
        other_words = min(
            (row[1:] for row in rows if row[0] != name), key=lambda tokens: abs(len(tokens) - len(words))
        )
        middle = len(words) // 2
        for case, audio_samples, transcript in (
            ("correct", samples, words),
            (f"correct, white noise at {SNR_DB} dB SNR", samples + noise, words),
            ("another utterance's, same word count", samples, other_words),
            ("first half only", samples, words[:middle]),
            ("one word substituted", samples, [*words[:middle], other_words[0], *words[middle + 1 :]]),
        ):
            accepted_counts[case] += is_accepted(audio_samples, transcript)
    for case, count in accepted_counts.items():
        print(f"{case}: {count} of {args.count} accepted")


if __name__ == "__main__":
    main()
