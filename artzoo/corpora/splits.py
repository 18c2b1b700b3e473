"""Dataset splits that keep all repetitions of a sentence together, across speakers."""

import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from hashlib import sha256

import numpy as np

from artzoo.core.errors import InputError
from artzoo.corpora.utterance import Utterance

POOLED_WEIGHT = 0.25  # weight of the whole corpus's squared error, relative to one speaker's
MAX_REFINEMENT_PASSES = 10


def match_sentence_id(stem: str, pattern: str) -> str:
    try:
        match = re.search(pattern, stem)
    except re.error as error:
        raise InputError(f"The sentence pattern '{pattern}' is not a regular expression: {error}.") from error
    groups = [group for group in (match.groups() or [match[0]]) if group] if match else []
    if not groups:
        raise InputError(
            f"The sentence pattern '{pattern}' does not match {stem!r}. It must match the sentence ID in "
            r"every file stem, as '_(\d+)$' matches 07 in happy_07."
        )
    return " ".join(str(int(group)) if group.isdecimal() else group for group in groups)


@lru_cache(maxsize=4096)  # speakers repeat the same sentences
def _normalise_text(text: str) -> str:
    text = re.sub("['\u2019]", "", unicodedata.normalize("NFKC", text).casefold())
    return " ".join("".join(c if unicodedata.category(c)[0] in "LMN" else " " for c in text).split())


def get_sentence_id(utterance: Utterance, pattern: str | None = None) -> str:
    """Return the match of `pattern` in the stem; else the corpus's sentence ID, the text, or the stem."""
    if pattern:
        return match_sentence_id(utterance.name, pattern)
    return utterance.sentence or _normalise_text(utterance.text or "") or utterance.name


def _assign_splits(repetitions: Sequence[Counter[str]], fractions: np.ndarray) -> list[int]:
    """Return a split index per sentence, minimising the squared error of each speaker's split sizes."""
    # Row 0 of `residuals` is the whole corpus.
    speaker_rows = {speaker: row for row, speaker in enumerate(sorted(set().union(*repetitions)), start=1)}
    rows = [np.array([0, *(speaker_rows[speaker] for speaker in sorted(counts))]) for counts in repetitions]
    sizes = [
        np.array([counts.total() * math.sqrt(POOLED_WEIGHT), *(counts[s] for s in sorted(counts))])
        for counts in repetitions
    ]
    residuals = np.zeros((len(speaker_rows) + 1, len(fractions)))
    assignment = [0] * len(repetitions)

    def compute_costs(sentence: int) -> np.ndarray:
        """Half the increase in squared error from moving `sentence` to each split."""
        size = sizes[sentence]
        gradient = size @ residuals[rows[sentence]]
        costs = gradient - gradient[assignment[sentence]] + size @ size
        costs[assignment[sentence]] = 0
        return np.where(fractions > 0, costs.round(6), np.inf)

    def move_sentence(sentence: int, split: int) -> None:
        residuals[rows[sentence], assignment[sentence]] -= sizes[sentence]
        residuals[rows[sentence], split] += sizes[sentence]
        assignment[sentence] = split

    for sentence, size in enumerate(sizes):
        residuals[rows[sentence]] -= np.outer(size, fractions)
        residuals[rows[sentence], 0] += size
        move_sentence(sentence, int(compute_costs(sentence).argmin()))
    for _ in range(MAX_REFINEMENT_PASSES):
        previous = list(assignment)
        for sentence in range(len(repetitions)):
            if (costs := compute_costs(sentence)).min() < 0:
                move_sentence(sentence, int(costs.argmin()))
        if assignment == previous:
            break
    for split in np.flatnonzero(fractions).tolist():
        split_sizes = Counter(assignment)
        movable = [sentence for sentence, current in enumerate(assignment) if split_sizes[current] > 1]
        if not split_sizes[split] and movable:
            move_sentence(min(movable, key=lambda sentence: compute_costs(sentence)[split]), split)
    return assignment


def _partition_utterances(
    utterances: Iterable[Utterance], fractions: Sequence[float], seed: int, pattern: str | None
) -> list[list[Utterance]]:
    ordered = sorted(utterances, key=lambda utterance: (utterance.speaker, utterance.name))
    sentences = [get_sentence_id(utterance, pattern) for utterance in ordered]
    repetitions: dict[str, Counter[str]] = defaultdict(Counter)
    for sentence, utterance in zip(sentences, ordered, strict=True):
        repetitions[sentence][utterance.speaker] += 1
    # Stored runs depend on this order. Sentences with fewer speakers come last, to balance the splits.
    shuffled = sorted(repetitions, key=lambda sentence: sha256(f"{seed} {sentence}".encode()).digest())
    shuffled.sort(key=lambda sentence: -len(repetitions[sentence]))
    assignment = _assign_splits([repetitions[sentence] for sentence in shuffled], np.array(fractions, float))
    split_by_id = dict(zip(shuffled, assignment, strict=True))
    splits: list[list[Utterance]] = [[] for _ in fractions]
    for sentence, utterance in zip(sentences, ordered, strict=True):
        splits[split_by_id[sentence]].append(utterance)
    return splits


def split_by_sentence(
    utterances: Iterable[Utterance],
    seed: int = 0,
    pattern: str | None = None,
    fractions: Sequence[float] = (0.8, 0.1, 0.1),
) -> tuple[list[Utterance], list[Utterance], list[Utterance]]:
    """Return the train, validation and test splits. With 3 or more sentences, only a zero fraction is empty."""
    if len(fractions) != 3 or min(fractions) < 0 or not math.isclose(sum(fractions), 1, abs_tol=1e-6):
        raise InputError(f"fractions must be 3 non-negative values that sum to 1, got {tuple(fractions)}.")
    train, validation, test = _partition_utterances(utterances, fractions, seed, pattern)
    return train, validation, test


def split_by_number(
    utterances: Iterable[Utterance], pattern: str | None = None
) -> tuple[list[Utterance], list[Utterance], list[Utterance]]:
    """Return the train, validation and test splits: sentence numbers ending in 5 validate, and in 0 test.

    The number is what `pattern` extracts from the file stem, else the corpus's sentence ID, else the stem.
    """
    train, validation, test = splits = [], [], []  # type: ignore[var-annotated]
    for utterance in utterances:
        sentence = (
            match_sentence_id(utterance.name, pattern) if pattern else utterance.sentence or utterance.name
        )
        if not sentence[-1].isdecimal():
            raise InputError(
                f"{utterance.files[0]}: the split by number requires a stem that ends in the sentence number, "
                "or a sentence pattern that extracts it."
            )
        {0: test, 5: validation}.get(int(sentence[-1]), train).append(utterance)
    return splits


def split_into_folds(
    utterances: Iterable[Utterance], fold_count: int, seed: int = 0, pattern: str | None = None
) -> list[list[Utterance]]:
    """Return the held-out utterances of each fold. Each utterance is in exactly one, and none is empty."""
    utterances = list(utterances)
    sentence_count = len({get_sentence_id(utterance, pattern) for utterance in utterances})
    if not 2 <= fold_count <= sentence_count:
        raise InputError(f"folds must be from 2 to the sentence count ({sentence_count}), got {fold_count}.")
    return _partition_utterances(utterances, [1 / fold_count] * fold_count, seed, pattern)
