from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support.tiny_encoders import write_encoders
from support.tiny_models import build_tiny_model

import artzoo
from artzoo.core.geometry import TYPICAL_ADULT
from artzoo.core.ridge import RidgeAccumulator, compute_cross_validation_errors
from artzoo.corpora import read_corpus
from artzoo.corpora.loading import load_utterances
from artzoo.metrics.scores import compute_correlation
from artzoo.models import Architecture, build_model
from artzoo.training.finetuning import adapter, head
from artzoo.training.finetuning.head import fit_head
from artzoo.training.finetuning.samples import compute_geometry
from artzoo.training.synthetic import write_corpus
from artzoo.zoo.checkpoint import save_checkpoint


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    return read_corpus(write_corpus(tmp_path_factory.mktemp("corpus"), speakers=2, sentences=8))


def solve_reference_ridge(x, y, penalty):
    """Solve as ordinary least squares on an augmented matrix."""
    stacked = np.vstack([x, penalty**0.5 * np.eye(x.shape[1])])
    return np.linalg.lstsq(stacked, np.r_[y, np.zeros(x.shape[1])])[0]


@given(st.integers(0, 999), st.integers(1, 30), st.sampled_from([0.1, 3.0]))
def test_cross_validation_errors_match_explicit_refits(seed, input_size, penalty):
    rng = np.random.default_rng(seed)
    x, y, groups = rng.normal(size=(20, input_size)), rng.normal(size=(20, 1)), rng.integers(4, size=20)
    errors = compute_cross_validation_errors(x, y, groups, [penalty])[0, :, 0]
    for group in set(groups):
        held_out_mask = groups == group
        expected = y[held_out_mask, 0] - x[held_out_mask] @ solve_reference_ridge(
            x[~held_out_mask], y[~held_out_mask, 0], penalty
        )
        np.testing.assert_allclose(errors[held_out_mask], expected, atol=1e-7)


@given(st.integers(0, 999), st.integers(1, 6), st.sampled_from([0, 0.05, 0.6]))
def test_accumulated_ridge_matches_per_channel_least_squares(seed, block_count, gap_probability):
    rng = np.random.default_rng(seed)
    x, y = rng.normal(size=(40, 5)), rng.normal(size=(40, 4))
    y[rng.random(y.shape) < gap_probability] = y[:, 2] = y[:20, 3] = np.nan
    accumulator = RidgeAccumulator(5, 4)
    for rows in np.array_split(np.arange(40), block_count):
        accumulator.add_batch(x[rows], y[rows])
    assert list(accumulator.measured) == list(np.isfinite(y).any(axis=0))
    for weights, column in zip(accumulator.solve_weights(0.5).T, y.T, strict=True):
        valid_mask = np.isfinite(column)
        np.testing.assert_allclose(
            weights, solve_reference_ridge(x[valid_mask], column[valid_mask], 0.5), atol=1e-9
        )


def synthesise_targets(model, utterances, lag=0):
    """Replace each trajectory with the model's output, delayed by `lag` frames and scaled to mm."""
    recordings = [utterance.load() for utterance in utterances]
    outputs = [
        np.roll(model.predict(recording.audio, 16_000).values, lag, axis=0) for recording in recordings
    ]
    all_outputs, origin = np.concatenate(outputs), recordings[0].track.mean(axis=0)
    trajectories = [
        origin + 2 * (values - all_outputs.mean(axis=0)) / all_outputs.std(axis=0) for values in outputs
    ]
    return [
        replace(utterance, load=lambda recording=recording, values=values: replace(recording, track=values))
        for utterance, recording, values in zip(utterances, recordings, trajectories, strict=True)
    ]


def randomise_head(model):
    other = head.copy_model(model)
    torch.nn.init.normal_(other.network.head.weight, generator=torch.Generator().manual_seed(1))
    return other


@pytest.mark.parametrize("name", ["compact-sm", "paper-sm", "paper-ul", "compact-t", "compact-mfcc"])
def test_fit_head_recovers_generating_head(corpus, name):
    model = build_tiny_model(name)
    *training, held_out = synthesise_targets(randomise_head(model), corpus[:8])
    recording = held_out.load()
    predicted = fit_head(model, training).predict(recording.audio, 16_000).in_mm().values
    assert np.abs(predicted - recording.track)[20:-20].mean() < 0.25  # the SD is 2 mm
    assert torch.equal(model.network.head.weight, build_tiny_model(name).network.head.weight)


@pytest.mark.parametrize("lag", [-3, 0, 4])
def test_fit_head_recovers_encoder_lag(corpus, tmp_path, lag):
    encoders = write_encoders(tmp_path / "encoders")
    network = {"kind": "encoder", "wav2vec2": [2], "whisper": [2], "folder": str(encoders)}
    model = build_model(Architecture(network, {"kind": "waveform"})).eval()
    *training, held_out = synthesise_targets(randomise_head(model), corpus[:8], lag)
    save_checkpoint(fit_head(model, training), tmp_path / "model")
    fitted, recording = artzoo.load(tmp_path / "model"), held_out.load()
    assert (fitted.network.lag, model.network.lag) == (lag, 0)
    predicted = fitted.predict(recording.audio, 16_000).values
    assert compute_correlation(predicted[20:-20], recording.track[20:-20]).mean() > 0.98
    assert fit_head(fitted, training).network.lag == lag


def test_fit_head_is_robust_to_sensor_drift(corpus):
    model = build_tiny_model("compact-sm")
    *training, held_out = synthesise_targets(randomise_head(model), corpus[:8])
    drifted = [
        replace(utterance, load=lambda r=recording, mm=index: replace(r, track=r.track + mm))
        for index, utterance in enumerate(training)
        for recording in [utterance.load()]
    ]
    assert artzoo.evaluate(fit_head(model, drifted), [held_out])["cc"] > 0.95


@pytest.fixture
def adapter_model(tmp_path):
    torch.manual_seed(0)
    encoders = write_encoders(tmp_path / "encoders")
    network = {"kind": "encoder", "whisper": [1, 2], "adapter_width": 16, "folder": str(encoders)}
    model = build_model(Architecture(network, {"kind": "waveform"}, window_seconds=4)).eval()
    model.network.adapter.speech.bias.data += 4
    return model


def test_ensemble_averages_the_head_fit_and_the_adapter(adapter_model, corpus):
    items = list(load_utterances(corpus[:2]))
    geometry, head_fit = compute_geometry(item.speech_values for item in items), randomise_head(adapter_model)
    fitted_adapter, fitted_head = adapter.fit_adapter(adapter_model, head_fit, items, geometry)
    ensemble, network = (
        adapter.build_ensemble(head_fit, fitted_adapter, fitted_head).network,
        head_fit.network,
    )
    assert not torch.equal(fitted_adapter.projection.weight, network.adapter.projection.weight)
    hidden = torch.randn(1, 30, 32)
    gate = network.adapter.speech(network.adapter.compute_context(hidden)).sigmoid()
    expected = network.head(network.adapter(hidden)) + fitted_head(
        fitted_adapter.compute_context(hidden) * gate
    )
    torch.testing.assert_close(ensemble.head(ensemble.adapter(hidden)), expected / 2)


def test_finetuned_adapter_is_saved_and_encodes_each_recording_once(adapter_model, corpus, tmp_path):
    encoded_lengths, (encoder,) = [], adapter_model.network.encoders
    encoder.register_forward_pre_hook(lambda _, inputs: encoded_lengths.append(len(inputs[0])))
    rng_state = torch.get_rng_state()
    result = artzoo.finetune(corpus[:8], adapter_model, method="network")
    assert len(encoded_lengths) == 8 and torch.equal(torch.get_rng_state(), rng_state)
    assert result.report["refitted"] and result.report["after"]["cc"] > result.report["before"]["cc"] + 0.2
    assert list(result.model.network.encoders) == [encoder]
    assert adapter_model.network.head.in_features == 48
    save_checkpoint(result.model, tmp_path / "model")
    audio = corpus[0].load().audio
    np.testing.assert_array_equal(
        artzoo.load(tmp_path / "model").predict(audio, 16_000).values,
        result.model.predict(audio, 16_000).values,
    )


def test_targets_are_standardised_per_speaker_across_blocks(corpus, monkeypatch):
    monkeypatch.setattr(head, "BLOCK_ROWS", 100)
    model = build_tiny_model("compact-sm")
    generator_model = randomise_head(model)
    first, second = (
        synthesise_targets(generator_model, corpus[:8]),
        synthesise_targets(generator_model, corpus[8:]),
    )
    second = [
        replace(utterance, load=lambda recording=recording: replace(recording, track=recording.track + 30))
        for utterance in second
        for recording in [utterance.load()]
    ]
    fitted = fit_head(model, first + second)
    assert fitted.geometry == TYPICAL_ADULT
    report = artzoo.evaluate(fitted, first + second)
    assert report["cc"] > 0.98
    assert report["rmse"] < 0.3
