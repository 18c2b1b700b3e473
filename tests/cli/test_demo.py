from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support.clips import DEMO_PATH, DEMO_TEXT

import artzoo
from artzoo.cli import main


def test_demo_writes_outputs_idempotently(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["demo"]) == main(["demo"]) == 0
    stdout, output_directory = capsys.readouterr().out, Path("artzoo-demo")
    assert all(str(output_directory / name) in stdout for name in ("demo.csv", "demo.png", "demo.html"))
    assert "estimated by" in stdout
    assert "typical adult" in stdout
    expected = artzoo.load("t-aai").predict(DEMO_PATH).in_mm()
    np.testing.assert_allclose(
        artzoo.Trajectory.read(output_directory / "demo.csv").values, expected.values, atol=1e-4
    )
    Image.open(output_directory / "demo.png").verify()
    assert DEMO_TEXT in (output_directory / "demo.html").read_text("utf-8")


@pytest.mark.parametrize("name", ["demo.csv", "demo.json", "demo.png", "demo.html"])
def test_foreign_file_aborts_demo_before_writing(tmp_path, capsys, name):
    (tmp_path / name).write_text("user data")
    assert main(["demo", "-o", str(tmp_path)]) == 1
    assert name in capsys.readouterr().err
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {name: "user data"}
