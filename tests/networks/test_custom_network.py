"""A user's network, which is the example of docs/extending.md, through every command."""

import re
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from lightning import Trainer
from support.clips import DEMO_PATH, load_demo_speech
from support.fits import run_cli, run_expecting_error
from support.tiny_models import MFCC

import artzoo
from artzoo.models import Architecture, build_model
from artzoo.networks import Network, get_network_class
from artzoo.training import ULAAI, ArticulatoryData
from artzoo.training.synthetic import write_corpus

MANUAL = Path(__file__).resolve().parents[2] / "docs/extending.md"
KIND = "mynet.CausalConvolution"


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    """Write mynet.py to the working directory, which is not on `sys.path`, as for a console script."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [entry for entry in sys.path if entry not in ("", ".")])
    Path("mynet.py").write_text(re.findall(r"(?s)```python\n(.*?)```", MANUAL.read_text())[0])
    yield
    sys.modules.pop("mynet", None)


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    return write_corpus(tmp_path_factory.mktemp("corpus"), speakers=1, sentences=6)


def test_checkpoint_imports_nothing_without_trust_code(capsys):
    model = build_model(Architecture({"kind": KIND, "width": 8}, MFCC)).eval()
    model.save("model")
    del sys.modules["mynet"]
    with pytest.raises(artzoo.InputError, match=rf"config\.json.*{KIND}.*trust_code=True"):
        artzoo.load("model")
    for arguments in (
        ("predict", DEMO_PATH, "-m", "model"),
        ("evaluate", ".", "-m", "model"),
        ("export", "-m", "model", "-o", "model.onnx"),
        ("publish", "model", "lab/model", "--dry-run"),
    ):
        assert "--trust-code" in run_expecting_error(capsys, *arguments)
    with pytest.raises(artzoo.InputError, match="trust_code"):
        ULAAI(init_from="model")
    assert "mynet" not in sys.modules
    loaded = artzoo.load("model", trust_code=True)
    np.testing.assert_array_equal(loaded.predict(DEMO_PATH).values, model.predict(DEMO_PATH).values)
    run_cli("publish", "model", "lab/model", "--dry-run", "--trust-code")
    assert "trust_code=True" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("kind", "pattern"),
    [("absent.Net", "No module named"), ("mynet.Absent", "no attribute"), ("torch.nn.Linear", "subclass of")],
)
def test_invalid_import_path_is_rejected(kind, pattern):
    with pytest.raises(artzoo.InputError, match=f"{kind}.*{pattern}"):
        build_model(Architecture({"kind": kind}, MFCC))


def test_instance_is_saved_with_its_constructor_arguments():
    network_class = get_network_class(KIND)
    model = ULAAI(network=(network := network_class(13, 8, kernel=3))).model
    assert model.network is network
    model.save("model")
    loaded = artzoo.load("model", trust_code=True)
    assert loaded.architecture.network == {"kind": KIND, "width": 8, "kernel": 3}
    np.testing.assert_array_equal(loaded.predict(DEMO_PATH).values, model.predict(DEMO_PATH).values)
    with pytest.raises(artzoo.InputError, match="inputs=40.*13"):
        ULAAI(network=network_class(40))
    with pytest.raises(artzoo.InputError, match="must be JSON values"):
        ULAAI(network=network_class(13, np.int64(8))).model.save("unserialisable")
    assert not Path("unserialisable").exists()


def test_unsupported_operator_is_named_on_export(capsys):
    Path("mynet.py").write_text(Path("mynet.py").read_text().replace(".relu()", ".lgamma()"))
    build_model(Architecture({"kind": KIND}, MFCC)).save("model")
    assert "lgamma" in run_expecting_error(capsys, "export", "-m", "model", "-o", "a.onnx", "--trust-code")


@pytest.mark.slow
def test_recipe_trains_evaluates_streams_exports_and_finetunes(corpus, capsys):
    recipe = yaml.safe_load(re.findall(r"(?s)```yaml\n(.*?)```", MANUAL.read_text())[0])
    Path("mine.yaml").write_text(yaml.safe_dump(recipe))
    run_cli("fit", "-c", "mine.yaml", "-o", "run", data__corpus=corpus, trainer__max_steps=2, wandb=False)
    run_cli("finetune", corpus, "-m", "run/model", "-o", "adapted", "--trust-code")
    capsys.readouterr()
    run_cli("evaluate", corpus, "-m", "run/model", "-m", "adapted", "--trust-code", "--jobs", 1)
    stdout = capsys.readouterr().out
    assert "model was trained on 4 of these 6 utterances" in stdout
    assert "adapted was trained on 6 of these 6 utterances" in stdout
    run_cli("export", "-m", "adapted", "-o", "adapted.onnx", "--trust-code")
    model, samples = artzoo.load("adapted", trust_code=True), load_demo_speech()[:8000]
    for stream in (model.stream(16_000), artzoo.load("adapted.onnx").stream(16_000)):
        chunks = [*map(stream.push, np.array_split(samples, 7)), stream.flush()]
        streamed = np.concatenate([chunk.values for chunk in chunks])
        np.testing.assert_allclose(streamed, model.predict(samples, 16_000).values, atol=2e-3)


@pytest.mark.slow
def test_instance_of_a_local_class_trains_and_finetunes(corpus):
    class FrameRegression(Network):
        def __init__(self):
            super().__init__()
            self.projection = torch.nn.Linear(13, 12)

        def forward(self, x, lengths=None, state=None):
            return self.projection(x), {}

    module = ULAAI(network=(network := FrameRegression()))
    initial_weight = network.projection.weight.detach().clone()
    trainer = Trainer(max_steps=2, accelerator="cpu", logger=False, enable_checkpointing=False)
    trainer.fit(module, ArticulatoryData(str(corpus)))
    assert not torch.equal(network.projection.weight, initial_weight)
    report = artzoo.finetune(corpus, module.model).report
    assert report["after"]["cc"] > report["before"]["cc"]
    with pytest.raises(artzoo.InputError, match="`head`"):
        artzoo.finetune(corpus, module.model, method="head")
    with pytest.raises(artzoo.InputError, match="top level of a module"):
        module.model.save("model")
