"""USC-TIMIT's EMA (Narayanan et al. 2014). Each file has five sentences, and each sentence is one utterance."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import groupby, islice
from pathlib import Path

import numpy as np

from artzoo.align.version import get_aligner_version
from artzoo.audio.io import read_audio
from artzoo.core.constants import FRAME_RATE
from artzoo.core.delimited import parse_number
from artzoo.core.errors import InputError
from artzoo.core.filesystem import get_cache_directory, read_text
from artzoo.core.hashing import compute_hash
from artzoo.core.json_cache import load_or_compute_json
from artzoo.core.phones import PHONES, Segment, remove_pauses
from artzoo.corpora.entry import CorpusEntry
from artzoo.corpora.file_index import FileIndex
from artzoo.corpora.readers.mview import read_mview
from artzoo.corpora.sweep import Sweep
from artzoo.text import words as split_words

SUFFIXES = (".mat",)
MARGIN_SECONDS = 0.3  # on each side of a sentence
# Their SRATE is near 98 Hz, and they are 120 to 230 ms out of sync with their audio even at that rate.
WRONG_RATE_FILES = {"f5_381_385", "m1_086_090", "m1_351_355", "m3_206_210", "m3_411_415", "m3_451_455"}
SPEAKERS = ("f1", "f5", "m1", "m3")


@dataclass
class Sentence:
    """Times are in seconds from the start of the file. Pauses are omitted."""

    text: str
    phones: list[Segment] = field(default_factory=list)
    words: list[Segment] = field(default_factory=list)


def _read_sentences(path: Path, first_number: int) -> dict[int, Sentence]:
    """Parse lines of start,end,phone,word,sentence text,sentence number."""
    sentences: list[tuple[int, Sentence]] = []
    number, sentence, previous_end = first_number - 1, Sentence(""), 0.0
    for line_number, line in enumerate(read_text(path).splitlines(), start=1):
        if not line.strip():
            continue
        if len(cells := line.split(",", 4)) < 3:
            raise InputError(f"{path}, line {line_number}: expected start,end,phone, got {line[:40]!r}.")
        start, end = (parse_number(cell, path, line_number) for cell in cells[:2])
        text, _, stated_number = (cell.strip().lower() for cell in "".join(cells[4:]).rpartition(","))
        start = max(start, previous_end)
        if not text or cells[2] in ("sil", "sp") or not start < end < np.inf:  # line 1 may have end < start
            continue
        line_sentence = int(stated_number) if stated_number.isdecimal() else number + (text != sentence.text)
        if (line_sentence, text) != (number, sentence.text):
            number, sentence = line_sentence, Sentence(text)
            sentences.append((number, sentence))
        sentence.phones.append(Segment(start, end, cells[2]))
        if sentence.words and sentence.words[-1].phone == cells[3].lower():
            start = sentence.words.pop().start
        sentence.words.append(Segment(start, end, cells[3].lower()))
        previous_end = end
    return dict(sorted(sentences, key=lambda item: len(item[1].words)))  # a repeated number keeps the longest


def _find_texts(paths: Sequence[Path], numbers: range) -> dict[int, str]:
    """Return the most frequent text of each sentence: a transcript includes its speaker's reading errors."""
    counts: dict[int, Counter[str]] = {number: Counter() for number in numbers}
    for path in paths:
        with suppress(InputError, OSError):  # reported for the speaker that it belongs to
            for number, sentence in _read_sentences(path, numbers[0]).items():
                counts.get(number, Counter())[sentence.text] += 1
    return {number: texts.most_common(1)[0][0] for number, texts in counts.items() if texts}


def _align_sentences(audio: np.ndarray, texts: dict[int, str]) -> dict[int, Sentence]:
    """Return no sentence if the alignment fails. It takes seconds per file, so the result is cached."""

    def compute_alignment() -> object:
        from artzoo.align import align

        with suppress(InputError):
            return align(audio, transcript)
        return [], []

    transcript = " ".join(texts.values())
    path = (
        get_cache_directory()
        / "alignments"
        / f"{compute_hash(audio, transcript, get_aligner_version())}.json"
    )
    all_phones, all_words = (
        [Segment(*row) for row in tier] for tier in load_or_compute_json(path, compute_alignment)
    )
    remaining, sentences = iter(all_words), {}
    for number, text in texts.items():
        if words := list(islice(remaining, len(split_words(text)))):
            phones = [p for p in all_phones if words[0].start <= p.start < words[-1].end]
            sentences[number] = Sentence(text, remove_pauses(phones), words)
    return sentences


def _find_exclusion_reason(sentence: Sentence | None, duration: float) -> str | None:
    if sentence is None:
        return "the file has no labels for this sentence"
    if any(segment.phone.upper().rstrip("012") not in PHONES for segment in sentence.phones):
        return "the phone labels are not phones"
    # A short first word may be labelled at the end of the previous file, although it is in this one.
    expected_count = len(list(groupby(sentence.text.split()))) - 1
    last_word, text = (re.sub("[^a-z]", "", value) for value in (sentence.words[-1].phone, sentence.text))
    if (
        len(sentence.words) < expected_count
        or not text.endswith(last_word)
        or sentence.words[-1].end > duration
    ):
        return "the sentence is truncated at the file's boundary"
    return None


def read_usc_timit(path: Path) -> Sweep:
    return read_mview(path).to_midsagittal(("UL", "LL", "JAW", "TT", "TB", "TD"), "x", "y")


def _get_audio(sweep: Sweep) -> tuple[np.ndarray, int]:
    if not sweep.audio:
        raise InputError(f"{sweep.path}: the file has no AUDIO signal.")
    return sweep.audio[0].reshape(-1), sweep.audio[1]


def _get_duration(sweep: Sweep) -> float:
    samples, rate = _get_audio(sweep)
    return min(len(samples) / rate, sweep.times[-1] + 1 / FRAME_RATE)


def _read_sentence(sentence: Sentence, path: Path) -> Sweep:
    sweep = read_usc_timit(path)
    samples, rate = _get_audio(sweep)
    start = max(round(sentence.words[0].start - MARGIN_SECONDS, 2), 0.0)
    end = min(round(sentence.words[-1].end + MARGIN_SECONDS, 2), _get_duration(sweep))
    # The rate is not 100 Hz, so include the samples on both sides of the first and last frame.
    first = np.searchsorted(sweep.times, start, "right") - 1
    rows = slice(first, np.searchsorted(sweep.times, end - 1 / FRAME_RATE) + 1)
    phones, previous_end = [], start
    for segment in [*sentence.phones, Segment(end, end, "sil")]:
        phones += [Segment(previous_end, segment.start, "sil"), segment]
        previous_end = segment.end

    def shift_segments(segments: Sequence[Segment]) -> list[Segment]:
        return [Segment(s.start - start, s.end - start, s.phone) for s in segments if s.end > s.start]

    return Sweep(
        path,
        sweep.times[rows] - start,
        {sensor: position[rows] for sensor, position in sweep.positions.items()},
        audio=(samples[round(start * rate) : round(end * rate)], rate),
        phones=shift_segments(phones),
        words=shift_segments(sentence.words),
    )


def _split_sentences(numbers: range, text_paths: Sequence[Path], entry: CorpusEntry) -> list[CorpusEntry]:
    """Without `entry.label_path`, the texts in `text_paths` are force-aligned."""
    sweep, sentences, file_reason = entry.read_sweep(), {}, None
    duration = _get_duration(sweep)
    if entry.label_path:
        sentences = _read_sentences(entry.label_path, numbers[0])
    elif len(texts := _find_texts(text_paths, numbers)) < len(numbers):
        file_reason = "no .trans file has the texts of the file's sentences"
    elif not (sentences := _align_sentences(read_audio(*_get_audio(sweep)), texts)):
        file_reason = "the audio does not match the texts of the file's sentences"
    parts = []
    for number in numbers:
        name, sentence = f"{entry.speaker.removeprefix('usc-')}_{number:03}", sentences.get(number)
        reason = file_reason or _find_exclusion_reason(sentence, duration)
        part = replace(entry, splitter=None, part_name=name, sentence=str(number), exclusion_reason=reason)
        if sentence:
            part = replace(part, reader=partial(_read_sentence, sentence), text=sentence.text)
        parts.append(part)
    return parts


def match_file(path: Path, index: FileIndex) -> CorpusEntry | None:
    if not (match := re.fullmatch(r"usctimit_ema_(([fm]\d)_((\d{3})_(\d{3})))", path.stem)):
        return None
    entry = CorpusEntry(f"usc-{match[2].upper()}", path, read_usc_timit, path)
    if match[1] in WRONG_RATE_FILES:
        return replace(entry, exclusion_reason="its EMA was recorded at a wrong rate, near 98 Hz")
    # The transcripts of speaker M3 belong to the MRI recordings, so only their texts are usable.
    label_path = None if match[2] == "m3" else index.find_sibling_file(path, (".trans",), any_speaker=True)
    stems = [*(f"usctimit_ema_{speaker}_{match[3]}" for speaker in SPEAKERS), f"usctimit_mri_m3_{match[3]}"]
    text_paths = [file for stem in stems for file in index.by_stem[stem] if file.suffix.lower() == ".trans"]
    splitter = partial(_split_sentences, range(int(match[4]), int(match[5]) + 1), text_paths)
    return replace(entry, label_path=label_path, splitter=splitter)
