import json

import numpy as np
import pytest
import safetensors.torch
import torch
from support.clips import DEMO_PATH, load_demo_speech
from support.tiny_models import STREAMING, WINDOWED, build_tiny_model

import artzoo
from artzoo.cli import main
from artzoo.zoo.checkpoint import load_checkpoint, save_checkpoint


@pytest.fixture
def directory(tmp_path):
    save_checkpoint(build_tiny_model("compact-sm"), tmp_path / "my-model")
    return tmp_path / "my-model"


@pytest.mark.parametrize("name", STREAMING | WINDOWED)
def test_checkpoint_round_trip(tmp_path, name):
    model = build_tiny_model(name)
    save_checkpoint(model, tmp_path / name)
    loaded = artzoo.load(tmp_path / name)
    assert not loaded.training
    assert loaded.latency == model.latency
    np.testing.assert_array_equal(loaded.predict(DEMO_PATH).values, model.predict(DEMO_PATH).values)


@pytest.mark.parametrize(
    ("mutate", "pattern"),
    [
        (lambda config: config.update(format=2), "format 2.*Upgrade"),
        (lambda config: config.pop("format"), "not an artzoo checkpoint"),
        (lambda config: config.update(unknown_key=1), "unknown_key"),
        (lambda config: config["network"].update(width=32), "has shape"),
        (lambda config: config["network"].update(kind="os.system"), "os.system"),
        (lambda config: config["channels"].reverse(), "channels must be"),
        (lambda config: config["geometry"]["sd"].pop(), "(?i:sd)"),
        (lambda config: config["geometry"].update(sd=[float("nan")] * 12), "finite"),
        (lambda config: config["geometry"].update(mean=["1"] * 12), "real number"),
    ],
)
def test_invalid_config_is_rejected(directory, mutate, pattern):
    config = json.loads((directory / "config.json").read_text())
    mutate(config)
    (directory / "config.json").write_text(json.dumps(config))
    with pytest.raises(ValueError, match=f"my-model.*{pattern}"):
        artzoo.load(directory)


@pytest.mark.parametrize(
    ("mutate", "pattern"),
    [
        (lambda weights: weights.pop("head.bias"), "head.bias is missing"),
        (lambda weights: weights.update(extra=torch.zeros(1)), "extra is unexpected"),
        (lambda weights: weights["head.bias"].fill_(torch.nan), "head.bias is not finite"),
    ],
)
def test_invalid_weights_are_rejected(directory, mutate, pattern):
    weights = safetensors.torch.load((directory / "model.safetensors").read_bytes())
    mutate(weights)
    safetensors.torch.save_file(weights, directory / "model.safetensors")
    with pytest.raises(ValueError, match=pattern):
        artzoo.load(directory)


@pytest.mark.parametrize("name", ["config.json", "model.safetensors"])
def test_error_names_corrupt_or_missing_file(directory, name):
    with pytest.raises(ValueError, match=f"{name}.*SHA-256"):
        load_checkpoint(directory, {name: "0" * 64})
    (directory / name).write_bytes((directory / name).read_bytes()[:-20])
    with pytest.raises(ValueError, match=name):
        artzoo.load(directory)
    (directory / name).unlink()
    with pytest.raises(FileNotFoundError, match=name):
        artzoo.load(directory)


def test_overwrite_replaces_only_a_checkpoint(directory):
    with pytest.raises(FileExistsError):
        save_checkpoint(build_tiny_model("paper-ul"), directory)
    save_checkpoint(build_tiny_model("paper-ul"), directory, overwrite=True)
    (directory / "notes.txt").write_text("user data")
    with pytest.raises(FileExistsError, match="notes.txt"):
        save_checkpoint(build_tiny_model("compact-sm"), directory, overwrite=True)
    assert artzoo.load(directory).architecture.network["kind"] == "lstm"
    assert [path.name for path in directory.parent.iterdir()] == ["my-model"]


def test_save_keeps_the_card_and_marks_modified_weights(tmp_path):
    model = artzoo.load("sm-aai-200ms")
    card = (model.directory / "README.md").read_text()
    model.save(tmp_path / "copy")
    assert (tmp_path / "copy/README.md").read_text() == card
    copy = artzoo.load(tmp_path / "copy")
    np.testing.assert_array_equal(copy.predict(DEMO_PATH).values, model.predict(DEMO_PATH).values)
    copy.network.head.bias.data += 1
    with pytest.raises(FileExistsError):
        copy.save(tmp_path / "copy")
    copy.save(tmp_path / "copy", overwrite=True)
    assert "scores do not apply" in (tmp_path / "copy/README.md").read_text()
    assert torch.equal(artzoo.load(tmp_path / "copy").network.head.bias, copy.network.head.bias)


def test_unknown_source_suggests_closest_match(directory):
    with pytest.raises(ValueError, match="Did you mean 'sm-aai-600ms'"):
        artzoo.load("SM_AAI_600ms")
    with pytest.raises(ValueError, match="Did you mean .*my-model'"):
        artzoo.load(directory.with_name("my-modle"))


@pytest.mark.parametrize("device", ["gpu", "cuda:99"])
def test_unavailable_device_prints_one_error_line(directory, capsys, device):
    assert main(["predict", str(DEMO_PATH), "-m", str(directory), "--device", device]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert f"'{device}' is not available" in line


def test_encoder_is_ignored_without_encoder_network(directory):
    assert artzoo.load(directory, encoder="encoders").architecture == artzoo.load(directory).architecture


def test_zero_phase_model_cannot_stream(directory):
    with pytest.raises(ValueError, match="zero_phase_hz"):
        artzoo.load(directory, zero_phase_hz=7).stream(16_000)


def test_lengths_must_be_sample_counts(directory):
    model, waveforms = artzoo.load(directory), torch.tensor(load_demo_speech()[:8000]).view(2, -1)
    assert torch.equal(model(waveforms, [4000, 3000]), model(waveforms, torch.tensor([4000, 3000])))
    for lengths in (torch.tensor([1.0, 0.75]), torch.tensor([4000])):
        with pytest.raises(ValueError, match="lengths"):
            model(waveforms, lengths)


def test_load_preserves_global_rng_state():
    state = torch.get_rng_state()
    artzoo.load("sm-aai-600ms").predict(load_demo_speech(), 16_000)
    assert torch.equal(torch.get_rng_state(), state)


def test_fingerprint_depends_on_weights(directory):
    model = artzoo.load(directory)
    fingerprint = model.compute_fingerprint()
    assert artzoo.load(directory).compute_fingerprint() == fingerprint
    model.network.head.bias.data += 1
    assert model.compute_fingerprint() != fingerprint
