import csv
import itertools
import os
from pathlib import Path

import pytest
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from support.fake_spire import serve_spire, write_spire
from support.fits import build_argv, read_json, run_cli, run_expecting_error

import artzoo
from artzoo.cli import main
from artzoo.networks.encoders import ENCODER_FILES, Wav2Vec2, Whisper
from artzoo.training import ArticulatoryData
from artzoo.training.retrain import resolve_training_order
from artzoo.training.synthetic import write_corpus

MODEL_NAMES = [entry.name for entry in artzoo.list_models()]


@pytest.fixture(scope="module")
def encoders(tmp_path_factory):
    """A local directory of w2v-aai's encoders, since the fake server replaces the Hub."""
    if configured := os.environ.get("ARTZOO_ENCODER"):
        return configured
    directory = tmp_path_factory.mktemp("encoders")
    for encoder, name in itertools.product((Wav2Vec2, Whisper), ENCODER_FILES):
        source = {"repo_id": encoder.repo, "filename": name, "revision": encoder.revision}
        link = directory / Path(encoder.repo).name / name
        link.parent.mkdir(exist_ok=True)
        link.symlink_to(try_to_load_from_cache(**source) or hf_hub_download(**source))
    return directory


@pytest.fixture
def hub(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("ARTZOO_ENCODER", raising=False)
    Path("small.yaml").write_text("data: {batch_size: 2}\n")
    with serve_spire(write_spire(tmp_path / "hub", sentences=5), tmp_path / "cache") as requests:
        yield requests


def read_results():
    with Path("zoo/results.csv").open() as file:
        return {row["model"]: row for row in csv.DictReader(file)}


@pytest.mark.network
@pytest.mark.slow
def test_retrain_scores_whole_zoo_on_spire(encoders, hub, capsys):
    # With fewer steps, phn does not learn to reach the end of a sentence, and cannot be scored.
    command = build_argv("retrain", "-o", "zoo", "--steps", 12, "-c", "small.yaml", wandb="false")

    # The fake Hub has no encoder, which must not block the other models.
    assert main(command) == 1
    assert "Failed: w2v-aai." in capsys.readouterr().err
    assert list(read_results()) == [name for name in MODEL_NAMES if name != "w2v-aai"]
    assert any(path.endswith("audios.zip") for path in hub)
    checkpoint_mtimes = {path: path.stat().st_mtime_ns for path in Path("zoo").glob("*/last.ckpt")}

    run_cli(*command, "--encoder", encoders)
    assert {path: path.stat().st_mtime_ns for path in checkpoint_mtimes} == checkpoint_mtimes
    assert list(read_results()) == MODEL_NAMES
    for row in read_results().values():
        report = read_json(f"zoo/scores/{row['model']}.json")
        for metric in ("cc", "rmse", "rmse_mm"):
            assert float(row[metric]) == pytest.approx(report[metric], abs=1e-4)
        assert row["utterances"] == "2"
    assert read_results()["sm-aai-200ms"]["cc"] != read_results()["sm-aai-1000ms"]["cc"]
    assert "phn (after DTW)" in capsys.readouterr().out

    test_split = ArticulatoryData("spire").split_utterances()["test"]
    for family in ("mfcc", "ul-aai"):
        expected = artzoo.evaluate(f"zoo/{family}/model", test_split)["cc"]
        assert float(read_results()[family]["cc"]) == pytest.approx(expected, abs=1e-4)

    splits = [read_json(path.with_name("data.json")) for path in checkpoint_mtimes]
    assert all(
        split["test"] == splits[0]["test"] and split["train"] == splits[0]["train"] for split in splits
    )
    assert str(Path("zoo/sm-aai/model").absolute()) in Path("zoo/t-aai/config.yaml").read_text()
    assert "measured EMA" in Path("zoo/sm-aai/model/README.md").read_text()
    assert "steps" in run_expecting_error(capsys, "retrain", "-o", "zoo", "--steps", 2)


def test_speaker_accepts_short_name(hub, capsys):
    write_corpus("corpus", speakers=2, sentences=4)
    Path("corpus/speaker1").rename("corpus/hprc-F01")
    run_cli(
        "retrain", "corpus", "--speaker=F01", "-o=zoo", "-m=tphn", "--steps=1", "-c=small.yaml", wandb="false"
    )
    assert list(read_json("zoo/scores/tphn.json")["speakers"]) == ["hprc-F01"]
    assert f"{float(read_results()['tphn']['rmse_mm']):.3f}" in capsys.readouterr().out.splitlines()[-2]


def test_parent_is_trained_first():
    assert resolve_training_order(["sic-aai-200ms"]) == ["sm-aai", "sic-aai"]


def test_unknown_model_is_rejected_before_download(hub, capsys):
    assert "Did you mean 'tphn'" in run_expecting_error(capsys, "retrain", "-o", "zoo", "-m", "t-phn")
    assert not hub
    assert not Path("zoo").exists()
