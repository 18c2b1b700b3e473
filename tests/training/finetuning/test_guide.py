"""Runs docs/your-own-speaker.md, from a raw Carstens session to millimetres."""

import re
import runpy
import shlex
from pathlib import Path

import numpy as np
import pytest
import soundfile
from support.corpus_writers import (
    BITE_PLATE,
    REFERENCE_POSITIONS,
    apply_head_motion,
    ensure_parent_directory,
    expand_to_3d,
    write_pos,
)

import artzoo
from artzoo.cli import main
from artzoo.corpora import read_corpus
from artzoo.training.finetuning.network import Schedule
from artzoo.training.synthetic import write_corpus

ROOT = Path(__file__).parents[3]
GUIDE = ROOT / "docs/your-own-speaker.md"


def read_code_blocks(language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", GUIDE.read_text())


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    return write_corpus(tmp_path_factory.mktemp("corpus"), speakers=1, sentences=9)


def write_sweep(path, points, seed):
    """Prepend the three reference sensors and apply head motion."""
    head = np.concatenate([np.tile(REFERENCE_POSITIONS, (len(points), 1, 1)), points], axis=1)
    write_pos(path, apply_head_motion(head, seed)[0], 100)


@pytest.mark.slow
def test_guide_produces_speaker_millimetres(corpus, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Schedule, "from_duration", lambda model, seconds: Schedule(60, 3, 3e-3))
    *recordings, held_out = (utterance.load() for utterance in read_corpus(corpus))
    for index, recording in enumerate(recordings, start=1):
        write_sweep(tmp_path / f"session/pos/{index:04}.pos", expand_to_3d(recording.track), index)
        soundfile.write(
            ensure_parent_directory(tmp_path / f"session/wav/{index:04}.wav"), recording.audio, 16_000
        )
    write_sweep(tmp_path / "session/biteplate.pos", np.tile(BITE_PLATE[:3], (30, 3, 1)), 0)
    soundfile.write("new.wav", held_out.audio, 16_000)
    (tmp_path / "session/sensors.yaml").write_text(read_code_blocks("yaml")[0])

    lines = [
        line for block in read_code_blocks("sh") for line in block.splitlines() if line.startswith("artzoo ")
    ]
    assert any("finetune" in line for line in lines)
    for line in lines:
        assert main(shlex.split(line, comments=True)[1:]) == 0, line
    namespace = {}
    for program in read_code_blocks("python"):
        exec(compile(program, GUIDE.name, "exec"), namespace)

    for trajectory in (artzoo.Trajectory.read("new.csv"), namespace["trajectory"]):
        assert (trajectory.units, trajectory.anatomy) == ("mm", "own speaker")
        assert (
            np.sqrt(np.mean((trajectory.values - held_out.track) ** 2))
            < 0.9 * held_out.track.std(axis=0).mean()
        )


@pytest.mark.slow
def test_data_amount_benchmark_plots_curves(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(Schedule, "from_duration", lambda model, seconds: Schedule(5, 2, 1e-3))
    corpus = write_corpus(tmp_path / "corpus", speakers=1, sentences=11)
    benchmark = runpy.run_path(str(ROOT / "benchmarks/data_amount.py"))
    benchmark["main"](
        [str(corpus), "-m", "live-aai", "--seconds", "8", "all", "-o", str(tmp_path / "curve.png")]
    )
    initial_cc, _, final_cc = map(float, capsys.readouterr().out.splitlines()[-1].split("|")[3:-1])
    assert final_cc > initial_cc
    assert (tmp_path / "curve.png").is_file()
