"""Phone tokens of measured or predicted trajectories, for the benchmarks of the drawn mouth and of avatars."""

import argparse
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np

from artzoo.core.phones import SILENCE, VOWELS, Segment
from artzoo.corpora import read_corpus
from artzoo.corpora.loading import LoadedUtterance, load_utterances
from artzoo.corpora.splits import split_by_number
from artzoo.metrics.scores import compute_mean_and_sd
from artzoo.models import Model
from artzoo.pretraining.teacher_data import remove_drift
from artzoo.trajectory import Trajectory

SPLITS = ("train", "validation", "test")
OFFSETS_MS = {"usc-timit": 20, "mocha": 0}
MIN_VOWEL_SECONDS = 0.08  # a shorter vowel overlaps the closures of its neighbours
PREVOCALIC_ONLY = ("T", "D", "N", "L")  # in other positions, these often have no tongue tip contact

Sentence = tuple[Trajectory, Sequence[Segment]]


class Token(NamedTuple):
    phone: str
    values: np.ndarray  # (frames, channels)
    is_target: bool  # a long vowel, or a consonant in a position where its contact is expected

    @property
    def midpoint(self) -> np.ndarray:
        return self.values[len(self.values) // 2]


def add_data_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", type=Path, help="directory with ema/usc-timit, ema/mocha and acoustics")


def parse_arguments(description: str, default_models: Sequence[str]) -> tuple[Path, Sequence[str]]:
    """Return the data directory and the model sources that the command line gives."""
    add_data_option(parser := argparse.ArgumentParser(description=description))
    parser.add_argument("-m", "--model", action="append", help=f"repeatable; default: {default_models}")
    args = parser.parse_args()
    return args.data, args.model or default_models


def load_split(data: Path, corpus: str, split: str) -> list[LoadedUtterance]:
    utterances = read_corpus(data / "ema" / corpus, {"offset_ms": OFFSETS_MS[corpus]})
    return list(load_utterances(split_by_number(utterances)[SPLITS.index(split)], require_phones=True))


def standardise_sentences(utterances: Sequence[LoadedUtterance]) -> Iterator[Sentence]:
    """Yield measured EMA in each speaker's z units, after drift removal, with its phones."""
    for _, group in groupby(utterances, lambda item: item.utterance.speaker):
        items = list(group)
        pairs = list(zip(items, remove_drift(items), strict=True))
        mean, sd = compute_mean_and_sd(np.concatenate([values[item.span] for item, values in pairs]))
        for item, values in pairs:
            yield Trajectory(((values - mean) / sd).astype(np.float32)), item.recording.phones or ()


def predict_sentences(model: Model, utterances: Sequence[LoadedUtterance]) -> Iterator[Sentence]:
    for item in utterances:
        yield model.predict(item.recording.audio, model.sample_rate), item.recording.phones or ()


def cut_tokens(values: np.ndarray, rate: float, phones: Sequence[Segment]) -> Iterator[Token]:
    """Yield each phone's rows of `values`, between the frames nearest its boundaries. Gaps are skipped."""
    for (start, end, phone), following in zip(phones, [*(p.phone for p in phones[1:]), SILENCE], strict=True):
        rows = values[round(start * rate) : round(end * rate) + 1]
        if phone in VOWELS:
            is_target = round(end - start, 3) >= MIN_VOWEL_SECONDS
        else:
            is_target = phone not in PREVOCALIC_ONLY or following in VOWELS
        if phone != SILENCE and len(rows) and np.isfinite(rows).all():
            yield Token(phone, rows, is_target)
