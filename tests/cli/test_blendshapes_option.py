import io
import json
import subprocess
import sys

import numpy as np
import pytest
import soundfile
from support.clips import load_demo_speech

import artzoo
from artzoo.cli import main


@pytest.fixture
def audio_path(tmp_path):
    (tmp_path / "audio").mkdir()
    soundfile.write(path := tmp_path / "audio" / "speech.wav", load_demo_speech()[:16_000], 16_000, "FLOAT")
    return path


def test_predict_prints_coefficients_at_frame_rate(audio_path, capsys):
    assert main(["predict", str(audio_path), "-m", "live-aai", "--blendshapes", "--frame-rate", "30"]) == 0
    table = np.genfromtxt(io.StringIO(capsys.readouterr().out), delimiter=",", names=True)
    expected = artzoo.load("live-aai").predict(audio_path).resample(30).to_blendshapes()
    assert table.dtype.names == ("time", *expected.channels)
    np.testing.assert_allclose(table["jawOpen"], expected["jawOpen"], atol=1e-3)


def test_directory_output_is_recomputed_when_option_is_added(audio_path, tmp_path):
    command = [
        "predict",
        str(audio_path.parent),
        "-m",
        "live-aai",
        "-o",
        str(tmp_path / "out"),
        "--jobs",
        "1",
    ]
    assert main(command) == main([*command, "--blendshapes"]) == 0
    assert artzoo.Trajectory.read(tmp_path / "out" / "speech.csv").units == "coefficient"


@pytest.mark.parametrize("command", ["predict", "live"])
def test_millimetres_conflict_with_blendshapes(command, capsys):
    with pytest.raises(SystemExit):
        main([command, "--units", "mm", "--blendshapes"])
    assert "not allowed with" in capsys.readouterr().err


def test_tract_variables_conflict_with_blendshapes(capsys):
    assert main(["predict", "--tract-variables", "--blendshapes"]) == 1
    assert "not allowed with" in capsys.readouterr().err


@pytest.mark.slow
def test_live_matches_predict(audio_path):
    options = [
        "-r",
        "16000",
        "--encoding",
        "f32le",
        "--blendshapes",
        "--frame-rate",
        "50",
        "--format",
        "jsonl",
    ]
    samples = soundfile.read(audio_path, dtype="float32")[0].tobytes()
    output = subprocess.check_output([sys.executable, "-m", "artzoo", "live", *options], input=samples)
    expected = artzoo.load("live-aai").predict(audio_path).to_blendshapes()
    actual = np.array([[*json.loads(line).values()] for line in output.splitlines()])
    np.testing.assert_allclose(actual, np.column_stack([expected.times, expected.values])[::2], atol=2e-3)
