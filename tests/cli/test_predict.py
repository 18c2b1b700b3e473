import io
import os
import shutil
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch
from support.clips import load_demo_speech
from support.containers import encode_container
from support.tiny_models import build_tiny_model

import artzoo
from artzoo import Trajectory
from artzoo.cli import main
from artzoo.core.constants import CHANNELS
from artzoo.core.phones import Segment
from artzoo.models import Architecture, build_model
from artzoo.phone_files import write_textgrid
from artzoo.zoo.checkpoint import save_checkpoint


def write_noise(name, seconds=0.5, seed=0):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(name, np.random.default_rng(seed).uniform(-0.3, 0.3, round(seconds * 16_000)), 16_000)


def list_files(directory, pattern="*.csv"):
    return sorted(path.relative_to(directory).as_posix() for path in Path(directory).rglob(pattern))


@pytest.fixture
def predict(tmp_path, monkeypatch, capsys):
    """Return a function that runs the command in `tmp_path` and returns (exit status, stdout, stderr)."""
    monkeypatch.chdir(tmp_path)
    save_checkpoint(build_tiny_model("compact-sm"), "model")
    return lambda *argv: (main(["predict", "-m", "model", *argv]), *capsys.readouterr())


def test_single_file_is_written_to_stdout(predict):
    write_noise("a.wav")
    expected = artzoo.load("model").predict("a.wav")
    status, stdout, stderr = predict("a.wav")
    assert (status, stderr, stdout.splitlines()[0]) == (0, "", ",".join(("time", *CHANNELS)))
    table = np.loadtxt(io.StringIO(stdout), delimiter=",", skiprows=1)
    np.testing.assert_allclose(table, np.column_stack([np.arange(50) / 100, expected.values]), atol=1e-5)
    status, stdout, stderr = predict("a.wav", "--units", "mm", "--format", "tsv")
    table = np.loadtxt(io.StringIO(stdout), delimiter="\t", skiprows=1)
    np.testing.assert_allclose(table[:, 1:], expected.in_mm().values, atol=1e-5)
    assert "typical adult" in stderr
    assert predict("a.wav", "--tract-variables")[1].startswith("time,LA,LP,JA,")


def test_late_audio_error_prints_no_partial_table(predict):
    samples = np.zeros(30 * 16_000, np.float32)
    samples[-5] = np.nan
    soundfile.write("a.wav", samples, 16_000, "FLOAT")
    status, stdout, stderr = predict("a.wav")
    assert (status, stdout) == (1, "")
    assert "a.wav" in stderr
    assert "finite" in stderr


@pytest.mark.parametrize("file_format", ["csv", "tsv", "npz", "mat", "wav"])
def test_each_format_preserves_foreign_files(predict, file_format):
    write_noise("in/a.flac")
    write_noise("in/b.flac")
    assert predict("in/a.flac", "-o", f"one.{file_format}")[0] == 0
    expected = artzoo.load("model").predict("in/a.flac").values
    np.testing.assert_allclose(Trajectory.read(f"one.{file_format}").values, expected, atol=1e-5)
    Path("out").mkdir()
    Path(f"out/a.{file_format}").write_text("measured")
    assert predict("in/a.flac", "-o", f"out/a.{file_format}")[0] == 1
    status, _, stderr = predict("in", "-o", "out", "--format", file_format)
    assert status == 1
    assert f"out/a.{file_format} exists" in stderr
    assert Path(f"out/a.{file_format}").read_text() == "measured"
    np.testing.assert_allclose(Trajectory.read(f"out/b.{file_format}").values, expected, atol=1e-5)


def test_wav_trajectories_are_distinguished_from_audio(predict):
    write_noise("in/a.wav")
    assert predict("in", "-o", "in", "--format", "wav")[0] == 1
    assert soundfile.info("in/a.wav").frames == 8000
    assert predict("in", "-o", "in/trajectories", "--format", "wav")[0] == 0
    assert "0 written, 1 up to date, 0 failed" in predict("in", "-o", "in/trajectories", "--format", "wav")[2]


def test_directory_is_mirrored_despite_failures(predict):
    for name in ("in/f1/a.wav", "in/m1/a.WAV", "in/m1/session.2.flac", "in/.trash/a.wav", "external/a.wav"):
        write_noise(name)
    Path("in/linked").symlink_to("../external")
    Path("in/f1/cycle").symlink_to("..")
    write_noise("in/duplicate.wav")
    write_noise("in/duplicate.flac")
    Path("in/f1/0.wav").write_text("not audio")
    status, stdout, stderr = predict("in", "-o", "out")
    assert (status, stdout) == (1, "")
    assert list_files("out") == ["f1/a.csv", "linked/a.csv", "m1/a.csv", "m1/session.2.csv"]
    assert all(
        name in stderr
        for name in ("in/f1/0.wav", "in/duplicate.wav", "in/duplicate.flac", "4 written", "3 failed")
    )
    write_noise("in/f1/0.wav")
    Path("in/duplicate.flac").unlink()
    assert predict("in", "-o", "out") == (0, "", "out: 2 written, 4 up to date, 0 failed.\n")


def test_unsupported_formats_fail_until_converted(predict):
    write_noise("in/a.wav")
    Path("in/b.wma").write_bytes(b"data")
    status, _, stderr = predict("in", "-o", "out")
    assert status == 1
    assert "b.wma: unsupported" in stderr
    assert list_files("out") == ["a.csv"]
    write_noise("in/b.wav")
    assert predict("in", "-o", "out")[0] == 0


def test_directory_includes_phone_recordings(predict):
    write_noise("in/c.wav")
    for name in ("a.MOV", "b.3gp", "c.m4a"):
        encode_container(Path("in", name), load_demo_speech()[:16_000], "-c:a aac")
    status, _, stderr = predict("in", "-o", "out")
    assert (status, list_files("out")) == (0, ["a.csv", "b.csv", "c.csv"])
    assert "skipping in/c.m4a in favour of c.wav" in stderr
    assert [len(Trajectory.read(f"out/{stem}.csv")) for stem in "ac"] == [100, 50]


def test_dash_reads_standard_input(predict, monkeypatch):
    write_noise("a.flac")
    read_fd, write_fd = os.pipe()
    with os.fdopen(write_fd, "wb") as pipe:
        pipe.write(Path("a.flac").read_bytes())
    with os.fdopen(read_fd) as pipe:
        monkeypatch.setattr(sys, "stdin", pipe)
        assert predict("-") == predict("a.flac")


def test_audio_channel_selects_a_speaker(predict):
    speech = load_demo_speech()
    Path("in").mkdir()
    soundfile.write("in/a.wav", np.column_stack([speech[::-1], speech]), 16_000, "FLOAT")
    status, stdout, stderr = predict("in/a.wav")
    assert (status, stdout) == (1, "")
    assert "--audio-channel" in stderr
    model = artzoo.load("model")
    for number, samples in (("1", speech[::-1]), ("2", speech)):
        assert predict("in", "-o", "out", "--audio-channel", number)[0] == 0
        expected = model.predict(samples, 16_000).values
        np.testing.assert_allclose(Trajectory.read("out/a.csv").values, expected, atol=1e-4)
    with Path("in/a.wav").open("rb") as handle:
        np.testing.assert_array_equal(model.predict(handle, audio_channel=2).values, expected)


@pytest.mark.parametrize(("first", "second"), [("a", "b"), ("a/t.wav", "b/t.wav"), ("a/t.wav", "b")])
def test_estimate_of_another_recording_is_preserved(predict, first, second):
    write_noise("a/t.wav")
    write_noise("b/t.wav", seed=1)
    assert predict(first, "-o", "all")[0] == 0
    expected = Path("all/t.csv").read_text()
    status, _, stderr = predict(second, "-o", "all")
    assert (status, Path("all/t.csv").read_text()) == (1, expected)
    assert "another recording, a/t.wav" in stderr
    Path("a").rename("moved")
    assert predict("moved", "-o", "all", "--units", "mm")[0] == 0
    assert predict("b/t.wav", "-o", "all/t.csv")[0] == 0  # an explicit file name is replaced


@pytest.mark.parametrize("source", ["b", "b/t.wav"])
def test_estimate_of_unknown_recording_is_preserved(predict, source):
    write_noise("a/t.wav")
    write_noise("b/t.wav", seed=1)
    artzoo.load("model").predict("a/t.wav").save("all/t.csv")  # as in 0.1.0, the sidecar names no source
    expected = Path("all/t.csv").read_text()
    status, _, stderr = predict(source, "-o", "all")
    assert (status, Path("all/t.csv").read_text()) == (1, expected)
    assert "its sidecar names no source" in stderr
    Path("all/t.csv").unlink()
    assert predict(source, "-o", "all")[0] == 0


def test_multiple_inputs_map_to_unique_paths(predict):
    for name in ("x/f1/a.wav", "x/m1/a.wav", "x/m1/b.wav"):
        write_noise(name)
    status, _, stderr = predict("x/f1/a.wav", "x/m1/b.wav", "typo.wav", "-o", "flat")
    assert (status, list_files("flat")) == (1, ["a.csv", "b.csv"])
    assert "typo.wav: No such file" in stderr
    assert predict("x/f1/a.wav", "x/m1/a.wav", "x/m1/../m1/a.wav", "-o", "same")[0] == 0
    assert list_files("same") == ["f1/a.csv", "m1/a.csv"]
    assert predict("x/f1", "x/m1", "-o", "directories")[0] == 0
    assert list_files("directories") == ["f1/a.csv", "m1/a.csv", "m1/b.csv"]


def test_rerun_writes_only_stale_outputs(predict):
    def count_written(*argv):
        return int(predict("in", "-o", "out", *argv)[2].split()[1])

    write_noise("in/a.wav")
    write_noise("in/b.wav")
    assert [count_written(), count_written()] == [2, 0]
    original_stat = Path("in/a.wav").stat()
    write_noise("in/a.wav", seed=1)
    os.utime("in/a.wav", ns=(original_stat.st_atime_ns, original_stat.st_mtime_ns))
    Path("in/b.wav").touch()
    assert count_written() == 1
    Path("out/b.csv").unlink()
    assert [
        count_written(),
        count_written("--units", "mm"),
        count_written("--units", "mm"),
        count_written(),
    ] == [1, 2, 0, 2]
    retrained = build_tiny_model("compact-sm")
    with torch.no_grad():
        next(retrained.parameters()).add_(0.1)
    save_checkpoint(retrained, "model", overwrite=True)
    assert [count_written(), count_written()] == [2, 0]


def test_transcripts_are_read_from_sibling_files(predict):
    save_checkpoint(
        build_model(Architecture({"kind": "blstm", "width": 8}, phones="timed")),
        "model",
        overwrite=True,
    )
    write_noise("in/a.wav")
    write_noise("in/b.wav")
    for phone in ("P", "K"):
        write_textgrid("in/a.TextGrid", [Segment(0.1, 0.4, phone)])
        status, _, stderr = predict("in", "-o", "out")
        assert status == 1
        assert "in/b.wav: model requires a transcript" in stderr
        expected = artzoo.load("model").predict("in/a.wav", phones=[(0.1, 0.4, phone)])
        np.testing.assert_allclose(Trajectory.read("out/a.csv").values, expected.values, atol=1e-5)
    assert len(predict("--phones", "in/a.TextGrid")[1].splitlines()) == 41


@pytest.mark.parametrize(
    ("argv", "expected_message"),
    [
        ("in", "-o DIRECTORY"),
        ("in -o all.npz", "-o DIRECTORY"),
        ("in -o out --text hello", "--text"),
        ("model -o out", "no audio files"),
        ("in/a.wav --format mat", "standard output"),
        ("in/a.wav -o a.xlsx", ".csv .tsv"),
        ("in/a.wav -o a.csv --format npz", "--format npz"),
        ("", "audio"),
        ("- in -o out", "only input"),
        ("- -o out", "NAME.csv"),
        ("in/a.wav --audio-channel 2", "channel count is 1"),
    ],
)
def test_invalid_arguments_print_one_error_line(predict, argv, expected_message):
    write_noise("in/a.wav")
    status, stdout, stderr = predict(*argv.split())
    assert (status, stdout, stderr.count("\n")) == (1, "", 1)
    assert expected_message in stderr


@pytest.mark.parametrize("argv", [(), ("-o", "out/a.tsv")])
def test_memory_is_constant_in_audio_duration(predict, monkeypatch, argv):
    def measure_peak_memory(seconds):
        write_noise("a.wav", seconds)
        shutil.rmtree("out", ignore_errors=True)
        tracemalloc.start()
        try:
            assert predict("a.wav", *argv)[0] == 0
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    monkeypatch.setattr("artzoo.cli.predict.MAX_BUFFER_SIZE", 1000)
    with Path(os.devnull).open("w") as null_file, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", null_file)
        # The added 72 s would require 346 kB as float32 alone.
        short_peak, long_peak = measure_peak_memory(48), measure_peak_memory(120)
        assert long_peak - short_peak < 200_000
