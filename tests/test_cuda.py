"""GPU results match CPU results. Skipped without CUDA."""

import numpy as np
import pytest
import torch
from support.clips import DEMO_PATH, DEMO_TEXT, load_demo_speech
from support.fits import RECIPE_DIRECTORY, build_small_network_flags, read_json, run_cli
from support.tiny_encoders import write_encoders

import artzoo
from artzoo.corpora import read_corpus
from artzoo.export import export_onnx
from artzoo.models import Architecture, build_model
from artzoo.training.synthetic import write_corpus
from artzoo.zoo.checkpoint import save_checkpoint

pytestmark = [
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU"),
    pytest.mark.filterwarnings("ignore:.*args parameter", "ignore::DeprecationWarning"),
]
GPU = "cuda"
TOLERANCE = 0.01  # z units; cuDNN defaults to TF32, which has a 10-bit mantissa
FAMILIES = sorted({e.bundled: e.name for e in artzoo.list_models() if e.name != "w2v-aai"}.values())
STREAMING = [e.name for e in artzoo.list_models() if e.latency and e.name in FAMILIES]
PAPER_KINDS = {"phn": "tacotron", "mfcc-tphn": "blstm", "ul-aai": "lstm"}
PAPER_KINDS |= dict.fromkeys(["t-aai", "sic-aai", "sm-aai"], "transformer")
ZOO_RECIPES = sorted(f"zoo/{path.stem}" for path in (RECIPE_DIRECTORY / "zoo").iterdir())


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    return write_corpus(tmp_path_factory.mktemp("corpus"), speakers=1, sentences=10)


@pytest.fixture(scope="module")
def teacher(tmp_path_factory):
    """The network of w2v-aai, with narrow encoders."""
    directory = tmp_path_factory.mktemp("teacher")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ARTZOO_ENCODER", str(write_encoders(directory)))
        network = {"kind": "encoder", "wav2vec2": [1, 2], "whisper": [2]}
        save_checkpoint(build_model(Architecture(network, {"kind": "waveform"})), directory / "model")
        yield directory / "model"


def assert_gpu_matches_cpu(name):
    on_gpu, on_cpu = (artzoo.load(name, device).predict(DEMO_PATH, text=DEMO_TEXT) for device in (GPU, "cpu"))
    np.testing.assert_allclose(on_gpu.values, on_cpu.values, atol=TOLERANCE)


@pytest.mark.parametrize("name", FAMILIES)
def test_predictions_match_cpu(name):
    assert_gpu_matches_cpu(name)


def test_encoder_predictions_match_cpu(teacher):
    assert_gpu_matches_cpu(teacher)


@pytest.mark.parametrize("name", STREAMING)
def test_stream_matches_predict(name):
    model = artzoo.load(name, GPU)
    stream = model.stream(16000)
    chunks = [*map(stream.push, np.array_split(load_demo_speech(), 200)), stream.flush()]
    streamed = np.concatenate([chunk.values for chunk in chunks])
    np.testing.assert_allclose(streamed, model.predict(DEMO_PATH).values, atol=TOLERANCE)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("name", ["sm-aai-600ms", "t-aai", "live-aai", "mfcc"])
def test_autocast_batch_is_accurate_and_differentiable(name, dtype):
    model = artzoo.load(name, GPU)
    waveform = torch.tensor(load_demo_speech(), device=GPU).repeat(2, 1).requires_grad_()
    with torch.autocast(GPU, dtype):
        y = model(waveform, [waveform.shape[1], 16000])
    for row, samples in zip(
        y.detach().float().cpu().numpy(), (load_demo_speech(), load_demo_speech()[:16000]), strict=True
    ):
        expected = model.predict(samples, 16000).values
        assert np.abs(row[: len(expected)] - expected).mean() < 0.03
    y[0].float().square().mean().backward()
    assert waveform.grad.isfinite().all()
    assert waveform.grad.any()


@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed", "16-mixed"])
@pytest.mark.parametrize("recipe", ZOO_RECIPES + [f"paper/{name}" for name in PAPER_KINDS])
def test_validation_loss_matches_cpu(recipe, precision, corpus, tmp_path, monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "offline")
    directory, name = recipe.split("/")
    settings = build_small_network_flags(PAPER_KINDS[name]) if directory == "paper" else {}
    settings |= {"data__corpus": corpus, "data__batch_size": 2, "trainer__max_steps": 4}
    settings |= {"trainer__accelerator": GPU, "trainer__precision": precision}
    run_cli("fit", "-c", RECIPE_DIRECTORY / f"{recipe}.yaml", "-o", tmp_path / "run", **settings)
    on_cpu = {"trainer__accelerator": "cpu", "trainer__precision": "32-true"}
    run_cli("validate", "--run", tmp_path / "run", "-o", tmp_path / "scores.json", **on_cpu)
    fitted = read_json(tmp_path / "run/model/scores.json")
    assert read_json(tmp_path / "scores.json")["val/loss"] == pytest.approx(fitted["val/loss"], rel=0.05)


def test_fit_resumes_on_cpu(corpus, tmp_path):
    settings = {"data__corpus": corpus, "data__batch_size": 2, "wandb": False}
    recipes = ["-c", RECIPE_DIRECTORY / "zoo/sm-aai.yaml", "-c", RECIPE_DIRECTORY / "scale/multi-gpu.yaml"]
    single_device = {"trainer__devices": 1, "trainer__strategy": "auto", "trainer__sync_batchnorm": False}
    run_cli("fit", *recipes, "-o", tmp_path, trainer__max_steps=2, **settings, **single_device)
    run_cli("fit", "--resume", tmp_path, trainer__max_steps=4, trainer__accelerator="cpu")
    assert torch.load(tmp_path / "last.ckpt", weights_only=True)["global_step"] == 4


@pytest.mark.filterwarnings("error:RNN module weights")
@pytest.mark.parametrize(("name", "method"), [*((name, "network") for name in FAMILIES), ("mfcc", "head")])
def test_finetuned_checkpoint_loads_on_cpu(name, method, corpus, tmp_path):
    run_cli("finetune", corpus, "-m", name, "-o", tmp_path / "finetuned", method=method, device=GPU)
    assert artzoo.load(tmp_path / "finetuned").geometry.adapted
    assert_gpu_matches_cpu(tmp_path / "finetuned")


@pytest.mark.parametrize("options", [[], ["--bfloat16"], ["--jobs=2"]])
def test_labels_match_cpu(options, teacher, tmp_path):
    (tmp_path / "speech").mkdir()
    (tmp_path / "speech/demo.flac").write_bytes(DEMO_PATH.read_bytes())
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ARTZOO_CACHE", str(tmp_path / "cache"))
        run_cli(
            "label", tmp_path / "speech", "-o", tmp_path / "labelled", "-m", teacher, *options, device=GPU
        )
    (utterance,) = read_corpus(tmp_path / "labelled")
    assert np.abs(utterance.load().track - artzoo.load(teacher).predict(DEMO_PATH).values).mean() < 0.02


def test_gpu_model_exports_to_onnx(tmp_path):
    model = artzoo.load("live-aai", GPU)
    export_onnx(model, tmp_path / "model.onnx")
    exported = artzoo.load(tmp_path / "model.onnx").predict(DEMO_PATH).values
    np.testing.assert_allclose(exported, model.predict(DEMO_PATH).values, atol=TOLERANCE)
