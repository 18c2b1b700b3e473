"""End-to-end causality, latency and block-size invariance of every streaming model."""

import math
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import pytest
import soxr
from hypothesis import given, settings
from hypothesis import strategies as st
from support.clips import load_demo_speech
from support.tiny_models import STREAMING, build_tiny_model

import artzoo
from artzoo.models.stream import Stream, StreamSizes
from artzoo.trajectory.base import Trajectory

BUNDLED_MODELS = [entry.name for entry in artzoo.list_models() if entry.latency]
FAMILIES = ["sm-aai-600ms", "sic-aai-300ms", "ul-aai", "live-aai", *STREAMING]


@cache
def get_model(name):
    return build_tiny_model(name) if name in STREAMING else artzoo.load(name)


@cache
def resample_speech(rate):
    return soxr.resample(load_demo_speech()[:40_000], 16_000, rate)


def run_stream(model, samples, rate, sizes):
    stream = model.stream(sample_rate=rate)
    chunks = [*map(stream.push, np.split(samples, np.cumsum(sizes, dtype=int))), stream.flush()]
    values = np.concatenate([chunk.values for chunk in chunks])
    np.testing.assert_allclose(
        np.concatenate([chunk.times for chunk in chunks]), np.arange(len(values)) / 100
    )
    return values


@pytest.mark.parametrize("name", FAMILIES)
@settings(max_examples=8)
@given(
    rate=st.sampled_from([8_000, 16_000, 44_100, 48_000]),
    sizes=st.lists(st.sampled_from([0, 1, 160, 777, 9_600]), max_size=20),
    length=st.integers(1, 110_000),
)
def test_stream_matches_predict_for_any_block_size(name, rate, sizes, length):
    model, samples = get_model(name), resample_speech(rate)[:length]
    expected = model.predict(samples, rate).values
    assert len(expected) == math.ceil(len(samples) * 100 / rate)
    np.testing.assert_allclose(run_stream(model, samples, rate, sizes), expected, atol=2e-4)


@pytest.mark.parametrize("name", [*BUNDLED_MODELS, *STREAMING])
@pytest.mark.parametrize("rate", [16_000, 44_100])
def test_frames_are_independent_of_audio_beyond_latency(name, rate):
    model, samples = get_model(name), resample_speech(rate)
    baseline = model.predict(samples, rate)
    for seconds in (1.2, 1.605, 1.81):
        perturbed = samples.copy()
        perturbed[round(seconds * rate) :] = 0.5 * np.sin(np.arange(len(samples) - round(seconds * rate)))
        has_changed = np.abs(model.predict(perturbed, rate).values - baseline.values).max(axis=1) > 1e-5
        assert seconds - model.stream(rate).latency - 1e-9 <= baseline.times[has_changed][0] <= seconds + 0.02


@pytest.mark.parametrize("name", FAMILIES)
@pytest.mark.parametrize("rate", [8_000, 16_000, 48_000])
def test_latency_equals_maximum_frame_delay(name, rate):
    stream, samples, step = get_model(name).stream(rate), resample_speech(rate)[: rate * 3 // 2], rate // 2000
    delays = [
        (start + step) / rate - time
        for start in range(0, len(samples), step)
        for time in stream.push(samples[start : start + step]).times
    ]
    assert max(delays) == pytest.approx(stream.latency, abs=5.1e-4)


@pytest.mark.parametrize(
    "entry", [entry for entry in artzoo.list_models() if entry.latency], ids=BUNDLED_MODELS
)
def test_latency_matches_catalogue(entry):
    model = get_model(entry.name)
    assert model.latency == pytest.approx(entry.latency)
    assert model.latency <= (
        entry.chunk / 100 + 0.05 if entry.chunk else {"ul-aai": 0.05, "live-aai": 0.03}[entry.name]
    )
    assert all(model.stream(rate).latency <= model.latency + 0.005 for rate in (8_000, 44_100, 48_000))


@pytest.mark.parametrize("name", FAMILIES)
def test_streams_share_no_state(name):
    model = get_model(name)
    clips = [load_demo_speech()[start : start + 24_000] for start in range(0, 32_000, 8_000)]
    expected = [model.predict(clip, 16_000).values for clip in clips]
    streams = [model.stream(16_000) for _ in clips]
    rounds = [
        [stream.push(clip[start : start + 1_600]) for stream, clip in zip(streams, clips, strict=True)]
        for start in range(0, 24_000, 1_600)
    ] + [[stream.flush() for stream in streams]]
    interleaved = [np.concatenate([chunk.values for chunk in chunks]) for chunks in zip(*rounds, strict=True)]
    with ThreadPoolExecutor(4) as pool:
        threaded = list(pool.map(lambda clip: run_stream(model, clip, 16_000, [1_600] * 14), clips))
    np.testing.assert_allclose(interleaved, expected, atol=2e-4)
    np.testing.assert_allclose(threaded, expected, atol=2e-4)


@pytest.mark.parametrize("name", ["sm-aai-600ms", "live-aai"])
def test_long_stream_matches_predict(name):
    samples = np.tile(load_demo_speech(), 9)
    np.testing.assert_allclose(
        run_stream(get_model(name), samples, 16_000, [16_000] * 35),
        get_model(name).predict(samples, 16_000).values,
        atol=5e-4,
    )


def test_stream_tolerates_reused_buffers_and_rejected_blocks():
    model, samples = get_model("sm-aai-200ms"), load_demo_speech()[:16_000]
    stream, buffer, chunks = model.stream(16_000), np.empty(800, np.float32), []
    for block in samples.reshape(-1, 800):
        buffer[:] = block
        chunks.append(stream.push(buffer).values)
        with pytest.raises(ValueError, match="not finite"):
            stream.push([np.nan])
    np.testing.assert_allclose(
        np.concatenate([*chunks, stream.flush().values]), model.predict(samples, 16_000).values, atol=2e-4
    )


def test_stream_compensates_delay_of_numpy_step_function():
    def run_step(samples, state):
        assert len(samples) % (4 * 160) == 0
        frames = np.concatenate([state.get("tail", np.zeros(3)), samples[::160]])
        return np.tile(frames[:-3, None], 12), {"tail": frames[-3:]}

    sizes = StreamSizes(chunk_frames=4, delay_frames=3, window_samples=160, left_context_samples=0)
    stream = Stream(run_step, sizes, 16_000, lambda values, start: Trajectory(values, first_frame=start))
    samples = load_demo_speech()[4000:7001]
    chunks = [*map(stream.push, np.array_split(samples, 7)), stream.flush()]
    np.testing.assert_array_equal(np.concatenate([chunk["ULx"] for chunk in chunks]), samples[::160])
    assert stream.latency == pytest.approx(0.07)


def test_push_after_flush_is_rejected():
    stream = get_model("sm-aai-600ms").stream(16_000)
    assert stream.flush().values.shape == stream.flush().values.shape == (0, 12)
    with pytest.raises(ValueError, match="flushed"):
        stream.push([0.0])


def test_non_streaming_error_lists_streaming_models():
    for model in (artzoo.load("t-aai"), artzoo.load("sm-aai-600ms", zero_phase_hz=7)):
        assert model.latency == math.inf
        with pytest.raises(ValueError, match="sm-aai-600ms.*ul-aai"):
            model.stream(16_000)
