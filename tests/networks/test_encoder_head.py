import json
import shutil

import huggingface_hub
import numpy as np
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter1d
from support.clips import load_demo_speech
from support.tiny_encoders import write_encoders

import artzoo
from artzoo.cli import main
from artzoo.metrics.scores import compute_correlation
from artzoo.models import Architecture, build_model
from artzoo.networks.encoder_head import EncoderHead
from artzoo.networks.encoders import ENCODER_FILES, Wav2Vec2, Whisper
from artzoo.zoo.checkpoint import save_checkpoint

NETWORK = {"kind": "encoder", "wav2vec2": [1, 2], "whisper": [2]}


@pytest.fixture(scope="module")
def encoder_directory(tmp_path_factory):
    return write_encoders(tmp_path_factory.mktemp("encoders"))


@pytest.fixture(scope="module")
def checkpoint(encoder_directory, tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "narrow"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ARTZOO_ENCODER", str(encoder_directory))
        save_checkpoint(build_model(Architecture(NETWORK, {"kind": "waveform"})), path)
    return path


@pytest.fixture(scope="module")
def model(checkpoint, encoder_directory):
    return artzoo.load(checkpoint, encoder=encoder_directory)


@pytest.fixture(scope="module")
def pretrained_model():
    return artzoo.load("w2v-aai")


@pytest.fixture
def offline(monkeypatch, tmp_path):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "empty"))
    monkeypatch.delenv("ARTZOO_ENCODER", raising=False)


def get_speech_samples(samples):
    return torch.tensor(load_demo_speech()[4000 : 4000 + samples])


def assert_wav2vec2_matches(encoder, source, waveform):
    reference = transformers.Wav2Vec2Model.from_pretrained(source, num_hidden_layers=max(encoder.layers) + 1)
    with torch.no_grad():
        states = reference(torch.nn.functional.pad(waveform, (200, 200))[None], output_hidden_states=True)
        expected = torch.cat([states.hidden_states[layer][0] for layer in encoder.layers], dim=1)
        torch.testing.assert_close(encoder(waveform), expected, atol=2e-3, rtol=1e-3)


@pytest.mark.parametrize("samples", [320, 15_999, 16_000, 40_123])
def test_wav2vec2_matches_transformers(model, encoder_directory, samples):
    assert_wav2vec2_matches(
        model.network.encoders[0], encoder_directory / "wav2vec2-base-960h", 10 * get_speech_samples(samples)
    )


@pytest.mark.network
def test_pretrained_wav2vec2_matches_transformers():
    (encoder,) = EncoderHead(160, wav2vec2=[3, 5]).encoders
    assert len(encoder.model.encoder.layers) == 5
    source = Wav2Vec2.locate_file(ENCODER_FILES[0], None).parent
    assert_wav2vec2_matches(encoder, source, 10 * get_speech_samples(20_000))


def test_whisper_matches_transformers(model, encoder_directory):
    # Zero-padded, since the reference uses reflection padding; one frame short_windows, since it drops the last.
    waveform = torch.nn.functional.pad(10 * get_speech_samples(31_040), (400, 400))
    extractor = transformers.WhisperFeatureExtractor(chunk_length=2)
    bands = extractor(Whisper.INPUT_SD * waveform.numpy(), sampling_rate=16_000, return_tensors="pt")
    reference = transformers.WhisperModel.from_pretrained(encoder_directory / "whisper-small").encoder
    with torch.no_grad():
        expected = reference(bands.input_features, output_hidden_states=True).hidden_states[2][0]
        torch.testing.assert_close(model.network.encoders[1](waveform), expected, atol=1e-3, rtol=1e-3)


@pytest.mark.network
def test_encoders_are_truncated_after_last_used_layer(pretrained_model):
    (whisper,) = pretrained_model.network.encoders
    assert len(whisper.model.layers) == 8


def test_state_dict_excludes_encoders_but_loads_strictly(checkpoint, encoder_directory):
    model = artzoo.load(checkpoint, encoder=encoder_directory)
    state_dict = model.state_dict()
    assert set(state_dict) == {"network.head.weight", "network.head.bias"}
    model.load_state_dict(state_dict)
    del state_dict["network.head.bias"]
    with pytest.raises(RuntimeError, match=r"network\.head\.bias"):
        model.load_state_dict(state_dict)


def test_encoders_stay_in_eval_mode(checkpoint, encoder_directory):
    network = artzoo.load(checkpoint, encoder=encoder_directory).train().network
    assert network.head.training
    assert not any(module.training for encoder in network.encoders for module in encoder.modules())


def test_dtype_conversion_includes_encoders(checkpoint, encoder_directory):
    network = artzoo.load(checkpoint, encoder=encoder_directory).double().network
    assert {parameter.dtype for parameter in network.encoders.parameters()} == {torch.float64}


def test_upsampling_matches_zero_delay_gaussian_filter(model):
    steps = torch.randn(60, 12, generator=torch.Generator().manual_seed(0))
    zero_stuffed = np.zeros((120, 12))
    zero_stuffed[::2] = 2 * steps
    expected = gaussian_filter1d(zero_stuffed, 2.4, axis=0)
    np.testing.assert_allclose(model.network.upsample_steps(steps, 120)[12:-12], expected[12:-12], atol=1e-3)


@given(st.integers(1, 4000), st.sampled_from([0.0, 1e-9, 1.0]))
def test_output_is_finite_for_any_length_or_level(model, samples, level):
    values = model.predict(level * get_speech_samples(samples), 16_000).values
    assert values.shape == (-(-samples // 160), 12)
    assert np.isfinite(values).all()


def test_output_is_invariant_to_gain_and_dc_offset(model):
    values = model.predict(get_speech_samples(16_000), 16_000).values
    np.testing.assert_allclose(
        model.predict(0.03 * get_speech_samples(16_000) + 0.05, 16_000).values, values, atol=2e-3
    )


def test_output_is_independent_of_batch(model):
    lengths = torch.tensor([16_000, 9_001, 160])
    batch = get_speech_samples(48_000).reshape(3, -1)
    with torch.no_grad():
        for row, length, values in zip(batch, lengths, model(batch, lengths), strict=True):
            unbatched = model(row[None, :length])[0]
            torch.testing.assert_close(values[: len(unbatched)], unbatched)


@pytest.mark.slow
def test_padded_batch_compiles_without_graph_breaks(model):
    batch, lengths = get_speech_samples(8000).reshape(2, -1), torch.tensor([4000, 2401])
    compiled = torch.compile(model, fullgraph=True, backend="eager")
    torch.testing.assert_close(compiled(batch, lengths), model(batch, lengths), atol=1e-4, rtol=0)


def test_gradients_skip_frozen_encoders(checkpoint, encoder_directory):
    model = artzoo.load(checkpoint, encoder=encoder_directory).train()
    waveform = get_speech_samples(8000)[None].requires_grad_()
    model(waveform).square().sum().backward()
    assert {id(p) for p in model.network.parameters() if p.grad is not None} == {
        id(p) for p in model.network.head.parameters()
    }
    step = 1e-5 * waveform.grad / waveform.grad.norm()
    with torch.no_grad():
        finite_difference = (model(waveform + step).square() - model(waveform - step).square()).sum() / 2
    assert finite_difference.item() == pytest.approx((waveform.grad * step).sum().item(), rel=0.05)


def test_bfloat16_output_correlates_with_float32(model, checkpoint, encoder_directory):
    bfloat16_model = artzoo.load(checkpoint, encoder=encoder_directory)
    bfloat16_model.network.use_bfloat16()
    values, expected = (
        variant.predict(get_speech_samples(16_000), 16_000).values for variant in (bfloat16_model, model)
    )
    assert 0.99 < compute_correlation(values, expected).min() < 1


@pytest.mark.network
def test_window_boundaries_are_continuous(pretrained_model, monkeypatch):
    samples = np.tile(load_demo_speech(), 2)[: 6 * 16_000]
    unwindowed = pretrained_model.predict(samples, 16_000).values
    short_windows = Architecture(
        pretrained_model.architecture.network, pretrained_model.architecture.features, window_seconds=4
    )
    monkeypatch.setattr(pretrained_model, "architecture", short_windows)
    windowed = pretrained_model.predict(samples, 16_000).values
    assert windowed.shape == unwindowed.shape
    assert 0.98 < compute_correlation(windowed, unwindowed).min() < 1
    steps, expected_steps = np.diff(windowed, axis=0), np.diff(unwindowed, axis=0)
    assert np.abs(steps - expected_steps)[190:410].max() < expected_steps.std()


def test_encoder_directory_loads_offline_without_being_saved(
    checkpoint, encoder_directory, model, offline, tmp_path
):
    loaded = artzoo.load(checkpoint, encoder=encoder_directory)
    values, expected = (
        variant.predict(get_speech_samples(8000), 16_000).values for variant in (loaded, model)
    )
    np.testing.assert_array_equal(values, expected)
    save_checkpoint(loaded, tmp_path / "saved")
    assert json.loads((tmp_path / "saved" / "config.json").read_text())["network"] == NETWORK


@pytest.mark.network
def test_cached_encoder_loads_offline(pretrained_model, monkeypatch):
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", None)
    assert all(Whisper.locate_file(name, None).is_file() for name in ENCODER_FILES)


def test_offline_error_lists_download_commands(offline, capsys):
    assert main(["predict", "-m", "w2v-aai", "speech.wav"]) == 1
    error = capsys.readouterr().err
    assert f"hf download {Whisper.repo} config.json model.safetensors --revision {Whisper.revision}" in error
    assert "--encoder" in error


def test_missing_encoder_file_error_names_path(checkpoint, tmp_path):
    with pytest.raises(
        FileNotFoundError, match=r"(?s)wav2vec2-base-960h.config.json is missing.*hf download"
    ):
        artzoo.load(checkpoint, encoder=tmp_path)


@pytest.mark.parametrize(
    ("name", "content"),
    [("model.safetensors", "truncated"), ("config.json", "{"), ("config.json", '{"d_model": "wide"}')],
)
def test_corrupt_encoder_error_names_directory(checkpoint, encoder_directory, tmp_path, name, content):
    copy = shutil.copytree(encoder_directory, tmp_path / "copy")
    (copy / "whisper-small" / name).write_text(content)
    with pytest.raises(artzoo.InputError, match="whisper-small: .*openai/whisper-small"):
        artzoo.load(checkpoint, encoder=copy)


@pytest.mark.parametrize("layers", [[], [0], [13]])
def test_out_of_range_layers_are_rejected(layers):
    with pytest.raises(ValueError, match="whisper.*1 to 12"):
        build_model(Architecture({"kind": "encoder", "whisper": layers}, {"kind": "waveform"}))
