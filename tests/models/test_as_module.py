"""A model as a layer of another network: hidden states, padding, dtypes and torch.compile."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from support.clips import load_demo_speech
from support.tiny_models import STREAMING, WINDOWED, build_tiny_model

import artzoo
from artzoo.models import build_model

TINY_MODELS = list(STREAMING | WINDOWED)
LENGTHS, FRAME_COUNTS = torch.tensor([4000, 2401]), [25, 16]


def get_waveforms():
    return torch.tensor(load_demo_speech()[8000:16_000]).view(2, -1)


def build_filtered_model():
    return build_model(replace(WINDOWED["compact-t"], zero_phase_hz=7)).eval()


@pytest.mark.parametrize("name", [*TINY_MODELS, "filtered"])
def test_padded_frames_are_zero_and_do_not_affect_the_others(name):
    model, waveforms = (
        build_filtered_model() if name == "filtered" else build_tiny_model(name),
        get_waveforms(),
    )
    values = model(waveforms, LENGTHS)
    assert not values[1, 16:].any()
    torch.testing.assert_close(values[1, :16], model(waveforms[1:, :2401])[0], atol=1e-4, rtol=0)


@pytest.mark.parametrize("name", TINY_MODELS)
def test_head_maps_hidden_states_to_the_output(name):
    model, waveforms = build_tiny_model(name), get_waveforms().requires_grad_()
    hidden_states, frame_counts = model.extract_features(waveforms, LENGTHS)
    assert hidden_states.shape == (2, 25, model.network.head.in_features)
    assert frame_counts.tolist() == FRAME_COUNTS
    assert not hidden_states[1, 16:].any()
    # The first frames interpolate from an initial state of zeros, which does not commute with the bias.
    actual, expected = model.network.head(hidden_states), model(waveforms, LENGTHS)
    torch.testing.assert_close(actual[:, 4:16], expected[:, 4:16], atol=1e-5, rtol=0)
    hidden_states.square().sum().backward()
    assert waveforms.grad[0].abs().sum() > 0
    assert model.extract_features(waveforms)[1].tolist() == [25, 25]
    assert model.sample_rate == 16_000


@pytest.mark.parametrize(
    ("dtype", "tolerance"), [(torch.float16, 0.02), (torch.bfloat16, 0.15), (torch.float64, 1e-3)]
)
@pytest.mark.parametrize("name", ["sm-aai-600ms", "live-aai", "t-aai", "mfcc-tphn", "tphn", "paper-sm"])
def test_dtype_conversion_preserves_predictions(name, dtype, tolerance):
    model = build_tiny_model(name) if name in TINY_MODELS else artzoo.load(name)
    inputs = {"audio": load_demo_speech()[:32_000], "sample_rate": 16_000, "phones": [(0, 2, "AA")]}
    expected = model.predict(**inputs).values
    actual = model.to(dtype).predict(**inputs).values
    assert actual.dtype == np.float32
    assert np.abs(actual - expected).mean() < tolerance / 5
    for waveforms in (get_waveforms(), get_waveforms().to(dtype)):
        values = model(waveforms, LENGTHS, torch.ones(2, 25, dtype=torch.long))
        assert values.dtype == dtype
        assert values.isfinite().all()


def test_phn_generates_in_float64():
    expected, actual = (
        artzoo.load("phn").to(dtype).predict(text="hi") for dtype in (torch.float, torch.double)
    )
    np.testing.assert_allclose(actual.values, expected.values, atol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["compact-sm", "paper-sm", "paper-ul", "compact-mfcc", "filtered"])
def test_compiles_without_graph_breaks(name):
    torch.compiler.reset()
    model, waveforms = (
        build_filtered_model() if name == "filtered" else build_tiny_model(name),
        get_waveforms(),
    )
    compiled = torch.compile(model, fullgraph=True, backend="eager")
    torch.testing.assert_close(compiled(waveforms, LENGTHS), model(waveforms, LENGTHS))


@pytest.mark.slow
def test_extract_features_compiles_without_graph_breaks():
    model, waveforms = build_tiny_model("compact-sm"), get_waveforms()
    compiled = torch.compile(model.extract_features, fullgraph=True, backend="eager")
    with torch.inference_mode():
        torch.testing.assert_close(compiled(waveforms), model.extract_features(waveforms))
    assert isinstance(model.network.head, torch.nn.Linear)


@pytest.mark.parametrize("name", ["paper-t", "paper-sm"])
def test_predict_disables_dropout_and_restores_training_mode(name):
    model, samples = build_tiny_model(name), load_demo_speech()[:8000]
    expected = model.predict(samples, 16_000).values
    model.train().network.front.eval()
    np.testing.assert_array_equal(model.predict(samples, 16_000).values, expected)
    assert model.network.decoder[0].dropout.training
    assert not model.network.front.training
