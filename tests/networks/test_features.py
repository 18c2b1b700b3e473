import kaldi_native_fbank as kaldi
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support.clips import load_demo_speech

from artzoo.networks.features import Spectrum


def extract_kaldi_features(options, extractor_class, window_ms, samples):
    frame = options.frame_opts
    frame.dither, frame.preemph_coeff, frame.window_type, frame.frame_length_ms = 0, 0, "hanning", window_ms
    options.mel_opts.num_bins, options.mel_opts.low_freq, options.use_energy = 40, 60, False
    extractor = extractor_class(options)
    # Kaldi timestamps a frame at its start; Spectrum, at its centre.
    extractor.accept_waveform(16_000, np.pad(samples, (window_ms * 8, 0)).tolist())
    extractor.input_finished()
    return np.array([extractor.get_frame(index) for index in range(extractor.num_frames_ready)])


def make_loud_speech():
    """Return speech with noise, above the power floor of both implementations in every frame."""
    return (
        load_demo_speech() * 1000 + np.random.default_rng(0).normal(0, 1, len(load_demo_speech()))
    ).astype(np.float32)


def extract_normalised(features, samples):
    return features.normalise_raw(features.extract_raw(torch.tensor(samples)[None]), None, {})[0].numpy()


@pytest.mark.parametrize("window_ms", [20, 25])
def test_log_mel_matches_kaldi(window_ms):
    expected = extract_kaldi_features(kaldi.FbankOptions(), kaldi.OnlineFbank, window_ms, make_loud_speech())
    actual = Spectrum(window_ms=window_ms).extract_raw(torch.tensor(make_loud_speech())[None])[0]
    np.testing.assert_allclose(actual[: len(expected)], expected, atol=5e-3)


def test_mfcc_matches_kaldi():
    expected = extract_kaldi_features(kaldi.MfccOptions(), kaldi.OnlineMfcc, 20, make_loud_speech())
    features = Spectrum(coefficients=13, window_ms=20)
    actual = features.extract_raw(torch.tensor(make_loud_speech())[None])[0] @ features.dct
    np.testing.assert_allclose(actual[: len(expected)], expected, atol=2e-2)


def test_running_mean_matches_reference_loop():
    bands = np.random.default_rng(0).normal(-3, 1, (7000, 40))
    total, weight, expected = np.zeros(40), 0.0, []
    for frame in bands:
        amplitude = np.exp(frame).sum() ** 0.5
        total, weight = total * np.exp(-1 / 300) + amplitude * frame, weight * np.exp(-1 / 300) + amplitude
        expected.append((frame - total / weight) / 3)
    actual = Spectrum().normalise_raw(torch.tensor(bands, dtype=torch.float32)[None], None, {})[0]
    np.testing.assert_allclose(actual, expected, atol=2e-3)


@given(st.integers(400, 40_000))
def test_normalisation_is_causal(sample_count):
    features = Spectrum(keep_shape=True)
    final_frame_count = (sample_count - 200) // 160
    np.testing.assert_allclose(
        extract_normalised(features, load_demo_speech()[:sample_count])[:final_frame_count],
        extract_normalised(features, load_demo_speech())[:final_frame_count],
        atol=1e-4,
    )


@pytest.mark.parametrize("mean", ["running", "utterance"])
def test_features_are_gain_invariant(mean):
    features = Spectrum(keep_shape=True, mean=mean)
    quiet, loud = (extract_normalised(features, load_demo_speech() * gain)[50:] for gain in (0.03, 1))
    np.testing.assert_allclose(quiet, loud, atol=0.02)


def test_leading_digital_silence_does_not_affect_mean():
    features = Spectrum(keep_shape=True)
    delayed = extract_normalised(features, np.pad(load_demo_speech(), (6 * 16_000, 0)))
    np.testing.assert_allclose(
        delayed[650:], extract_normalised(features, load_demo_speech())[50:], atol=0.01
    )
