import json
import runpy
import sys
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import soundfile
import torch
from hypothesis import given
from hypothesis import strategies as st
from support.clips import DEMO_PATH, load_demo_speech
from support.tiny_encoders import write_encoders
from support.tiny_models import COMPACT, LOG_MEL, MFCC, STREAMING, UTTERANCE_MEAN, WINDOWED

import artzoo
from artzoo.cli import main
from artzoo.core.geometry import Geometry
from artzoo.export import export_onnx
from artzoo.models import Architecture, build_model
from artzoo.zoo.checkpoint import save_checkpoint

EXAMPLE = Path(__file__).parents[2] / "examples" / "onnx_stream.py"
TINY = STREAMING | {name: replace(architecture, window_seconds=4) for name, architecture in WINDOWED.items()}
TINY["long-window"] = Architecture({"kind": "lstm", "width": 8, "delay": 3}, LOG_MEL | {"window_ms": 32})
TINY["short-window"] = Architecture(COMPACT | {"chunk": 10}, MFCC | {"window_ms": 10})
TINY["zero-phase"] = replace(STREAMING["paper-sm"], zero_phase_hz=7, window_seconds=4)
TINY["geometric"] = Architecture(COMPACT | {"chunk": 20}, LOG_MEL | {"weighting": "geometric"})
TINY["geometric-utterance"] = replace(TINY["compact-t"], features=TINY["geometric"].features | UTTERANCE_MEAN)
BUNDLED_MODELS = ["sm-aai-600ms", "sm-aai-200ms", "sic-aai-1000ms", "live-aai", "ul-aai", "t-aai", "mfcc"]


def open_session(path):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options)


def run_graph(session, audio):
    """An independent implementation of the protocol in docs/onnx.md."""
    if len(session.get_inputs()) == 1:
        return session.run(["frames"], {"audio": audio[None]})[0][0]
    shapes = {port.name: port.shape for port in session.get_inputs()}
    delay = int(session.get_modelmeta().custom_metadata_map["delay_frames"])
    state, rows, expected_count = (
        np.zeros(shapes["state"], np.float32),
        [],
        delay + int(np.ceil(len(audio) / 160)),
    )
    while len(rows) < expected_count:
        block = np.zeros(shapes["audio"], np.float32)
        block[0, : len(audio)], audio = audio[: block.size], audio[block.size :]
        frames, state = session.run(["frames", "next_state"], {"audio": block, "state": state})
        rows += list(frames[0])
    return np.array(rows[delay:expected_count])


def assert_matches(model, session, audio):
    expected = model.predict(audio, 16_000).values
    np.testing.assert_allclose(run_graph(session, audio), expected, atol=0.002, rtol=0, strict=True)


@pytest.fixture(scope="module")
def export_cached(tmp_path_factory):
    @cache
    def export_model(name, block_ms=None):
        torch.manual_seed(0)
        model = build_model(TINY[name]).eval() if name in TINY else artzoo.load(name)
        export_onnx(model, path := tmp_path_factory.mktemp("onnx") / "model.onnx", block_ms)
        return model, open_session(path), path

    return export_model


@pytest.mark.parametrize(
    "name", [*TINY, *(pytest.param(name, marks=pytest.mark.slow) for name in BUNDLED_MODELS)]
)
def test_graph_matches_predict(export_cached, name):
    model, session, path = export_cached(name)
    onnx.checker.check_model(path, full_check=True)
    assert list(path.parent.iterdir()) == [path]
    for length in (1, 160, 161, 9_600, 64_000, 64_001, 96_000, 96_001, 333_333):
        assert_matches(model, session, np.resize(load_demo_speech()[4000:], length))
    silence, tone = np.zeros(12_000, np.float32), np.sin(np.arange(12_000, dtype=np.float32) / 5)
    assert_matches(
        model,
        session,
        np.concatenate([silence, load_demo_speech() / 1000, silence, tone, load_demo_speech()]),
    )


@given(st.sampled_from(["compact-t", "compact-mfcc", "compact-sm"]), st.integers(1, 200_000))
def test_graph_matches_predict_for_any_length(export_cached, name, length):
    assert_matches(*export_cached(name)[:2], np.resize(load_demo_speech(), length))


@pytest.mark.parametrize(("name", "block_ms"), [("live-aai", 20), ("live-aai", 100), ("compact-sm", 600)])
def test_graph_matches_predict_with_longer_blocks(export_cached, name, block_ms):
    model, session, _ = export_cached(name, block_ms)
    assert session.get_inputs()[0].shape == [1, 16 * block_ms]
    assert_matches(model, session, load_demo_speech())


@pytest.mark.parametrize(("name", "frames", "delay"), [("live-aai", 1, 2), ("sm-aai-600ms", 60, 4)])
def test_streaming_graph_has_static_shapes_and_stream_latency(export_cached, name, frames, delay):
    model, session, _ = export_cached(name)
    shapes = {port.name: port.shape for port in session.get_inputs() + session.get_outputs()}
    state = [1, int(shapes["state"][1])]
    assert shapes == {
        "audio": [1, 160 * frames],
        "state": state,
        "frames": [1, frames, 12],
        "next_state": state,
    }
    metadata = session.get_modelmeta().custom_metadata_map
    assert (tuple(json.loads(metadata["channels"])), metadata["rate"]) == (model.channels, "100")
    assert int(metadata["delay_frames"]) == delay == round(model.latency * 100) - frames


@pytest.mark.slow
@pytest.mark.parametrize("name", ["sm-aai-600ms", "live-aai", "t-aai", "mfcc"])
def test_int8_graph_is_smaller_and_correlates_with_predict(export_cached, name, tmp_path):
    model, _, float_path = export_cached(name)
    assert main(["export", "-m", name, "--int8", "-o", str(path := tmp_path / "int8.onnx")]) == 0
    assert path.stat().st_size < float_path.stat().st_size / 2
    actual, expected = run_graph(open_session(path), load_demo_speech()), model.predict(DEMO_PATH).values
    assert np.corrcoef(actual.T, expected.T).diagonal(12).min() > 0.995


def test_export_preserves_finetuned_checkpoint(tmp_path):
    model = artzoo.load("live-aai")
    model.network.head.bias.data += 1
    model.geometry = Geometry.from_speaker_statistics(range(12), [2] * 12)
    save_checkpoint(model, tmp_path / "finetuned")
    assert main(["export", "-m", str(tmp_path / "finetuned"), "-o", str(tmp_path / "finetuned.onnx")]) == 0
    session = open_session(tmp_path / "finetuned.onnx")
    metadata = session.get_modelmeta().custom_metadata_map
    in_mm = run_graph(session, load_demo_speech()) * json.loads(metadata["sd_mm"]) + json.loads(
        metadata["mean_mm"]
    )
    np.testing.assert_allclose(in_mm, model.predict(load_demo_speech(), 16_000).in_mm().values, atol=0.004)
    assert metadata["anatomy"] == "own speaker"


@pytest.mark.parametrize("settings", [{"wav2vec2": [1, 2]}, {"adapter_width": 8}])
def test_encoder_head_graph_matches_predict(tmp_path, settings):
    write_encoders(tmp_path, max_source_positions=1500)  # as in Whisper: longer than a window
    network = {"kind": "encoder", "whisper": [2], "folder": str(tmp_path), **settings}
    model = build_model(Architecture(network, {"kind": "waveform"}, window_seconds=4)).eval()
    export_onnx(model, tmp_path / "model.onnx")
    session = open_session(tmp_path / "model.onnx")
    for length in (1, 161, 321, 9_600, 64_000, 64_001, 111_111):
        assert_matches(model, session, np.resize(load_demo_speech()[4000:], length))


def test_int8_quantises_frozen_encoder(tmp_path, monkeypatch):
    monkeypatch.setattr("artzoo.export.quantisation.MIN_WEIGHT_COUNT", 16 * 16)
    write_encoders(tmp_path, max_source_positions=1500)
    network = {"kind": "encoder", "whisper": [2], "folder": str(tmp_path)}
    model = build_model(Architecture(network, {"kind": "waveform"}, window_seconds=4)).eval()
    export_onnx(model, path := tmp_path / "model.onnx", int8=True)
    (loop,) = (node for node in onnx.load(path).graph.node if node.op_type == "Loop")
    operators = [node.op_type for node in loop.attribute[0].g.node]
    assert operators.count("MatMulInteger") == 2 * 6  # per layer: four in attention, two in the feed-forward
    actual, expected = run_graph(open_session(path), load_demo_speech()), model.predict(DEMO_PATH).values
    assert np.corrcoef(actual.T, expected.T).diagonal(12).min() > 0.995


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["-m", "mfcc-tphn"], "requires phones"),
        (["--block-ms", "100"], "multiple of 600 ms"),
        (["--block-ms", "0"], "multiple of 600 ms"),
        (["-m", "t-aai", "--block-ms", "100"], "block_ms=100"),
        (["-o", "speech.wav"], "suffix .onnx"),
        (["-o", "old.onnx"], "--overwrite"),
    ],
)
def test_invalid_options_modify_no_files(tmp_path, monkeypatch, capsys, options, cause):
    monkeypatch.chdir(tmp_path)
    Path("old.onnx").write_text("old")
    assert main(["export", "-o", "new.onnx", *options]) == 1
    assert cause in capsys.readouterr().err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_mismatched_graph_is_not_written(tmp_path):
    model = build_model(TINY["paper-ul"])
    model.network.head.register_forward_hook(lambda _, __, y: y + float(torch.jit.is_tracing()))
    with pytest.raises(ValueError, match="differs from predict"):
        export_onnx(model, tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


def test_missing_onnx_error_names_extra(tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "onnx", None)
    assert main(["export", "-o", str(tmp_path / "model.onnx")]) == 1
    assert '".[onnx]"' in capsys.readouterr().err


@pytest.mark.parametrize("name", ["live-aai", "sm-aai-600ms"])
def test_example_requires_only_onnxruntime_and_numpy(export_cached, name, tmp_path, monkeypatch, capsys):
    model, _, path = export_cached(name)
    soundfile.write(clip := tmp_path / "clip.wav", load_demo_speech(), 16_000)
    expected = model.predict(clip)
    monkeypatch.setattr(sys, "argv", ["example", str(path), str(clip)])
    for module in ("artzoo", "torch", "soundfile", "scipy", "onnx"):
        monkeypatch.setitem(sys.modules, module, None)
    runpy.run_path(str(EXAMPLE), run_name="__main__")
    table = np.loadtxt(capsys.readouterr().out.splitlines(), delimiter=",", skiprows=1)
    np.testing.assert_allclose(table, np.column_stack([expected.times, expected.values]), atol=0.002)
