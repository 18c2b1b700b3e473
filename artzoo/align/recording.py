"""Word and phone alignments of a whole recording, from its transcript, label file or utterance tiers."""

from bisect import bisect_left, bisect_right
from difflib import SequenceMatcher
from itertools import groupby
from pathlib import Path

import numpy as np

from artzoo.align.aligner import align
from artzoo.align.transcripts import LABEL_SUFFIXES, MAX_OVERRUN_SECONDS, TEXT_SUFFIXES, find_transcript
from artzoo.core.constants import SAMPLE_RATE
from artzoo.core.errors import InputError
from artzoo.core.phones import Alignment, Segment, Word, remove_pauses
from artzoo.lexicon import load_lexicon
from artzoo.phone_files.textgrid import write_tiers
from artzoo.phone_files.tiers import SpeakerLabels, build_tiers, read_speaker_labels
from artzoo.text import NoWordsError
from artzoo.text import words as split_words

MAX_MATCHED_PHONES = 3000  # sequence matching is quadratic
MIN_MATCH_RATIO = 0.4  # below this, a transcript is not that of the phones
TIME_DECIMALS = 6


def match_words(phones: list[Segment], text: str) -> list[Word]:
    """Time the words of `text` by matching their pronunciations to `phones`. Empty if they do not match."""
    phones = remove_pauses(phones)
    try:
        words = split_words(text)
    except InputError:  # the phones are usable without an English transcript
        return []
    if max(len(phones), len(words)) > MAX_MATCHED_PHONES:
        return []
    pairs = [(phone, index) for index, word in enumerate(words) for phone in load_lexicon().get_phones(word)]
    matcher = SequenceMatcher(
        None, [item.phone for item in phones], [phone for phone, _ in pairs], autojunk=False
    )
    if matcher.ratio() < MIN_MATCH_RATIO:
        return []
    word_indices = []  # one per phone; an inserted phone joins the preceding word
    for _, start, stop, first, last in matcher.get_opcodes():
        positions = first + (np.arange(stop - start) + 0.5) * (last - first) / max(stop - start, 1)
        word_indices += [pairs[max(int(position) - (first == last), 0)][1] for position in positions]
    groups = groupby(zip(word_indices, phones, strict=True), key=lambda pair: pair[0])
    spans = ((index, [segment for _, segment in group]) for index, group in groups)
    return [Word(segments[0].start, segments[-1].end, words[index]) for index, segments in spans]


def crop_alignment(alignment: Alignment, start: float, end: float) -> Alignment:
    """Return the phones and words that overlap the interval from `start` to `end`, in seconds."""

    def crop_tier(tier: list) -> list:
        first = bisect_right(tier, start, key=lambda item: item.end)
        return tier[first : bisect_left(tier, end, key=lambda item: item.start)]

    return Alignment(crop_tier(alignment.phones), crop_tier(alignment.words))


def shift_alignment(alignment: Alignment, seconds: float) -> Alignment:
    """Add `seconds` to every time."""

    def shift_tier(tier: list) -> list:
        return [
            item._make((*(round(time + seconds, TIME_DECIMALS) for time in item[:2]), item[2]))
            for item in tier
        ]

    return Alignment(shift_tier(alignment.phones), shift_tier(alignment.words))


def _align_utterances(samples: np.ndarray, labels: SpeakerLabels, errors: list[str]) -> Alignment:
    """Return the alignment of `labels`, completed for each utterance that overlaps none of its phones."""
    existing = labels.alignment._replace(phones=remove_pauses(labels.alignment.phones))
    phones, words = list(existing.phones), list(existing.words)
    for start, end, text in labels.utterances:
        if crop_alignment(existing, start, end).phones:
            continue
        try:
            alignment = align(samples[round(start * SAMPLE_RATE) : round(end * SAMPLE_RATE)], text)
        except NoWordsError:
            continue
        except InputError as error:
            errors.append(f"the utterance at {start:.2f} to {end:.2f} s: {error}")
            continue
        alignment = shift_alignment(alignment, start)
        stale_words = crop_alignment(existing, start, end).words
        words = [word for word in words if word not in stale_words] if stale_words else words
        phones += remove_pauses(alignment.phones)
        words += alignment.words
    return Alignment(sorted(phones), sorted(words))


def find_text_and_labels(audio_path: Path) -> tuple[str | None, Path | None]:
    """Return the plain transcript and the label file that have the stem of `audio_path`, or None for each."""
    text, label_path = find_transcript(audio_path, LABEL_SUFFIXES)
    return text or find_transcript(audio_path, TEXT_SUFFIXES)[0], label_path


def align_recording(
    samples: np.ndarray,
    text: str | None,
    speakers: dict[str, SpeakerLabels],
    max_overrun_seconds: float = MAX_OVERRUN_SECONDS,
) -> tuple[dict[str, SpeakerLabels], list[str]]:
    """Complete the labels of a recording. Existing phones are kept.

    Args:
        samples: Mono audio at 16 kHz.
        text: The transcript of the whole recording, which is aligned if `speakers` is empty.
        speakers: The result of `read_speaker_labels`.
        max_overrun_seconds: By how much the labels may extend past the end of `samples`.

    Returns:
        The labels of each speaker, and one message for each utterance that could not be aligned.
    """
    if not speakers:
        if text is None:
            raise InputError(
                "no transcript. Add a .txt of the same stem, or a .TextGrid with an utterance tier."
            )
        return {"": SpeakerLabels([], align(samples, text))}, []
    seconds = len(samples) / SAMPLE_RATE
    end = max((tier[-1].end for tier in build_tiers(speakers).values()), default=0)
    if end > seconds + max_overrun_seconds:
        raise InputError(
            f"the labels end at {end:.2f} s, but the audio lasts {seconds:.2f} s. "
            "They must belong to the same recording."
        )
    errors: list[str] = []
    completed = {}
    for speaker, labels in speakers.items():
        alignment = _align_utterances(samples, labels, errors)
        if text and len(speakers) == 1 and not alignment.words:
            alignment = alignment._replace(words=match_words(alignment.phones, text))
        completed[speaker] = labels._replace(alignment=alignment)
    return completed, errors


def save_labels(path: Path, speakers: dict[str, SpeakerLabels], seconds: float) -> bool:
    """Write a TextGrid that lasts `seconds`, or return False if `path` already holds the same labels.

    Raises:
        FileExistsError: `path` holds other labels, which may be manual corrections.
    """
    tiers = build_tiers(speakers)
    if path.is_file() and path.stat().st_size:
        if build_tiers(read_speaker_labels(path)) == tiers:
            return False
        raise FileExistsError(
            f"{path} has other labels, and is kept. Delete it, or choose another output path."
        )
    write_tiers(path, tiers, seconds)
    return True
