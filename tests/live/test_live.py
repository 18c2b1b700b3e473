import gc
import io
import itertools
import json
import os
import re
import signal
import subprocess
import sys
import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.clips import DEMO_PATH, load_demo_speech
from support.tiny_models import build_tiny_model

import artzoo
from artzoo.cli import main
from artzoo.live import format_json_lines, microphone, stream_source
from artzoo.live.stdin import PcmReader
from artzoo.models.stream import Stream

PCM = (load_demo_speech()[:24_000] * 2**15).astype("<i2")


def predict_offline(samples, rate=16_000, model="live-aai"):
    return artzoo.load(model).predict(samples, rate)


def assert_csv_matches(text, trajectory):
    assert text.startswith("time,ULx,")
    table = np.loadtxt(io.StringIO(text), delimiter=",", skiprows=1, ndmin=2)
    np.testing.assert_allclose(table, np.column_stack([trajectory.times, trajectory.values]), atol=2e-3)


@pytest.fixture
def run_live(monkeypatch, tmp_path, capsys):
    def run_command(data, *options):
        (tmp_path / "raw").write_bytes(data)
        with (tmp_path / "raw").open() as file:
            monkeypatch.setattr(sys, "stdin", file)
            return main(["live", *options]), *capsys.readouterr()

    return run_command


@pytest.mark.parametrize(
    ("samples", "rate", "options"),
    [
        (PCM, 16_000, []),
        (np.column_stack([PCM, -PCM]), 48_000, ["--channels", "2"]),
        (load_demo_speech()[:20_001], 44_100, ["--encoding", "F32LE"]),
        (PCM.astype("<i4") << 16, 8_000, ["--encoding", "s32le"]),
        ((PCM // 256 + 128).astype("u1"), 16_000, ["--encoding", "u8"]),
    ],
)
def test_raw_pcm_output_matches_predict(run_live, samples, rate, options):
    status, out, err = run_live(samples.tobytes(), "-r", str(rate), *options)
    assert (status, err) == (0, "")
    assert_csv_matches(out, predict_offline(samples, rate))


def test_different_channels_require_audio_channel(run_live):
    data, options = np.column_stack([PCM[::-1], PCM]).tobytes(), ("-r", "16000", "--channels", "2")
    status, _, err = run_live(data, *options)
    assert (status, err.count("\n")) == (1, 1)
    assert "--audio-channel" in err
    assert_csv_matches(run_live(data, *options, "--audio-channel", "2")[1], predict_offline(PCM))


def test_json_lines_have_null_for_untrained_channel():
    chunk = artzoo.Trajectory(np.float32([[0.5, np.nan]]), ("ULx", "Jawy"))
    assert json.loads(*format_json_lines([chunk])) == {"time": 0, "ULx": 0.5, "Jawy": None}


def test_json_lines_in_millimetres(run_live):
    _, out, err = run_live(
        PCM.tobytes(), "-r", "16000", "-m", "sm-aai-600ms", "--format", "jsonl", "--units", "mm"
    )
    rows, trajectory = (
        list(map(json.loads, out.splitlines())),
        predict_offline(PCM, model="sm-aai-600ms").in_mm(),
    )
    assert [row["time"] for row in rows] == trajectory.times.tolist()
    np.testing.assert_allclose([row["TTy"] for row in rows], trajectory["TTy"], atol=2e-3)
    assert "typical adult" in err


@pytest.mark.parametrize(
    ("data", "options", "pattern"),
    [
        (PCM.tobytes(), [], "--sample-rate"),
        (PCM.tobytes(), ["-r", "16"], "sample.rate"),
        (PCM.tobytes(), ["-r", "16000", "--channels", "0"], "--channels"),
        (PCM.tobytes(), ["-r", "16000", "-m", "t-aai"], "cannot stream"),
        (DEMO_PATH.read_bytes(), ["-r", "16000"], "not raw samples"),
        (b"", ["-r", "16000"], "no audio"),
        (np.full(900, np.nan, "<f4").tobytes(), ["-r", "16000", "--encoding", "f32le"], "finite"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_input_prints_one_error_line(run_live, data, options, pattern):
    status, out, err = run_live(data, *options)
    assert (status, out, err.count("\n")) == (1, "", 1)
    assert re.search(pattern, err)


def test_incomplete_last_sample_still_flushes_frames(run_live):
    status, out, err = run_live(PCM.tobytes() + b"\1", "-r", "16000")
    assert status == 1
    assert "incomplete sample" in err
    assert_csv_matches(out, predict_offline(PCM))


@given(st.lists(st.integers(1, 50), min_size=1))
def test_reads_may_split_a_sample(sizes):
    file, read_sizes = io.BytesIO(PCM[4000:4200].tobytes()), itertools.cycle(sizes)
    reader = PcmReader(SimpleNamespace(read1=lambda _: file.read(next(read_sizes))), 16_000, "<i2", 2)
    blocks = []
    while (block := reader.read_block()) is not None:
        blocks.append(block)
    np.testing.assert_allclose(np.concatenate(blocks), PCM[4000:4200].reshape(-1, 2) / 2**15)


def start_live_process():
    command = [sys.executable, "-m", "artzoo", "live", "-r", "16000"]
    buffered = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    process = subprocess.Popen(command, bufsize=0, env=buffered, **pipes)
    process.stdin.write(PCM[:3200].tobytes())
    return process


@pytest.mark.slow
def test_output_is_unbuffered_and_flushed_on_sigint():
    with start_live_process() as process:
        first_lines = [process.stdout.readline() for _ in range(1 + 18)]  # 200 ms of input, 30 ms of latency
        process.send_signal(signal.SIGINT)
        assert (process.wait(60), process.stderr.read()) == (0, b"")
        assert_csv_matches(
            b"".join([*first_lines, process.stdout.read()]).decode(), predict_offline(PCM[:3200])
        )


@pytest.mark.slow
def test_closed_stdout_exits_silently():
    with start_live_process() as process:
        process.stdout.readline()
        process.stdout.close()
        process.stdin.write(PCM.tobytes())
        assert (process.wait(60), process.stderr.read()) == (0, b"")


@pytest.fixture
def fake_sounddevice(monkeypatch):
    """A fake sounddevice. It delivers all of `PCM` from one reused buffer, and the first push raises SIGINT."""
    fake = SimpleNamespace(PortAudioError=RuntimeError, overflow_at=None, interrupt=True, closed=False)
    fake.query_devices = lambda device, kind: {"name": "Test microphone", "default_samplerate": 16_000.0}

    def open_stream(rate, block, *settings, callback):
        def record_blocks():
            buffer = np.empty((block, 1), np.float32)
            for index, samples in enumerate(PCM.reshape(-1, block, 1)):
                buffer[:] = samples / 2**15
                callback(buffer, block, None, SimpleNamespace(input_overflow=index == fake.overflow_at))

        return SimpleNamespace(
            start=record_blocks, stop=lambda: None, close=lambda: setattr(fake, "closed", True)
        )

    def push_with_interrupt(stream, block, push=Stream.push):
        if fake.interrupt:
            fake.interrupt = False
            signal.raise_signal(signal.SIGINT)
        return push(stream, block)

    fake.InputStream = open_stream
    monkeypatch.setitem(sys.modules, "sounddevice", fake)
    monkeypatch.setattr(Stream, "push", push_with_interrupt)
    return fake


def test_sigint_drains_microphone_queue(run_live, fake_sounddevice):
    handler = signal.getsignal(signal.SIGINT)
    status, out, err = run_live(b"", "--microphone")
    assert status == 0
    assert fake_sounddevice.closed
    assert signal.getsignal(signal.SIGINT) is handler
    assert "1.5 s behind" in err
    assert_csv_matches(out, predict_offline(PCM))


def test_input_overflow_is_reported(run_live, fake_sounddevice):
    fake_sounddevice.overflow_at = 70
    status, _, err = run_live(b"", "--microphone")
    assert status == 1
    assert "overrun at 0.70 s: input overflow" in err


def test_dropped_audio_is_zero_filled(fake_sounddevice, monkeypatch):
    monkeypatch.setattr(microphone, "MAX_QUEUED_BLOCKS", 20)
    reports = []
    with microphone.Microphone(None, None, reports.append) as source:
        blocks = [source.read_block() for _ in range(20)]
        source.__enter__()  # delivers PCM again
        blocks += [source.read_block(), *source.drain_buffer()]
    expected = np.where(np.arange(len(PCM)) < 3200, PCM / 2**15, 0)
    np.testing.assert_array_equal(np.concatenate(blocks), np.tile(expected, 2))
    assert [report[:25] for report in reports] == ["overrun at 0.20 s: 1.30 s", "overrun at 1.70 s: 1.30 s"]


def test_microphone_read_timeout_exits_with_error(run_live, fake_sounddevice, monkeypatch):
    fake_sounddevice.interrupt = False
    monkeypatch.setattr(microphone, "READ_TIMEOUT_SECONDS", 0.01)
    status, out, err = run_live(b"", "--microphone")
    assert status == 1
    assert "Test microphone: no audio" in err
    assert_csv_matches(out, predict_offline(PCM))


def test_missing_sounddevice_error_names_extra(run_live, monkeypatch):
    monkeypatch.setitem(sys.modules, "sounddevice", None)
    status, _, err = run_live(b"", "--microphone")
    assert status == 1
    assert '".[live]"' in err


@pytest.mark.slow
def test_hour_long_stream_has_no_drift_or_memory_growth():
    loop, rate = np.resize(load_demo_speech(), 3 * 11_025), 11_025
    blocks = (loop for _ in range(1200))
    source = SimpleNamespace(read_block=lambda: next(blocks, None), drain_buffer=tuple)
    frames, snapshots = 0, {}
    for index, chunk in enumerate(stream_source(source, build_tiny_model("compact-sm").stream(rate))):
        assert chunk.first_frame == frames
        frames += len(chunk)
        if index == 1000:
            tracemalloc.start()
        if index in (30, 1010, 1198):
            gc.collect()
            snapshots[index] = chunk.values, tracemalloc.get_traced_memory()[0], len(gc.get_objects())
    tracemalloc.stop()
    assert frames == 360_000
    np.testing.assert_allclose(snapshots[1198][0], snapshots[30][0], atol=1e-4)
    assert snapshots[1198][1] - snapshots[1010][1] < 100_000
    assert snapshots[1198][2] - snapshots[30][2] < 500
