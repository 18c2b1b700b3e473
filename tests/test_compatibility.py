"""Files written by release 0.1.0 (commit 6d18d8a) still open and give the same outputs.

That release wrote everything in support/release_0_1_0, from random weights, the demo clip and the synthetic
corpus. The only edit makes `data.corpus` in run/config.yaml relative. Never regenerate these files.
"""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from support.clips import load_demo_speech
from support.fits import read_logged_metric

import artzoo
from artzoo.cli import main
from artzoo.core.geometry import TYPICAL_ADULT
from artzoo.corpora import read_corpus

FIXTURES = Path(__file__).parent / "support" / "release_0_1_0"
EXPECTED = dict(np.load(FIXTURES / "expected.npz"))
PHONES = [(0.1, 0.3, "P"), (0.3, 0.5, "L"), (0.5, 1.0, "IY"), (1.0, 1.2, "Z")]
RECIPES = sorted(path.relative_to(FIXTURES).as_posix() for path in FIXTURES.glob("recipes/**/*.yaml"))


@pytest.fixture
def working_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(FIXTURES, tmp_path / "fixtures"))
    config_path = Path("run/config.yaml")  # 0.1.0 stores an absolute corpus path
    config_path.write_text(
        config_path.read_text().replace("corpus: corpus", f"corpus: {Path.cwd() / 'corpus'}")
    )


def assert_contains(actual, expected):
    """Assert that the nested settings `expected` are a subset of `actual`."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            is_resolved = value is None and key in ("network", "features", "window_seconds")
            if key != "class_path" and not is_resolved:  # class_path is printed in its fully qualified form
                assert_contains(actual[key], value)
    elif isinstance(expected, list):
        for actual_item, expected_item in zip(actual, expected, strict=True):
            assert_contains(actual_item, expected_item)
    else:
        assert actual == expected


@pytest.mark.parametrize(
    "kind",
    ["transformer", "compact", "lstm", "blstm", "tacotron", pytest.param("encoder", marks=pytest.mark.slow)],
)
def test_checkpoint_output_is_unchanged(kind):
    model = artzoo.load(FIXTURES / "checkpoints" / kind, encoder=FIXTURES / "encoders")
    audio = () if kind == "tacotron" else (load_demo_speech()[:24_000], 16_000)
    actual = model.predict(*audio, phones=PHONES if model.architecture.phones else None)
    np.testing.assert_allclose(actual.values, EXPECTED[kind], atol=2e-4)


@pytest.mark.parametrize("suffix", ["csv", "tsv", "npz", "mat", "wav"])
def test_saved_trajectory_keeps_values_and_metadata(suffix, working_copy):
    trajectory = artzoo.Trajectory.read(f"trajectories/demo.{suffix}")
    np.testing.assert_allclose(trajectory.values, EXPECTED["trajectory"], atol=1e-3)
    assert (trajectory.model, trajectory.units, trajectory.anatomy) == ("compact", "mm", "typical adult")
    assert trajectory.rate == 100
    assert " ".join(trajectory.channels) == "ULx ULy LLx LLy Jawx Jawy TTx TTy TBx TBy TDx TDy"
    trajectory.save(f"trajectories/demo.{suffix}")  # raises unless the old sidecar marks it as unmodified


def test_stored_geometry_determines_millimetres_and_tract_variables():
    trajectory = artzoo.Trajectory.read(FIXTURES / "trajectories" / "demo.csv")
    assert artzoo.load(FIXTURES / "checkpoints" / "compact").geometry == trajectory.geometry != TYPICAL_ADULT
    expected = [28.287, 0.016, 30.046, 0.022, 7.466, 0.04, 10.962, 0.002, 13.136]  # computed by 0.1.0
    np.testing.assert_allclose(trajectory.tract_variables().values[10], expected, atol=2e-3)


def test_measurement_saved_with_former_default_geometry_stays_measured(tmp_path):
    trajectory = artzoo.Trajectory.read(FIXTURES / "trajectories" / "demo.csv")
    replace(trajectory, model=None).save(tmp_path / "measured.csv")
    assert artzoo.Trajectory.read(tmp_path / "measured.csv").anatomy == "measured"


def test_plain_corpus_loads():
    utterances = read_corpus(FIXTURES / "corpus")
    assert [(u.speaker, u.name) for u in utterances] == [("speaker1", f"sentence_00{n}") for n in range(1, 6)]
    assert utterances[0].text == "we see feed saw you move"
    recording = utterances[0].load()
    np.testing.assert_allclose(recording.track, EXPECTED["corpus"], atol=1e-5)
    assert len(recording.audio) == 28_800
    assert len(recording.phones) == 16
    assert recording.phones[1] == (0.2, 0.27, "W")


@pytest.mark.parametrize("recipe", [*RECIPES, "run/config.yaml"])
def test_recipe_settings_are_parsed(recipe, capsys):
    is_overlay = Path(recipe).parent.name in ("regimes", "scale")
    base = ["-c", str(FIXTURES / "recipes/paper/mfcc.yaml")] if is_overlay else []
    with pytest.raises(SystemExit) as exit_info:
        raise SystemExit(main(["fit", *base, "-c", str(FIXTURES / recipe), "--print_config"]))
    assert not exit_info.value.code
    assert_contains(yaml.safe_load(capsys.readouterr().out), yaml.safe_load((FIXTURES / recipe).read_text()))


def test_run_model_output_is_unchanged():
    actual = artzoo.load(FIXTURES / "run/model").predict(load_demo_speech()[:24_000], 16_000)
    np.testing.assert_allclose(actual.values, EXPECTED["run"], atol=2e-4)


def test_run_test_scores_are_unchanged(working_copy):
    assert main(["test", "--run", "run", "-o", "scores.json"]) == 0
    actual, expected = (json.loads(Path(name).read_text()) for name in ("scores.json", "run_scores.json"))
    assert {key: actual[key] for key in expected} == pytest.approx(expected, abs=1e-3)


def test_run_resumes_with_optimiser_state(working_copy):
    assert main(["fit", "--resume", "run", "--trainer.max_steps=5"]) == 0
    checkpoint = torch.load("run/last.ckpt", weights_only=True)
    assert checkpoint["global_step"] == 5
    assert {int(state["step"]) for state in checkpoint["optimizer_states"][0]["state"].values()} == {5}
    # A fit restarted from step 0 would log the steps up to 3 again.
    assert (
        Path("run/logs/version_0/metrics.csv").read_bytes()
        == (FIXTURES / "run/logs/version_0/metrics.csv").read_bytes()
    )
    assert min(read_logged_metric(Path("run"), "val/loss", version=1)) >= 3
