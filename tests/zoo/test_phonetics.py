"""Phonetic plausibility of the audio models. Alignments only select the frames; models get no transcript."""

import runpy
from collections import defaultdict
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import scipy.signal
from support.clips import DEMO_PATH, DEMO_TEXT, WORDS_DIRECTORY

import artzoo
from artzoo.align.aligner import align
from artzoo.audio.io import read_audio
from artzoo.core.phones import Segment

MODELS = [
    pytest.param("w2v-aai", marks=pytest.mark.network),
    "sm-aai-600ms",
    "sm-aai-200ms",
    "sic-aai-600ms",
    "t-aai",
    "mfcc",
    "ul-aai",
    "live-aai",
]
CLIPS = {DEMO_PATH: DEMO_TEXT} | {
    clip: f"Now say {clip.stem} again." for clip in sorted(WORDS_DIRECTORY.glob("*.ogg"))
}
# Regression baselines: released scores, less about 0.02.
WORD_PAIR_BASELINES = {"t-aai": 0.91, "sm-aai-600ms": 0.9, "live-aai": 0.76}
# The weights of release 0.1.0 passed these. docs/models.md states the defects.
KNOWN_FAILURES = {
    "test_places_of_articulation_in_synthetic_speech[ul-aai]",
    "test_places_of_articulation_in_recorded_speech[sm-aai-200ms]",
    "test_places_of_articulation_in_recorded_speech[mfcc]",
    "test_places_of_articulation_in_recorded_speech[ul-aai]",
    "test_minimal_pairs_differ_in_expected_channel[tea-key-TTy-ul-aai]",
    "test_minimal_pairs_differ_in_expected_channel[tea-key-TTy-live-aai]",
    "test_isolated_words_keep_their_place_of_articulation[live-aai-0.76]",
}
load_cached = cache(artzoo.load)


@pytest.fixture(autouse=True)
def mark_known_failure(request):
    if request.node.name in KNOWN_FAILURES:
        request.applymarker(pytest.mark.xfail(strict=True, reason="A known defect of the bundled weights."))


@cache
def align_clip(clip, text):
    return align(read_audio(clip), text)


@cache
def predict_postures(name, clip, text):
    """Return (start, phone, channel values at the midpoint) for each phone."""
    trajectory = load_cached(name).predict(clip)
    channels = {channel: trajectory[channel] for channel in trajectory.channels} | {
        "lip gap": trajectory["ULy"] - trajectory["LLy"]
    }
    return [
        (start, phone, {channel: values[int((start + end) * 50)] for channel, values in channels.items()})
        for start, end, phone in align_clip(clip, text).phones
    ]


def build_mean_function(name, clips):
    by_phone = defaultdict(list)
    for clip, text in clips.items():
        for _, phone, posture in predict_postures(name, clip, text):
            by_phone[phone].append(posture)

    def compute_mean(channel, phones):
        return np.mean([posture[channel] for phone in phones.split() for posture in by_phone[phone]])

    return compute_mean


def assert_places_of_articulation(mean):
    vowels = "AA AE AH AO EH IH EY AW AY"
    assert mean("lip gap", "P B M") < mean("lip gap", vowels) - 1.5
    assert mean("lip gap", "P B M") < mean("lip gap", "T D N K G") - 1
    assert mean("TTy", "T D N") > mean("TTy", vowels) + 0.5
    assert mean("TTy", "T D N") > mean("TTy", "K G P B M") + 0.5
    assert mean("TDy", "K G") > mean("TDy", vowels) + 0.5
    assert mean("TDy", "K G") > mean("TDy", "T D N") + 0.5
    assert mean("TBx", "IY") > mean("TBx", "UW") + 0.2


@pytest.mark.parametrize("name", MODELS)
def test_places_of_articulation_in_synthetic_speech(name):
    assert_places_of_articulation(build_mean_function(name, CLIPS))


@pytest.mark.parametrize("name", MODELS)
def test_places_of_articulation_in_recorded_speech(name, shared_data):
    clips = {
        clip: clip.with_suffix(".txt").read_text()
        for clip in sorted(shared_data.glob("ema/english/hprc*/*.wav"))
    }
    devices = shared_data / "devices"
    clips[devices / "labels/msajc003.wav"] = "amongst her friends she was considered beautiful"
    clips[devices / "sphere/kdt_001.wav"] = "she had your dark suit in greasy wash water all year"
    assert_places_of_articulation(build_mean_function(name, clips))


def get_onset_posture(name, word):
    clip = WORDS_DIRECTORY / f"{word}.ogg"
    start = align_clip(clip, CLIPS[clip]).words[2].start
    return next(posture for time, _, posture in predict_postures(name, clip, CLIPS[clip]) if time >= start)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize(
    ("higher_word", "lower_word", "channel"),
    [
        ("tea", "key", "TTy"),
        ("key", "tea", "TDy"),
        ("tea", "pea", "lip gap"),
        ("two", "tea", "ULx"),
        ("ship", "sip", "ULx"),
        ("ship", "sip", "TBy"),
    ],
)
def test_minimal_pairs_differ_in_expected_channel(name, higher_word, lower_word, channel):
    assert get_onset_posture(name, higher_word)[channel] > get_onset_posture(name, lower_word)[channel] + 0.3


@pytest.mark.slow
@pytest.mark.parametrize(("name", "baseline"), WORD_PAIR_BASELINES.items())
def test_isolated_words_keep_their_place_of_articulation(name, baseline, shared_data):
    benchmark = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/word_pairs.py"))
    results = benchmark["compare_word_pairs"](load_cached(name), shared_data / "words")
    assert np.concatenate(list(results.values())).mean() >= baseline


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("sound", ["noise", "tone"])
def test_mouth_rests_without_speech(name, sound):
    times = np.arange(48_000) / 16_000
    noise, tone = (
        np.random.default_rng(0).normal(0, 0.02, len(times)),
        np.sin(880 * np.pi * times) * (times % 1 < 0.6),
    )
    values = load_cached(name).predict(noise if sound == "noise" else 0.3 * tone, 16_000).values
    assert values.std(axis=0).mean() <= 0.15


@pytest.mark.xfail(strict=True, reason="The bundled weights still draw a written K for a spoken T.")
def test_mfcc_tphn_follows_audio_when_transcript_disagrees():
    model, tea, key = load_cached("mfcc-tphn"), *(WORDS_DIRECTORY / f"{word}.ogg" for word in ("tea", "key"))
    tea_phones, key_phones = (align_clip(clip, CLIPS[clip]).phones for clip in (tea, key))

    def predict_contrast(clip, phones, original, written):
        start, end, _ = segment = next(segment for segment in phones if segment.phone == original)
        phones = [Segment(start, end, written) if other == segment else other for other in phones]
        trajectory = model.predict(clip, phones=phones).crop(start, end)
        return (trajectory["TTy"] - trajectory["TDy"]).mean()

    said_t, said_k = predict_contrast(tea, tea_phones, "T", "T"), predict_contrast(key, key_phones, "K", "K")
    assert predict_contrast(tea, tea_phones, "T", "K") > (said_t + said_k) / 2
    assert predict_contrast(key, key_phones, "K", "T") < (said_t + said_k) / 2


@pytest.mark.parametrize(("text", "closure_count"), [("pa", 1), ("mop", 2), ("pa pa pa", 3)])
def test_phn_closes_lips_for_each_bilabial(text, closure_count):
    trajectory = load_cached("phn").predict(text=text)
    closure = np.pad(trajectory["LLy"] - trajectory["ULy"], 1)
    assert len(scipy.signal.find_peaks(closure, height=1, prominence=1)[0]) == closure_count
