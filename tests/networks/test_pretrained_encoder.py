"""Encoder heads on tiny random models, against the preprocessing and hidden states of transformers."""

import json
import shutil

import numpy as np
import pytest
import safetensors.torch
import torch
import transformers
from support.clips import load_demo_speech
from support.fits import RECIPE_DIRECTORY, run_cli
from support.hub_server import serve_hub
from support.tiny_encoders import write_pretrained_encoder

import artzoo
from artzoo.cli import main
from artzoo.export import export_onnx
from artzoo.models import Architecture, build_model
from artzoo.training.synthetic import write_corpus

LARGE = {"do_stable_layer_norm": True, "feat_extract_norm": "layer"}
VARIANTS = {
    "wav2vec2": {},
    "hubert": {"do_normalize": False, "feat_extract_norm": "layer", "conv_bias": True},
    "wavlm": LARGE | {"num_hidden_layers": 10},
    "whisper": {},
}


@pytest.fixture(scope="module")
def encoders(tmp_path_factory):
    directory = tmp_path_factory.mktemp("encoders")
    for model_type, settings in VARIANTS.items():
        write_pretrained_encoder(directory / model_type, model_type, **settings)
    return directory


def build_encoder_model(source, layers=(2,)):
    network = {"kind": "encoder", "pretrained": str(source), "layers": list(layers)}
    return build_model(Architecture(network, {"kind": "waveform"})).eval()


def predict_speech(model):
    return model.predict(load_demo_speech()[:12_345], 16_000).values


def assert_matches_transformers(source, layers, tolerance):
    samples = load_demo_speech()[4000:28_000]
    model = build_encoder_model(source, layers)
    inputs = transformers.AutoFeatureExtractor.from_pretrained(source)(samples, sampling_rate=16_000)
    reference = transformers.AutoModel.from_pretrained(source)
    if "input_features" in inputs:
        reference, inputs = reference.encoder, inputs["input_features"]
    else:
        inputs = np.pad(inputs["input_values"], ((0, 0), (200, 200)))
    with torch.no_grad():
        states = reference(torch.tensor(np.array(inputs)), output_hidden_states=True).hidden_states
        actual = model.network.encode_waveform(torch.tensor(samples))
    expected = torch.cat([states[layer][0, :75] for layer in layers], 1)
    torch.testing.assert_close(actual[:75], expected, atol=tolerance, rtol=tolerance)


@pytest.mark.parametrize("layers", [(1, 2), (3,)])
@pytest.mark.parametrize("model_type", VARIANTS)
def test_hidden_states_match_transformers(encoders, model_type, layers):
    assert_matches_transformers(encoders / model_type, layers, 1e-3)


@pytest.mark.network
@pytest.mark.parametrize("name", ["openai/whisper-tiny", "facebook/wav2vec2-base-960h"])
def test_published_encoder_matches_transformers(name):
    assert_matches_transformers(name, (2,), 5e-3)


@pytest.mark.parametrize("model_type", ["wavlm", "whisper"])
def test_any_length_and_dtype_give_finite_frames_and_gradients(encoders, model_type):
    model = build_encoder_model(encoders / model_type)
    for dtype, sample_count in (
        (torch.float, 1),
        (torch.double, 32_001),
        (torch.bfloat16, 800),
        (torch.half, 800),
    ):
        waveform = torch.tensor(load_demo_speech()[None, 4000 : 4000 + sample_count], requires_grad=True)
        values = model.to(dtype)(waveform)
        assert (values.shape, values.dtype) == ((1, -(-sample_count // 160), 12), dtype)
        assert values.isfinite().all()
        values.sum().backward()
        assert waveform.grad is not None


def test_checkpoint_accepts_only_its_own_encoder(encoders, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(encoders / "hubert", tmp_path / "original").parent)
    (model := build_encoder_model("original")).save("model")
    monkeypatch.chdir(encoders)
    np.testing.assert_array_equal(predict_speech(artzoo.load(tmp_path / "model")), predict_speech(model))
    assert (
        main(["publish", str(tmp_path / "model"), "lab/model", "--dry-run"]) == 1
    )  # it would expose the path
    shutil.rmtree(tmp_path / "original")
    with pytest.raises(artzoo.InputError, match="original.*--encoder"):
        artzoo.load(tmp_path / "model")
    relocated = artzoo.load(tmp_path / "model", encoder="hubert")
    np.testing.assert_array_equal(predict_speech(relocated), predict_speech(model))
    with pytest.raises(artzoo.InputError, match="wav2vec2 is not the encoder that the head was trained on"):
        artzoo.load(tmp_path / "model", encoder="wav2vec2")


def test_hub_encoder_is_pinned_to_its_commit(encoders, tmp_path):
    def read_files(model_type):
        return {path.name: path.read_bytes() for path in (encoders / model_type).iterdir()}

    with serve_hub(tmp_path / "cache") as hub:
        commit = hub.add_commit("lab/encoder", read_files("hubert"))
        (model := build_encoder_model("lab/encoder")).save(tmp_path / "model")
        assert json.loads((tmp_path / "model/config.json").read_text())["network"]["revision"] == commit
        hub.add_commit("lab/encoder", read_files("wavlm"))
        np.testing.assert_array_equal(predict_speech(artzoo.load(tmp_path / "model")), predict_speech(model))


def test_hubert_is_not_loaded_as_wav2vec2(encoders, tmp_path):
    shutil.copytree(encoders / "hubert", tmp_path / "wav2vec2-base-960h")
    network = {"kind": "encoder", "wav2vec2": [1], "folder": str(tmp_path)}
    with pytest.raises(artzoo.InputError, match="model_type is 'hubert'"):
        build_model(Architecture(network, {"kind": "waveform"}))


def test_invalid_encoder_is_rejected(encoders, tmp_path):
    with pytest.raises(artzoo.InputError, match="layers must be from 1 to 3"):
        build_encoder_model(encoders / "hubert", [4])
    directory = write_pretrained_encoder(tmp_path / "fast", "hubert", conv_stride=(5, 2, 2, 2, 2, 2, 1))
    with pytest.raises(artzoo.InputError, match="fast.*steps of 160"):
        build_encoder_model(directory)
    weights = safetensors.torch.load((directory / "model.safetensors").read_bytes())
    del weights["encoder.layer_norm.bias"]
    safetensors.torch.save_file(weights, directory / "model.safetensors")
    with pytest.raises(artzoo.InputError, match=r"encoder\.layer_norm\.bias is missing"):
        build_encoder_model(directory)
    (directory / "preprocessor_config.json").unlink()
    with pytest.raises(artzoo.InputError, match=r"^[^\n]*fast.*preprocessor_config\.json[^\n]*$"):
        build_encoder_model(directory)
    transformers.BertConfig().save_pretrained(directory)
    with pytest.raises(artzoo.InputError, match="not 'bert'"):
        build_encoder_model(directory)


@pytest.mark.slow
@pytest.mark.parametrize("model_type", ["hubert", "wavlm", "whisper"])
def test_export_passes_its_verification(encoders, model_type, tmp_path):
    network = {"kind": "encoder", "pretrained": str(encoders / model_type), "layers": [2]}
    export_onnx(
        build_model(Architecture(network, {"kind": "waveform"}, window_seconds=4)), tmp_path / "a.onnx"
    )
    assert (tmp_path / "a.onnx").is_file()


@pytest.mark.slow
def test_wavlm_recipe_trains_on_a_tiny_encoder(encoders, tmp_path, monkeypatch):
    shutil.copytree(encoders / "wavlm", tmp_path / "wavlm-large")
    monkeypatch.setenv("ARTZOO_ENCODER", str(tmp_path))
    corpus = write_corpus(tmp_path / "corpus", speakers=1, sentences=6)
    recipe, run = RECIPE_DIRECTORY / "encoders/wavlm-large.yaml", tmp_path / "run"
    run_cli("fit", "-c", recipe, "-o", run, data__corpus=corpus, trainer__max_steps=2, wandb=False)
    model = artzoo.load(run / "model")
    assert model.architecture.network["pretrained"] == "microsoft/wavlm-large"
    assert len(model.network.encoders[0].model.encoder.layers) == 9
    assert np.isfinite(predict_speech(model)).all()
