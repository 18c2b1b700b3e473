from dataclasses import replace

import numpy as np
import pytest
import torch
from support.clips import load_demo_speech
from support.tiny_encoders import write_encoders
from support.tiny_models import STREAMING, WINDOWED

from artzoo.models import Architecture, build_model
from artzoo.models.batching import GPU_BATCH_FRAMES, Clip

ARCHITECTURES = STREAMING | WINDOWED
ARCHITECTURES["phones"] = Architecture({"kind": "blstm", "width": 8}, None, "timed")
ARCHITECTURES["audio-and-phones"] = replace(WINDOWED["compact-mfcc"], phones="timed")
ARCHITECTURES["zero-phase"] = replace(STREAMING["compact-sm"], zero_phase_hz=7)
LENGTHS = [30_000, 1, 161, 9_600, 250_000, 9_601, 31_234, 70_000, 64_000]


def build_clip(length):
    seconds = length / 16_000
    phones = [(0, seconds / 3, "AA"), (seconds / 3, seconds, "S")]
    return Clip(np.resize(load_demo_speech()[length % 5000 + 4000 :], length), phones=phones)


def predict_clip(model, clip):
    return model.predict(clip.samples, 16_000, phones=clip.phones).values


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_batches_match_predict(name, monkeypatch):
    torch.manual_seed(0)
    model = build_model(replace(ARCHITECTURES[name], window_seconds=4)).eval()
    clips = [build_clip(length) for length in LENGTHS]
    with monkeypatch.context() as patch:
        patch.setattr("artzoo.models.predictor.CPU_BATCH_FRAMES", 1)
        expected = [predict_clip(model, clip) for clip in clips]
    for batch_frames in (1000, GPU_BATCH_FRAMES):
        monkeypatch.setattr("artzoo.models.predictor.CPU_BATCH_FRAMES", batch_frames)
        for trajectory, values in zip(model.predict_batch(clips), expected, strict=True):
            np.testing.assert_allclose(trajectory.values, values, atol=1e-4, strict=True)
        np.testing.assert_allclose(predict_clip(model, clips[4]), expected[4], atol=1e-4, strict=True)


@pytest.mark.parametrize("name", ["compact-t", "compact-sm"])
def test_long_recording_is_one_forward_pass_on_a_gpu(name, monkeypatch):
    model, calls = build_model(replace(ARCHITECTURES[name], window_seconds=4)).eval(), []
    monkeypatch.setattr(type(model), "runs_on_cpu", False)
    model.network.register_forward_hook(lambda *_: calls.append(1))
    assert len(predict_clip(model, build_clip(60 * 16_000))) == 6000
    assert len(calls) == 1


@pytest.mark.parametrize("lengths", [[16_000, 16_000], [160, 9_600, 15_840, 8_000], [64_000, 320]])
def test_padded_encoder_batch_matches_single_waveforms(lengths, tmp_path):
    write_encoders(tmp_path, max_source_positions=100)
    settings = {"kind": "encoder", "wav2vec2": [1], "whisper": [1, 2], "folder": str(tmp_path)}
    network = build_model(Architecture(settings, {"kind": "waveform"})).network
    waveforms = [torch.from_numpy(build_clip(length).samples) for length in lengths]
    expected = [network.encode_waveform(waveform) for waveform in waveforms]
    torch.testing.assert_close(network.encode_batch(waveforms), expected, atol=1e-4, rtol=0)
