"""Label files as the utterance, word and phone tiers of each speaker, named as the Montreal Forced Aligner does."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from artzoo.core.errors import InputError
from artzoo.core.filesystem import PathLike
from artzoo.core.phones import Alignment, Segment, Word, remove_pauses
from artzoo.phone_files import read_label_text, read_phones
from artzoo.phone_files.lab import normalise_times
from artzoo.phone_files.phone_sets import PAUSE_LABELS
from artzoo.phone_files.textgrid import PHONE_TIER, parse_interval_tiers

_TIER_PATTERNS = {  # group 1 is the speaker prefix
    "phones": PHONE_TIER,
    "words": re.compile(r"(.* - )?(words?|ort-mau)", re.IGNORECASE),
    "utterances": re.compile(
        r"(.* - )?((utterance|sentence|phrase|transcript|transcription)s?|text|speech|ort|ortho)",
        re.IGNORECASE,
    ),
}


class SpeakerLabels(NamedTuple):
    """One speaker's tiers. Without `utterances`, the whole recording is that speaker's."""

    utterances: list[Segment]  # (start, end, text)
    alignment: Alignment


def _classify_tiers(text: str) -> dict[tuple[str, str], tuple[str, list[Segment]]]:
    """Map (speaker, kind) to the name and the non-empty intervals of each relevant tier."""
    tiers = []
    for name, labels in parse_interval_tiers(text):
        intervals = [Segment(start, end, label.strip()) for start, end, label in labels]
        if intervals := [item for item in intervals if item.phone.lower() not in PAUSE_LABELS]:
            tiers.append((name, normalise_times(intervals)))
    matches = [
        (((match[1] or "").removesuffix(" - "), kind), (name, intervals))
        for name, intervals in tiers
        for kind, pattern in _TIER_PATTERNS.items()
        if (match := pattern.fullmatch(name))
    ]
    if not matches:  # each tier is named after its speaker
        matches = [((name, "utterances"), (name, intervals)) for name, intervals in tiers]
    elif all(kind == "words" for (_, kind), _ in matches):
        matches = [((speaker, "utterances"), tier) for (speaker, _), tier in matches]
    keys = [key for key, _ in matches]
    if duplicates := [name for key, (name, _) in matches if keys.count(key) > 1]:
        raise InputError(f"the tiers {duplicates[0]!r} and {duplicates[1]!r} have the same role. Rename one.")
    return dict(matches)


def read_speaker_labels(path: PathLike, phone_set: str | None = None) -> dict[str, SpeakerLabels]:
    """Read a label file. Keys are the speakers that its tier names give, or "" for tiers that name none."""
    path = Path(path)
    if path.suffix.lower() != ".textgrid":
        return {"": SpeakerLabels([], Alignment(read_phones(path, phone_set), []))}
    text = read_label_text(path)
    try:
        tiers = _classify_tiers(text)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    speakers = {}
    for speaker in dict.fromkeys(speaker for speaker, kind in tiers if kind != "words"):
        (_, utterances), (_, words), (phone_tier, _) = (
            tiers.get((speaker, kind), ("", [])) for kind in ("utterances", "words", "phones")
        )
        phones = read_phones(path, phone_set, phone_tier) if phone_tier else []
        alignment = Alignment(phones, [Word(*word) for word in words] if phones else [])
        speakers[speaker] = SpeakerLabels(utterances, alignment)
    return speakers


def read_alignment(path: PathLike, phone_set: str | None = None) -> Alignment:
    """Read the phones of a label file with one phone tier, and its words if it has a word tier."""
    alignments = [labels.alignment for labels in read_speaker_labels(path, phone_set).values()]
    if len(alignments := [item for item in alignments if item.phones]) == 1:
        return alignments[0]
    return Alignment(read_phones(path, phone_set), [])  # names the tiers if none, or several, hold phones


def build_tiers(speakers: Mapping[str, SpeakerLabels]) -> dict[str, list[Segment]]:
    """Return the non-empty tiers from which `read_speaker_labels` would read `speakers`, without pauses."""
    tiers = {}
    for speaker, (utterances, (phones, words)) in speakers.items():
        phones = remove_pauses(phones)
        for kind, intervals in (("utterances", utterances), ("words", words), ("phones", phones)):
            if intervals:
                tiers[f"{speaker} - {kind}" if speaker else kind] = normalise_times(intervals)
    return tiers
