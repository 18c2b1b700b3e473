import numpy as np
import pytest
import torch
from support.clips import load_demo_speech

from artzoo.networks.features import Spectrum


def compute_features(samples, weighting, mean="running"):
    features = Spectrum(keep_shape=True, weighting=weighting, mean=mean)
    return features.normalise_raw(
        features.extract_raw(torch.tensor(samples, dtype=torch.float32)[None]), None, {}
    )[0]


@pytest.mark.parametrize("mean", ["running", "utterance"])
def test_geometric_weighting_is_gain_invariant(mean):
    loud, quiet = (compute_features(load_demo_speech() * gain, "geometric", mean) for gain in (1, 0.03))
    assert (loud - quiet)[50:].abs().max() < 0.02


@pytest.mark.parametrize("mean", ["running", "utterance"])
@pytest.mark.parametrize("sound", ["beep", "clap"])
def test_loud_sound_barely_changes_geometrically_weighted_features(mean, sound):
    speech, times = 0.03 * load_demo_speech(), np.arange(8000) / 16_000
    clap = np.random.default_rng(0).uniform(-1, 1, 8000) * np.exp(-30 * times)
    samples = np.concatenate([clap if sound == "clap" else np.sin(2000 * np.pi * times), speech])

    def measure_change(weighting):
        after_sound = compute_features(samples, weighting, mean)[50:]
        return (after_sound - compute_features(speech, weighting, mean))[100:].abs().mean()

    assert measure_change("geometric") < measure_change("amplitude") / 4
