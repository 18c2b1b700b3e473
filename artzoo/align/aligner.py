"""Forced alignment with the pocketsphinx English acoustic model."""

import queue
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from pocketsphinx import Decoder

from artzoo.align import validation
from artzoo.align.validation import AlignedPhone, build_alignment_error
from artzoo.core.constants import FRAME_RATE, HOP_LENGTH, SAMPLE_RATE
from artzoo.core.errors import InputError
from artzoo.core.phones import PHONES, SILENCE, Alignment, Segment, Word, encode_phones
from artzoo.lexicon import load_lexicon
from artzoo.text import words as split_words

MAX_MINUTES = 60
MIN_WORD_FRAMES = 3  # the three HMM states of one phone
ONSET_OFFSET_FRAMES = 2  # pocketsphinx reports phone onsets 20 ms early
WINDOW_FRAMES = 30 * FRAME_RATE

_decoder_pool: queue.SimpleQueue[Decoder] = queue.SimpleQueue()


@contextmanager
def _acquire_decoder() -> Iterator[Decoder]:
    """Yield a decoder for exclusive use. It is discarded after any exception but InputError."""
    try:
        decoder = _decoder_pool.get_nowait()
    except queue.Empty:
        decoder = Decoder(lm=None, bestpath=False, beam=1e-100, pbeam=1e-100, wbeam=1e-80, loglevel="FATAL")
    try:
        yield decoder
    except InputError:
        _decoder_pool.put(decoder)
        raise
    _decoder_pool.put(decoder)


def _start_utterance(decoder: Decoder, frames: np.ndarray) -> None:
    """Decode `frames`. Until `end_utt`, the best path may end at any word of the transcript."""
    samples = frames.ravel().astype(np.float64)
    samples -= samples.mean()
    samples *= 30_000 / max(np.abs(samples).max(), 1e-40)
    samples += np.random.default_rng(0).normal(
        0, 2, len(samples)
    )  # dither: the model fails on digital silence
    decoder.reinit_feat()  # resets the noise estimate
    decoder.start_utt()
    decoder.process_raw(np.rint(samples).astype("<i2").tobytes(), full_utt=True)


def _is_word(name: str) -> bool:
    return name[0].isalpha()  # not <sil>, [NOISE] or (NULL)


def _add_words(decoder: Decoder, words: Sequence[str], get_phones: Callable[[str], list[str]]) -> None:
    for word in dict.fromkeys(words):
        if decoder.lookup_word(word) is None:
            decoder.add_word(word, " ".join(get_phones(word)), False)


def _get_word_phones(word: str) -> list[str]:
    return load_lexicon().get_phones(word)


def _find_split(decoder: Decoder, frames: np.ndarray, words: Sequence[str]) -> tuple[int, int]:
    """Return the frame and word counts before the longest pause in the second half of `frames`."""
    decoder.set_align_text(" ".join(words[: WINDOW_FRAMES // MIN_WORD_FRAMES]))
    _start_utterance(decoder, frames)
    spans = [(item.start_frame, item.end_frame + 1) for item in decoder.seg() or () if _is_word(item.word)]
    decoder.end_utt()
    pauses = np.reshape([0, *np.ravel(spans), len(frames)], (-1, 2))
    # The last 3 s are excluded, since later audio can change their hypothesis.
    starts = np.maximum(pauses[:, 0], len(frames) // 2)
    ends = np.minimum(pauses[:, 1], len(frames) - 3 * FRAME_RATE)
    word_count = int(np.argmax(ends - starts))
    return int(starts[word_count] + ends[word_count]) // 2, word_count


def _align_chunk(
    decoder: Decoder, frames: np.ndarray, words: Sequence[str], index: int
) -> list[AlignedPhone]:
    """Decode words, then phones. `index` is that of `words[0]` in the whole transcript."""
    if not words:
        return [AlignedPhone(SILENCE, len(frames), 0.0, None)]
    not_found = build_alignment_error(f"the words starting at {' '.join(words[:6])!r} were not found")
    if len(words) * MIN_WORD_FRAMES > len(frames):
        raise not_found
    decoder.set_align_text(" ".join(words))
    _start_utterance(decoder, frames)
    decoder.end_utt()
    if decoder.hyp() is None or len(decoder.hyp().hypstr.split()) != len(words):
        raise not_found
    try:
        decoder.set_alignment()
        _start_utterance(decoder, frames)
        decoder.end_utt()
    except RuntimeError as error:
        raise not_found from error
    phones = []
    for word in decoder.get_alignment():
        for phone in word:
            name = phone.name if phone.name in PHONES else SILENCE
            phones.append(
                AlignedPhone(name, phone.duration, -phone.score, index if _is_word(word.name) else None)
            )
        index += _is_word(word.name)
    last = phones.pop()
    return [*phones, last._replace(frame_count=len(frames) - sum(phone.frame_count for phone in phones))]


def _build_alignment(
    phones: Sequence[AlignedPhone], frame_indices: np.ndarray, words: Sequence[str], seconds: float
) -> Alignment:
    """Map decoder frames, which are `frame_indices` of the input, to seconds, and merge adjacent pauses."""
    segments: list[Segment] = []
    spans: dict[int, tuple[float, float]] = {}
    onsets = frame_indices[np.cumsum([phone.frame_count for phone in phones])[:-1]]
    starts = [0.0, *((onsets + ONSET_OFFSET_FRAMES) / FRAME_RATE).tolist()]
    for phone, start, end in zip(phones, starts, [*starts[1:], seconds], strict=True):
        if phone.word_index is not None:
            spans[phone.word_index] = (spans.get(phone.word_index, (start,))[0], end)
        elif segments and segments[-1].phone == SILENCE:
            start = segments.pop().start
        segments.append(Segment(start, end, phone.phone))
    return Alignment(segments, [Word(*span, words[index]) for index, span in spans.items()])


def _align_words(
    samples: np.ndarray, words: Sequence[str], get_phones: Callable[[str], list[str]]
) -> Alignment:
    samples = np.asarray(samples)
    if samples.ndim != 1 or samples.dtype.kind != "f":
        raise InputError(f"samples must be mono floats at 16 kHz, got {samples.dtype} {samples.shape}.")
    seconds, frame_count = len(samples) / SAMPLE_RATE, len(samples) // HOP_LENGTH
    if seconds > MAX_MINUTES * 60:
        raise InputError(f"The audio lasts {seconds / 60:.1f} minutes; at most {MAX_MINUTES} can be aligned.")
    if not np.isfinite(samples).all():
        raise InputError("samples contains values that are not finite (NaN or infinity).")
    if len(words) * MIN_WORD_FRAMES > frame_count:
        raise build_alignment_error(f"{seconds:.2f} s is too short for {len(words)} words")

    frames = validation.split_frames(samples)
    is_active, is_loud = validation.detect_activity(validation.measure_band_levels(frames))
    if not is_active.any():
        raise build_alignment_error("no speech was detected")
    remaining = np.flatnonzero(is_active)  # long pauses would bias the decoder's cepstral mean
    phones: list[AlignedPhone] = []
    word_index = 0
    with _acquire_decoder() as decoder:
        _add_words(decoder, words, get_phones)
        while len(remaining):
            chunk, word_count = remaining[:WINDOW_FRAMES], len(words) - word_index
            if len(remaining) > WINDOW_FRAMES and word_count:
                frame_count, word_count = _find_split(decoder, frames[chunk], words[word_index:])
                chunk = chunk[:frame_count]
            aligned = _align_chunk(decoder, frames[chunk], words[word_index:][:word_count], word_index)
            is_voiced = is_loud[chunk] & validation.detect_voicing(frames[chunk])
            validation.validate_alignment(aligned, is_voiced, chunk / FRAME_RATE)
            phones += aligned
            remaining, word_index = remaining[len(chunk) :], word_index + word_count
    return _build_alignment(phones, np.flatnonzero(is_active), words, seconds)


def align(samples: np.ndarray, text: str) -> Alignment:
    """Force-align a transcript to audio, or raise InputError if they do not match.

    Args:
        samples: Mono float audio at 16 kHz, shaped (samples,).
        text: The verbatim English transcript.

    Returns:
        Phone and word times in seconds. The phones cover the whole input.
    """
    return _align_words(samples, split_words(text), _get_word_phones)


def align_phones(samples: np.ndarray, phones: Sequence[str]) -> Alignment:
    """Like `align`, for ARPAbet `phones`. Pauses are detected from the audio, and `words` is empty."""
    # Each phone is a separate decoder word, since a pause may follow any of them.
    words = [f"{PHONES[index].lower()}/" for index in encode_phones(phones) if PHONES[index] != SILENCE]
    if not words:
        raise InputError("phones contains only silence.")
    return _align_words(samples, words, lambda word: [word[:-1].upper()])._replace(words=[])


def locate_words(samples: np.ndarray, words: Sequence[str]) -> list[Word]:
    """Return the consecutive `words` that best fit 16 kHz `samples`, with approximate times and no validation."""
    frames = validation.split_frames(samples)
    indices = np.flatnonzero(validation.detect_activity(validation.measure_band_levels(frames))[0])
    if not len(indices):
        return []
    # State i + 1 follows word i, and state 0 leads to any word.
    transitions = [(0, index + 1, 1.0, word) for index, word in enumerate(words)]
    transitions += [(index, index + 1, 1.0, word) for index, word in enumerate(words) if index]
    with _acquire_decoder() as decoder:
        _add_words(decoder, words, _get_word_phones)
        decoder.add_fsg("excerpt", decoder.create_fsg("excerpt", 0, len(words), transitions))
        decoder.activate_search("excerpt")
        _start_utterance(decoder, frames[indices])
        spans = [(item.start_frame, item.end_frame, item.word) for item in decoder.seg() or ()]
        decoder.end_utt()
    times = indices / FRAME_RATE
    return [
        Word(times[first], times[last], name.partition("(")[0])
        for first, last, name in spans
        if _is_word(name)
    ]
