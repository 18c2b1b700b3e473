"""`artzoo.load` and the commands on an exported file."""

import math
import pickle
import subprocess
import sys
from dataclasses import replace

import numpy as np
import onnx
import pytest
import torch
from support.clips import DEMO_PATH, load_demo_speech
from support.tiny_models import STREAMING, WINDOWED

import artzoo
from artzoo.cli import main
from artzoo.core.geometry import Geometry
from artzoo.export import export_onnx
from artzoo.models import build_model
from artzoo.training.synthetic import write_corpus

ARCHITECTURES = {
    "streaming": STREAMING["paper-sm"],
    "windowed": replace(WINDOWED["compact-t"], window_seconds=4),
}
METADATA_KEYS_0_1_0 = "channels rate delay_frames sample_rate model units mean_mm sd_mm anatomy".split()  # noqa: SIM905
WITHOUT_TORCH = "import sys; sys.modules['torch'] = None; from artzoo.cli import main; sys.exit(main())"


@pytest.fixture(scope="module")
def exports(tmp_path_factory):
    directory, models = tmp_path_factory.mktemp("onnx"), {}
    for name, architecture in ARCHITECTURES.items():
        torch.manual_seed(0)
        model = build_model(architecture).eval()
        model.name, model.training_hashes = name, frozenset({"ab", "cd"})
        model.geometry = Geometry.from_speaker_statistics(range(12), [2] * 10 + [math.nan] * 2)
        export_onnx(model, path := directory / f"{name}.onnx")
        models[name] = model, path
    return models


def copy_with_metadata(source, destination, keys):
    graph = onnx.load(source)
    onnx.helper.set_model_props(graph, {p.key: p.value for p in graph.metadata_props if p.key in keys})
    onnx.save(graph, destination)
    return destination


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, atol=0.002, rtol=0, strict=True)


@pytest.mark.parametrize("name", ARCHITECTURES)
@pytest.mark.parametrize("is_release_0_1_0", [False, True])
def test_predict_matches_torch(exports, name, is_release_0_1_0, tmp_path):
    model, path = exports[name]
    if is_release_0_1_0:
        path = copy_with_metadata(path, tmp_path / "old.onnx", METADATA_KEYS_0_1_0)
    exported = artzoo.load(path)
    assert (exported.name, exported.geometry, exported.latency) == (name, model.geometry, model.latency)
    assert exported.training_hashes == (set() if is_release_0_1_0 else model.training_hashes)
    for length, sample_rate in [(1, 16_000), (9_601, 8_000), (333_333, 22_050)]:
        samples = np.resize(load_demo_speech()[4000:], length)
        actual, expected = (each.predict(samples, sample_rate).in_mm() for each in (exported, model))
        assert_close(actual.values, expected.values)


def test_stream_emits_the_same_frames_as_torch_after_each_push(exports):
    model, path = exports["streaming"]
    actual, expected = artzoo.load(path).stream(44_100), model.stream(44_100)
    assert actual.latency == expected.latency
    for block in np.array_split(np.resize(load_demo_speech(), 70_000), 97):
        assert_close(actual.push(block).values, expected.push(block).values)
    assert_close(actual.flush().values, expected.flush().values)


def test_untrained_channels_are_nan(tmp_path):
    model = build_model(STREAMING["paper-ul"]).eval()
    model.geometry = replace(model.geometry, untrained=("Jawx", "Jawy"))
    export_onnx(model, tmp_path / "model.onnx")
    assert_close(
        artzoo.load(tmp_path / "model.onnx").predict(DEMO_PATH).values, model.predict(DEMO_PATH).values
    )


def test_model_is_picklable(exports):
    exported = artzoo.load(exports["streaming"][1])
    assert_close(
        pickle.loads(pickle.dumps(exported)).predict(DEMO_PATH).values, exported.predict(DEMO_PATH).values
    )


def test_commands_do_not_import_torch(exports, tmp_path):
    def run_command(*arguments, stdin=b""):
        command = [sys.executable, "-c", WITHOUT_TORCH, *map(str, arguments), "-m", str(path)]
        process = subprocess.run(command, input=stdin, capture_output=True)
        assert process.returncode == 0, process.stderr.decode()
        return process.stdout.decode()

    model, path = exports["streaming"]
    run_command("predict", DEMO_PATH.parent, "-o", tmp_path)
    for text in (
        (tmp_path / "demo.csv").read_text(),
        run_command("predict", DEMO_PATH),
        run_command("live", "-r", 16_000, "--encoding", "f32le", stdin=load_demo_speech().tobytes()),
    ):
        table = np.loadtxt(text.splitlines(), np.float32, delimiter=",", skiprows=1)
        assert_close(table[:, 1:], model.predict(DEMO_PATH).values)


@pytest.mark.slow
def test_evaluation_matches_torch(exports, tmp_path):
    model, path = exports["windowed"]
    corpus = write_corpus(tmp_path, speakers=1, sentences=3)
    expected = artzoo.evaluate(model, corpus)["cc"]
    assert artzoo.evaluate(artzoo.load(path), corpus, jobs=2)["cc"] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("predict DEMO -m absent.onnx", "absent.onnx: No such file"),
        ("predict DEMO -m empty.onnx", "empty.onnx: damaged, or not an ONNX model"),
        ("predict DEMO -m truncated.onnx", "truncated.onnx: damaged, or not an ONNX model"),
        ("predict DEMO -m foreign.onnx", "foreign.onnx: not written by `artzoo export`"),
        ("predict DEMO -m model.onnx --device cuda", "runs on the CPU"),
        ("export -m model.onnx -o other.onnx", "already an ONNX file"),
    ],
)
def test_invalid_use_has_a_clear_error(exports, arguments, cause, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    data = exports["windowed"][1].read_bytes()
    for name, size in (("model", None), ("empty", 0), ("truncated", 5000)):
        (tmp_path / f"{name}.onnx").write_bytes(data[:size])
    copy_with_metadata("model.onnx", "foreign.onnx", ())
    assert main([str(DEMO_PATH) if word == "DEMO" else word for word in arguments.split()]) == 1
    assert cause in capsys.readouterr().err


def test_unsupported_operations_are_rejected(exports):
    path = exports["windowed"][1]
    with pytest.raises(artzoo.InputError, match="cannot stream.*live-aai"):
        artzoo.load(path).stream(16_000)
    with pytest.raises(artzoo.InputError, match="zero_phase_hz"):
        artzoo.load(path, zero_phase_hz=7)
