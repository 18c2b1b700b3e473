"""GPU batches match the CPU. Skipped without CUDA. Unlike test_cuda.py, it imports no training library."""

import importlib.util
import subprocess
import sys

import numpy as np
import pytest
import soundfile
import torch
from support.clips import DEMO_PATH, load_demo_speech

import artzoo
from artzoo.models import Architecture, build_model
from artzoo.models.batching import Clip

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
GPU = "cuda"
TOLERANCE = 0.01  # z units; cuDNN defaults to TF32, which has a 10-bit mantissa
MODELS = ["t-aai", "sm-aai-600ms", "sic-aai-200ms", "live-aai", "ul-aai", "mfcc", "mfcc-tphn", "tphn"]


def build_clip(seconds):
    phones = [(0, seconds / 3, "AA"), (seconds / 3, seconds, "S")]
    return Clip(np.resize(load_demo_speech(), round(seconds * 16_000)), phones=phones)


def assert_batches_match_cpu(on_gpu, on_cpu, durations):
    clips = [build_clip(seconds) for seconds in durations]
    for clip, batched in zip(clips, on_gpu.predict_batch(clips), strict=True):
        actual, expected = (
            m.predict(clip.samples, 16_000, phones=clip.phones).values for m in (on_gpu, on_cpu)
        )
        np.testing.assert_allclose(actual, expected, atol=TOLERANCE, strict=True)
        np.testing.assert_allclose(batched.values, expected, atol=TOLERANCE, strict=True)


@pytest.mark.parametrize("name", MODELS)
def test_batches_match_cpu(name):
    assert_batches_match_cpu(artzoo.load(name, GPU), artzoo.load(name), [2.5, 0.3, 320, 3.21, 4])


@pytest.mark.skipif(not importlib.util.find_spec("transformers"), reason="needs transformers")
def test_encoder_batches_match_cpu(tmp_path):
    from support.tiny_encoders import write_encoders

    write_encoders(tmp_path, max_source_positions=1500)
    network = {"kind": "encoder", "whisper": [1, 2], "adapter_width": 8, "folder": str(tmp_path)}
    on_gpu, on_cpu = (build_model(Architecture(network, {"kind": "waveform"})).eval() for _ in range(2))
    on_gpu.load_state_dict(on_cpu.state_dict())
    assert_batches_match_cpu(on_gpu.to(GPU), on_cpu, [2.5, 0.3, 45, 3.21, 4])


def test_directory_matches_cpu(tmp_path):
    """Several groups of clips, and one file that is too long for a group."""
    (directory := tmp_path / "speech").mkdir()
    for index, seconds in enumerate([*np.linspace(2, 20, 60), 610]):
        soundfile.write(directory / f"{index}.wav", build_clip(seconds).samples, 16_000)
    (directory / "demo.flac").write_bytes(DEMO_PATH.read_bytes())
    command = [sys.executable, "-m", "artzoo", "predict", directory, "-m", "t-aai", "-o", tmp_path / "output"]
    subprocess.run([*command, "--device", GPU, "--jobs", "4"], check=True, timeout=120)
    model = artzoo.load("t-aai")
    for path in directory.iterdir():
        actual = artzoo.Trajectory.read(tmp_path / "output" / f"{path.stem}.csv").values
        np.testing.assert_allclose(actual, model.predict(path).values, atol=TOLERANCE)
