"""Predictions of the bundled models on typical, invalid and long input."""

import tracemalloc
from functools import cache

import numpy as np
import pytest
import soundfile
from support.clips import DEMO_PATH, DEMO_TEXT, load_demo_speech

import artzoo
from artzoo.align.aligner import align
from artzoo.lexicon import pronounce
from artzoo.metrics.dtw import warp_to_target
from artzoo.metrics.scores import compute_correlation
from artzoo.phone_files import write_textgrid

AUDIO_MODELS = ["sm-aai-600ms", "sic-aai-200ms", "ul-aai", "live-aai", "t-aai", "mfcc"]
load_cached = cache(artzoo.load)
# Regression baseline for `phn`, not a specification: bounds on generated / recorded duration.
MIN_LENGTH_RATIO, MAX_LENGTH_RATIO = 0.6, 1.7


@pytest.mark.parametrize("name", AUDIO_MODELS)
@pytest.mark.parametrize(
    ("seconds", "frames"), [(0.01, 1), (0.3, 30), (2.0, 200), (8.0, 800), (8.01, 801), (21.0, 2100)]
)
def test_silence_gives_one_bounded_frame_per_10_ms(name, seconds, frames):
    trajectory = load_cached(name).predict(np.zeros(round(seconds * 44_100)), 44_100)
    assert trajectory.values.shape == (frames, 12)
    assert trajectory.values.dtype == np.float32
    assert np.abs(trajectory.values).max() < 4
    assert (trajectory.units, trajectory.rate, trajectory.times[0], trajectory.model) == ("z", 100, 0, name)


@pytest.mark.parametrize("name", ["sm-aai-600ms", "live-aai", "t-aai", "mfcc"])
def test_memory_is_independent_of_audio_length(name, tmp_path):
    peaks = []
    for repeats in (12, 48):
        soundfile.write(tmp_path / "long.wav", np.tile(load_demo_speech(), repeats), 16_000)
        model = load_cached(name)
        tracemalloc.start()
        frames = sum(len(chunk) for chunk in model.predict_pieces(tmp_path / "long.wav"))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert frames == -(-repeats * len(load_demo_speech()) // 160)
    assert peaks[1] < 1.3 * peaks[0]


@pytest.mark.parametrize("name", ["t-aai", "mfcc"])
def test_window_boundaries_are_continuous(name):
    clip = load_demo_speech()[: len(load_demo_speech()) // 320 * 320]
    repeats = load_cached(name).predict(np.tile(clip, 12), 16_000).values.reshape(12, -1, 12)[1:-1]
    assert min(compute_correlation(repeat, repeats[0]).mean() for repeat in repeats) > 0.97
    steps = np.abs(np.diff(repeats, axis=1)).max(axis=(1, 2))
    assert steps.max() < 1.3 * np.median(steps)


@pytest.mark.parametrize("name", ["sm-aai-200ms", "sm-aai-600ms", "sm-aai-1000ms"])
def test_chunk_boundaries_are_continuous(name):
    model = load_cached(name)
    speed = np.abs(np.diff(model.predict(np.tile(load_demo_speech(), 30), 16_000).values, axis=0)).mean(
        axis=1
    )
    by_chunk_index = speed[: len(speed) // model.chunk * model.chunk].reshape(-1, model.chunk).mean(axis=0)
    assert by_chunk_index.max() < 1.3 * by_chunk_index.mean()


def test_zero_phase_filter_attenuates_without_delay():
    unfiltered = load_cached("sic-aai-300ms").predict(DEMO_PATH).values
    filtered = artzoo.load("sic-aai-300ms", zero_phase_hz=7).predict(DEMO_PATH).values
    is_high_frequency = np.fft.rfftfreq(len(unfiltered), 0.01) > 11
    window = np.hanning(len(unfiltered))[:, None]
    before, after = (
        np.abs(np.fft.rfft(values * window, axis=0))[is_high_frequency].sum()
        for values in (unfiltered, filtered)
    )
    assert after < 0.1 * before
    correlations = [
        compute_correlation(np.roll(filtered, lag, axis=0), unfiltered).mean() for lag in (-1, 0, 1)
    ]
    assert np.argmax(correlations) == 1


@pytest.mark.parametrize("name", ["tphn", "mfcc-tphn"])
def test_transcript_formats_give_consistent_predictions(name, tmp_path):
    write_textgrid(tmp_path / "demo.TextGrid", align(load_demo_speech(), DEMO_TEXT))
    from_text = load_cached(name).predict(DEMO_PATH, text=DEMO_TEXT.upper().replace("TWO", "2")).values
    from_grid = load_cached(name).predict(DEMO_PATH, phones=tmp_path / "demo.TextGrid").values
    from_list = load_cached(name).predict(DEMO_PATH, phones=pronounce(DEMO_TEXT)).values
    np.testing.assert_allclose(from_grid, from_text, atol=1e-4)
    assert compute_correlation(from_list, from_text).mean() > 0.9
    assert compute_correlation(from_text, load_cached("sm-aai-600ms").predict(DEMO_PATH).values).mean() > 0.7


def test_list_of_paths_gives_one_trajectory_each(tmp_path):
    soundfile.write(short := tmp_path / "short.wav", load_demo_speech()[:8000], 8000)
    model, paths, phones = load_cached("mfcc-tphn"), [short, str(DEMO_PATH)], [[(0, 1, "AA")], None]
    first, second = model.predict(paths, text=[None, DEMO_TEXT], phones=phones)
    np.testing.assert_array_equal(first.values, model.predict(short, phones=phones[0]).values)
    np.testing.assert_array_equal(second.values, model.predict(DEMO_PATH, text=DEMO_TEXT).values)
    with pytest.raises(artzoo.InputError, match="2 recordings, so text must be a list"):
        model.predict(paths, text=DEMO_TEXT)
    assert [len(trajectory) for trajectory in load_cached("live-aai").predict(paths)] == [100, len(second)]
    with pytest.raises(OSError, match="absent.wav"):
        load_cached("live-aai").predict([short, tmp_path / "absent.wav"])


def test_long_timed_phones_require_no_audio():
    phones = [(start / 5, start / 5 + 0.2, ("AA", "P")[start % 2]) for start in range(250)]
    lower_lip = load_cached("tphn").predict(phones=phones)["LLy"].reshape(-1, 40)
    assert lower_lip.size == 5000
    assert (lower_lip[:, 30] > lower_lip[:, 10] + 1).all()


@pytest.mark.parametrize(
    ("name", "arguments", "pattern"),
    [
        (
            "mfcc-tphn",
            {"audio": DEMO_PATH, "text": "The quick brown fox jumps over a lazy dog."},
            "demo.flac.*does not fit",
        ),
        ("mfcc-tphn", {"audio": DEMO_PATH}, "text or phones"),
        ("mfcc-tphn", {"text": "hello"}, "requires audio"),
        ("mfcc-tphn", {"audio": DEMO_PATH, "phones": [(0, 9, "AA")]}, "phones.*9.00 s"),
        ("tphn", {"text": "hello"}, "needs phone times"),
        ("tphn", {"phones": [(1, 0, "AA")]}, "phones.*start <= end"),
        ("phn", {"phones": ["DH", "QQ"]}, "QQ"),
        ("phn", {"phones": []}, "empty"),
        ("phn", {"phones": ["SIL"]}, "only silence"),
        ("sm-aai-600ms", {"text": "hello"}, "requires audio"),
    ],
)
def test_invalid_input_is_rejected(name, arguments, pattern):
    with pytest.raises(artzoo.InputError, match=pattern):
        load_cached(name).predict(**arguments)


def test_phn_attention_is_monotonic():
    ((phones, generated),) = load_cached("phn").generate(DEMO_TEXT)
    peaks = generated.attention.argmax(dim=1).numpy()
    assert peaks[0] <= 1
    assert peaks[-1] == len(phones) - 1
    assert np.diff(peaks).min() >= -1
    assert len(set(peaks)) > 0.85 * len(phones)
    assert MIN_LENGTH_RATIO < len(generated.values) / (len(load_demo_speech()) / 160 - 50) < MAX_LENGTH_RATIO


def test_phn_output_correlates_best_with_matching_sentence(shared_data):
    from artzoo.corpora import read_corpus
    from artzoo.metrics.scores import find_speech_span

    utterances = read_corpus(shared_data / "ema/english/hprc-M01") + read_corpus(
        shared_data / "ema/english/hprc-M04"
    )
    margins = []
    for matching, other in (utterances, utterances[::-1]):
        recording = matching.load()
        measured = recording.track[find_speech_span(recording.audio, recording.phones)]
        measured = (measured - measured.mean(axis=0)) / measured.std(axis=0)
        matched, mismatched = (
            load_cached("phn").predict(text=utterance.text).values for utterance in (matching, other)
        )
        assert MIN_LENGTH_RATIO < len(matched) / len(measured) < MAX_LENGTH_RATIO
        margins.append(
            np.mean(
                compute_correlation(warp_to_target(matched, measured), measured)
                - compute_correlation(warp_to_target(mismatched, measured), measured)
            )
        )
    assert min(margins) > 0.15


def test_predict_aligned_slices_timed_predictions():
    model, speech = load_cached("sm-aai-600ms"), load_demo_speech()
    values, length_ratio = model.predict_aligned(speech, None, np.zeros((100, 12)), slice(20, 120))
    np.testing.assert_array_equal(values, model.predict(speech, 16_000).values[20:120])
    assert length_ratio == 1


@pytest.mark.parametrize("text", ["hello", None])
def test_predict_aligned_warps_autoregressive_predictions(text):
    model, phones = load_cached("phn"), pronounce("good morning")
    expected = (model.predict(text=text) if text else model.predict(phones=phones)).values
    target = expected.repeat(2, axis=0)
    values, length_ratio = model.predict_aligned(load_demo_speech(), phones, target, slice(5, 9), text)
    np.testing.assert_allclose(values, target, atol=1e-6)
    assert length_ratio == 0.5


def test_phn_splits_long_input():
    single_length = len(load_cached("phn").predict(text=DEMO_TEXT))
    assert len(load_cached("phn").predict(text=" ".join([DEMO_TEXT] * 8))) == pytest.approx(
        8 * single_length, rel=0.2
    )
    assert len(load_cached("phn").predict(phones=pronounce(DEMO_TEXT) * 8)) == pytest.approx(
        8 * single_length, rel=0.2
    )


def test_phn_raises_at_step_limit():
    model = artzoo.load("phn")
    model.network.stop.bias.data.fill_(-1e4)
    with pytest.raises(ValueError, match="step limit"):
        model.predict(text="hello")
