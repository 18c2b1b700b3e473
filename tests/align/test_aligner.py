from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from artzoo.align.aligner import MAX_MINUTES, align, align_phones
from artzoo.align.transcripts import find_transcript, resolve_phone_names, resolve_timed_phones
from artzoo.audio.io import read_audio
from artzoo.core.errors import InputError
from artzoo.core.phones import encode_frame_phones
from artzoo.phone_files import read_phones, write_textgrid
from artzoo.text import words

BASELINE_AGREEMENT = 0.77  # regression baseline: the lowest measured value of the four utterances
MIN_AGREEMENT = BASELINE_AGREEMENT - 0.05


@pytest.fixture(scope="module")
def utterances(shared_data):
    """(samples, transcript, reference phones) of each HPRC utterance."""
    return [
        (read_audio(path), path.with_suffix(".txt").read_text(), read_phones(path.with_suffix(".TextGrid")))
        for path in sorted(shared_data.glob("ema/english/hprc-*/*.wav"))
    ]


def compute_frame_agreement(phones, reference):
    frame_count = int(reference[-1].end * 100)
    return np.mean(encode_frame_phones(phones, frame_count) == encode_frame_phones(reference, frame_count))


def test_alignment_matches_reference_labels(utterances):
    for samples, text, reference in utterances:
        phones, aligned_words = align(samples, text)
        assert compute_frame_agreement(phones, reference) > MIN_AGREEMENT
        assert [phone.start for phone in phones] == [0, *(phone.end for phone in phones[:-1])]
        assert phones[-1].end == len(samples) / 16_000
        assert all(phone.end > phone.start for phone in phones)
        assert [word.word for word in aligned_words] == words(text)


def test_align_phones_preserves_sequence(utterances):
    samples, _, reference = utterances[-1]
    phones = align_phones(samples, [phone.phone for phone in reference]).phones
    assert [p.phone for p in phones if p.phone != "SIL"] == [p.phone for p in reference if p.phone != "SIL"]
    assert compute_frame_agreement(phones, reference) > MIN_AGREEMENT


def test_alignment_is_gain_invariant_across_threads(utterances):
    expected = [align(samples, text) for samples, text, _ in utterances]
    jobs = [(samples * gain, text) for gain in (2.0**-12, 2.0**15) for samples, text, _ in utterances[::-1]]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(align, *zip(*jobs, strict=True))) == expected[::-1] * 2


def test_unlisted_word_aligns_in_noise(utterances):
    samples, text, reference = utterances[-1]
    noisy = samples + np.random.default_rng(0).normal(0, samples.std() / 10, len(samples))
    assert (
        compute_frame_agreement(align(noisy, text.replace("crate", "krayte")).phones, reference)
        > MIN_AGREEMENT - 0.02
    )


def test_silence_padding_only_shifts_times(utterances):
    samples, text, _ = utterances[-1]
    padded = align(np.pad(samples, 60 * 16_000), text).words
    np.testing.assert_allclose(
        [w.start - 60 for w in padded], [w.start for w in align(samples, text).words], atol=0.05
    )


def test_mismatched_transcript_raises(utterances):
    for samples, text, _ in utterances:
        tokens = text.split()
        for transcript in (
            "Glue the sheet to the dark blue background",
            tokens[:4],
            tokens[4:],
            tokens * 3,
            tokens * 500,
        ):
            with pytest.raises(InputError, match="does not fit"):
                align(samples, transcript if isinstance(transcript, str) else " ".join(transcript))


@pytest.mark.slow
def test_concatenated_recording_matches_reference_labels(utterances):
    parts = [utterances[i] for i in np.random.default_rng(0).integers(len(utterances), size=22)]
    samples = np.concatenate([part[0] for part in parts])
    offsets = np.cumsum([0, *(len(part[0]) / 16_000 for part in parts)])
    assert offsets[-1] > 45
    reference = [
        (s + offset, e + offset, p)
        for part, offset in zip(parts, offsets, strict=False)
        for s, e, p in part[2]
    ]
    phones = align(samples, " ".join(part[1] for part in parts)).phones
    frame_count = len(samples) // 160
    assert (
        np.mean(encode_frame_phones(phones, frame_count) == encode_frame_phones(reference, frame_count))
        > MIN_AGREEMENT
    )
    with pytest.raises(InputError, match="does not fit"):
        align(samples, " ".join(part[1] for part in parts[:11]))


@pytest.mark.parametrize(
    ("samples", "message"),
    [
        (np.zeros(32_000), "no speech"),
        (np.random.default_rng(0).normal(size=32_000), "does not fit"),
        (np.zeros(0), "0.00 s"),
        (np.full(16_000, np.nan), "samples.*NaN"),
        (np.zeros((16_000, 2)), r"samples.*\(16000, 2\)"),
        (np.broadcast_to(np.float32(0), MAX_MINUTES * 61 * 16_000), "61.0 minutes"),
    ],
)
def test_invalid_samples_raise(samples, message):
    with pytest.raises(InputError, match=message):
        align(samples, "hello there")


def test_transcript_formats_resolve_to_same_phones(utterances, tmp_path):
    samples, text, _ = utterances[-1]
    phones, frame_count = resolve_timed_phones(samples, 16_000, f"“{text.strip().upper()}”!", None)
    write_textgrid(tmp_path / "a.TextGrid", phones)
    names = [phone.phone for phone in phones]
    for source in (tmp_path / "a.TextGrid", phones, names, " ".join(names).lower()):
        actual, actual_frame_count = resolve_timed_phones(samples, 16_000, None, source)
        assert actual_frame_count == frame_count
        assert compute_frame_agreement(actual, phones) > 0.9
        assert resolve_phone_names(source) == names
    with pytest.raises(InputError, match=r"a\.TextGrid.*1\.00 s"):
        resolve_timed_phones(samples[:16_000], 16_000, None, tmp_path / "a.TextGrid")
    with pytest.raises(InputError, match="needs phone times"):
        resolve_timed_phones(None, None, text, None)


def test_find_transcript_prefers_label_file(tmp_path):
    audio_path = tmp_path / "a.wav"
    assert find_transcript(audio_path) == (None, None)
    (tmp_path / "a.txt").write_text("from text")
    assert find_transcript(audio_path) == ("from text", None)
    (tmp_path / "a.lab").write_text("from lab")
    assert find_transcript(audio_path) == ("from lab", None)
    (tmp_path / "a.lab").write_text("0 0.5 b")
    assert find_transcript(audio_path) == (None, tmp_path / "a.lab")
