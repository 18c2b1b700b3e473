"""`artzoo predict` on a directory: worker processes, batches and the GPU pipeline."""

import shutil
import tempfile

import numpy as np
import pytest
import soundfile
from support.clips import load_demo_speech

import artzoo
from artzoo.cli import batch_stages, main
from artzoo.models import Model


@pytest.fixture(scope="module")
def clip_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("clips")
    for index, length in enumerate([9_000, 16_000, 12_345, 70_000, 11_000, 10_000, 4_001]):
        soundfile.write(directory / f"{index}.wav", np.resize(load_demo_speech()[4000:], length), 16_000)
        (directory / f"{index}.phn").write_text(f"0 {length // 2} aa\n{length // 2} {length} s\n")
    (directory / "4.wav").write_text("not audio")
    return directory


@pytest.fixture(autouse=True)
def use_small_groups(monkeypatch):
    """On a GPU, groups have several clips, and 3.wav is too long to be batched."""
    monkeypatch.setattr(batch_stages, "GROUP_SECONDS", 2)
    monkeypatch.setattr(batch_stages, "MAX_CLIP_SECONDS", 4)
    monkeypatch.setattr(batch_stages, "count_cores", lambda: 2)


@pytest.mark.parametrize("runs_on_cpu", [True, False])
@pytest.mark.parametrize("name", ["t-aai", "live-aai", "mfcc-tphn"])
def test_output_is_independent_of_jobs(clip_directory, name, runs_on_cpu, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(Model, "runs_on_cpu", runs_on_cpu)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    output, results = tmp_path / "output", []
    arguments = ["predict", str(clip_directory), "-m", name, "-o", str(output)]
    for jobs in ("1", "3"):
        shutil.rmtree(output, ignore_errors=True)
        assert main([*arguments, "--jobs", jobs]) == 1
        results.append((capsys.readouterr().err, {path.name: path.read_bytes() for path in output.iterdir()}))
    assert results[0] == results[1]
    assert list(tmp_path.iterdir()) == [output]
    assert "4.wav" in results[0][0]
    assert "6 written, 0 up to date, 1 failed" in results[0][0]
    model = artzoo.load(name)
    for path in output.glob("*.csv"):
        source = clip_directory / f"{path.stem}.wav"
        expected = model.predict(source, phones=source.with_suffix(".phn")).values
        np.testing.assert_allclose(artzoo.Trajectory.read(path).values, expected, atol=1e-4)
    main(arguments)
    assert "0 written, 6 up to date" in capsys.readouterr().err


@pytest.mark.parametrize("jobs", ["0", "-1", "two"])
def test_invalid_job_count_is_rejected(jobs, capsys):
    with pytest.raises(SystemExit):
        main(["predict", "speech", "--jobs", jobs])
    assert "at least 1" in capsys.readouterr().err
