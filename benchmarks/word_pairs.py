"""Place of articulation in isolated words: minimal pairs among P B M, T D N and K G.

    python benchmarks/word_pairs.py WORDS [-m MODEL]...

WORDS has the recordings and words.csv. Each recording of a word is compared with each recording of its partner,
across speakers. A comparison is correct if the word's own articulator closes further than in the partner.
"""

import argparse
import csv
from collections import defaultdict
from pathlib import Path

import numpy as np

import artzoo
from artzoo.audio import read_audio
from artzoo.core.constants import SAMPLE_RATE
from artzoo.metrics.scores import find_speech_span
from artzoo.zoo.model_card import format_markdown_table

ARTICULATORS = dict.fromkeys("pbm", "lips") | dict.fromkeys("tdn", "tip") | dict.fromkeys("kg", "dorsum")
MARGIN_FRAMES = 10  # a stop's closure is silent, so it lies outside the span of the sound


def measure_closures(model, path, location):
    """Return each articulator's highest position, in z, in the half of the word that has the consonant."""
    samples = read_audio(path)
    trajectory, span = model.predict(samples, SAMPLE_RATE), find_speech_span(samples)
    middle = (span.start + span.stop) // 2
    halves = {
        "initial": (max(span.start - MARGIN_FRAMES, 0), middle),
        "final": (middle, span.stop + MARGIN_FRAMES),
    }
    heights = {
        "lips": trajectory["LLy"] - trajectory["ULy"],
        "tip": trajectory["TTy"],
        "dorsum": trajectory["TDy"],
    }
    return {name: values[slice(*halves[location])].max() for name, values in heights.items()}


def compare_word_pairs(model, directory):
    """Return {articulator: [whether each comparison is correct]}."""
    closures, articulators = defaultdict(list), {}
    for row in csv.DictReader((directory / "words.csv").read_text("utf-8").splitlines()):
        own, other = (ARTICULATORS.get(row[f"{word}_consonant_SAMPA"]) for word in ("target", "alternative"))
        if own and other and own != other:
            pair = row["target"], row["alternative"]
            closures[pair].append(measure_closures(model, directory / row["file"], row["location"]))
            articulators[pair] = own
    results = defaultdict(list)
    for pair, name in articulators.items():
        results[name] += [
            word[name] > partner[name] for word in closures[pair] for partner in closures[pair[::-1]]
        ]
    return results


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("words", type=Path)
    parser.add_argument("-m", "--model", action="append")
    args, rows = parser.parse_args(), []
    for name in args.model or ["w2v-aai", "t-aai", "sm-aai-600ms", "live-aai"]:
        results = compare_word_pairs(artzoo.load(name), args.words)
        groups = [sum(results.values(), []), results["lips"], results["tip"], results["dorsum"]]
        rows.append([f"`{name}`", *(f"{np.mean(group):.1%}" for group in groups)])
    print(
        format_markdown_table(["Model", f"All {len(groups[0])} comparisons", "P B M", "T D N", "K G"], rows)
    )


if __name__ == "__main__":
    main()
