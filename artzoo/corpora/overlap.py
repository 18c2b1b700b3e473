"""Hashes of a model's training data, and the overlap of other utterances with that data.

A checkpoint may be published, so it stores truncated hashes instead of speaker names, paths or text.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from artzoo.core.hashing import compute_hash
from artzoo.corpora.splits import get_sentence_id
from artzoo.corpora.utterance import Utterance

HASH_LENGTH = 12  # hexadecimal digits
HASHED_BYTES = 2**16  # from the start of a trajectory file


def _hash_value(kind: str, value: object) -> str:
    return compute_hash(kind, value)[:HASH_LENGTH]


def _hash_trajectory_file(utterance: Utterance) -> str | None:
    """Depends on the contents only, so it is invariant to the file name and the sensor settings."""
    if not utterance.files or not utterance.files[0].is_file():
        return None
    with utterance.files[0].open("rb") as file:
        return _hash_value("file", (utterance.files[0].stat().st_size, file.read(HASHED_BYTES).hex()))


def _hash_sentence(utterance: Utterance, pattern: str | None) -> str:
    """Prefers the text, which identifies a sentence across corpora."""
    if utterance.text:
        return _hash_value("text", get_sentence_id(replace(utterance, sentence=None)))
    return _hash_value("sentence", get_sentence_id(utterance, pattern))


def compute_training_hashes(
    utterances: Iterable[Utterance], sentence_pattern: str | None = None
) -> frozenset[str]:
    """Return `Model.training_hashes`: the files, speaker names and sentences of the measured `utterances`."""
    hashes: set[str | None] = set()
    for utterance in (utterance for utterance in utterances if not utterance.labelled_by):
        speaker, sentence = (
            _hash_value("speaker", utterance.speaker),
            _hash_sentence(utterance, sentence_pattern),
        )
        hashes |= {_hash_trajectory_file(utterance), speaker, sentence}
    return frozenset(filter(None, hashes))


def find_training_overlap(
    hashes: frozenset[str],
    scored: Sequence[Utterance],
    corpus: Sequence[Utterance],
    sentence_pattern: str | None = None,
) -> dict[str, Any] | None:
    """Compare utterances with a model's training data.

    Args:
        hashes: `Model.training_hashes`.
        scored: The utterances to compare.
        corpus: A superset of `scored`. One training file in it identifies its speaker as a training speaker.
        sentence_pattern: Regular expression that extracts the sentence ID from an utterance name.

    Returns:
        None if `hashes` is empty. Otherwise, of `scored`: the training "speakers", the other speakers with a
        training speaker's name ("same_name_speakers"), and the numbers of utterances that are training
        "recordings" and that have training "sentences".
    """
    if not hashes:
        return None
    matches = [utterance for utterance in corpus if _hash_trajectory_file(utterance) in hashes]
    matched_files, speakers = {u.files[0] for u in matches}, {u.speaker for u in matches}
    scored_speakers = list(dict.fromkeys(utterance.speaker for utterance in scored))
    same_name = [s for s in scored_speakers if s not in speakers and _hash_value("speaker", s) in hashes]
    recording_count = sentence_count = 0
    for utterance in scored:
        has_sentence = _hash_sentence(utterance, sentence_pattern) in hashes
        # A file may hold several utterances, which their text distinguishes.
        is_recording = not matched_files.isdisjoint(utterance.files[:1]) and (
            has_sentence or not utterance.text
        )
        recording_count += is_recording
        # Without text, a sentence ID has a meaning only within the training corpus.
        sentence_count += is_recording or (has_sentence and bool(utterance.text or speakers or same_name))
    return {
        "speakers": [speaker for speaker in scored_speakers if speaker in speakers],
        "same_name_speakers": same_name,
        "recordings": recording_count,
        "sentences": sentence_count,
    }
