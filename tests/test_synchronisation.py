"""Offset estimation in each command. The EMA is a zoo model's output for a real clip, moved to a new origin."""

import json
import shutil
from importlib.resources import files

import numpy as np
import pytest
import soundfile
import torch
from support.corpus_writers import CHANNEL_AMPLITUDES, CHANNEL_MEANS, write_csv

import artzoo
from artzoo import synchronisation
from artzoo.audio import read_audio
from artzoo.cli import main
from artzoo.corpora import read_corpus
from artzoo.studies.dataset import StudyDataset
from artzoo.synchronisation import estimate_offsets, synchronise_utterances
from artzoo.training.datamodule import ArticulatoryData
from artzoo.training.retrain import Plan, Retraining
from artzoo.training.synthetic import write_corpus

LAGS = {1: 10, 2: 10, 3: None, 4: 10, 5: 10, 6: -20, 7: 10, 10: 10}  # frames by sentence; None is mismatched
EXPECTED_REPORT = {"offset_ms": -100, "recordings": {"s06": 200}, "mismatched": ["s03"]}


@pytest.fixture(scope="module")
def sentences():
    """{number: (audio, synchronous trajectory)}: rotations of the clip, between pauses."""
    speech, model = read_audio(files("artzoo") / "assets/demo.flac"), artzoo.load("mfcc")
    clips = {number: np.pad(np.roll(speech, 4000 * number)[:48_000], 4800) for number in LAGS}
    return {
        number: (
            clip,
            CHANNEL_MEANS + CHANNEL_AMPLITUDES / 2 * model.predict(clip, sample_rate=16_000).values,
        )
        for number, clip in clips.items()
    }


def write_speaker(directory, sentences, lags):
    for number, lag in lags.items():
        audio, values = sentences[number]
        values = values[::-1] if lag is None else np.roll(values, lag, axis=0)
        noise = np.random.default_rng(number).normal(0, 0.02, values.shape)
        write_csv(directory / f"s{number:02}.csv", np.arange(len(values)) / 100, values + noise)
        soundfile.write(directory / f"s{number:02}.wav", audio, 16_000)
    return directory


@pytest.fixture(scope="module")
def corpus(sentences, tmp_path_factory):
    return write_speaker(tmp_path_factory.mktemp("corpus") / "al", sentences, LAGS)


def forbid_estimation(monkeypatch):
    monkeypatch.setattr(synchronisation, "_estimate_speaker", lambda *_: pytest.fail("estimated an offset"))


def assert_synchronous(values, expected):
    """Compares velocities, which are independent of standardisation and sensitive to a lag of one frame."""
    assert np.corrcoef(np.diff(values[40:-40, 7]), np.diff(expected[40:-40, 7]))[0, 1] > 0.95


def test_offsets_are_corrected_once_and_reported(corpus, sentences, caplog, monkeypatch):
    synchronisation._load_reference_model.cache_clear()
    state = torch.get_rng_state()
    utterances, reports = synchronise_utterances(read_corpus(corpus))
    assert torch.equal(torch.get_rng_state(), state)
    assert reports == {"al": EXPECTED_REPORT}
    assert all(text in caplog.text for text in ("lags the audio by 100 ms", "s06 (200 ms)", "excluded s03"))
    for utterance in utterances[:2] + utterances[3:]:
        assert_synchronous(utterance.load().track, sentences[int(utterance.name[1:])][1])
    assert np.isnan(utterances[0].load().track[-10:]).all()
    forbid_estimation(monkeypatch)
    assert synchronise_utterances(utterances) == (utterances, {})


def test_synchronous_data_is_unchanged(sentences, tmp_path, caplog):
    utterances = read_corpus(write_speaker(tmp_path, sentences, {1: 0, 2: 0}))
    assert [u.load for u in synchronise_utterances(utterances)[0]] == [u.load for u in utterances]
    assert not caplog.text


def test_unrelated_speaker_is_reported_but_kept(sentences, tmp_path, caplog):
    utterances = read_corpus(write_speaker(tmp_path, sentences, dict.fromkeys(LAGS)))
    assert [u.load for u in synchronise_utterances(utterances)[0]] == [u.load for u in utterances]
    assert "no offset was found" in caplog.text and "s01, s02" in caplog.text


def test_stated_labelled_and_synthetic_corpora_are_not_estimated(corpus, tmp_path, monkeypatch):
    forbid_estimation(monkeypatch)
    assert main(["convert", str(corpus), "-o", str(tmp_path / "converted"), "--offset-ms=-100"]) == 0
    write_corpus(tmp_path / "synthetic", speakers=1, sentences=1)
    artzoo.Trajectory(np.ones((360, 12)), model="t-aai").save(tmp_path / "labelled/a.csv")
    shutil.copyfile(corpus / "s01.wav", tmp_path / "labelled/a.wav")
    utterances = read_corpus(corpus, {"offset_ms": 0}) + read_corpus(tmp_path)
    assert synchronise_utterances(utterances) == (utterances, {})


def test_cached_estimate_is_invalidated_by_a_changed_file(sentences, tmp_path, monkeypatch):
    for lag in (10, 30):
        utterances = read_corpus(write_speaker(tmp_path / "al", sentences, {1: lag, 2: lag}))
        assert (report := estimate_offsets(utterances, tmp_path / "cache"))["al"]["offset_ms"] == -10 * lag
        for path in (tmp_path / "cache").rglob("*.json"):
            path.write_text("{")
        assert estimate_offsets(utterances, tmp_path / "cache") == report
    forbid_estimation(monkeypatch)
    assert estimate_offsets(utterances, tmp_path / "cache") == report


def test_evaluate_reports_offsets_without_correcting(corpus, tmp_path, capsys):
    command = ["evaluate", str(corpus), "-m", "mfcc", "--jobs=1", "-o", str(tmp_path / "report.json")]
    assert main(command) == 0
    report = json.loads((tmp_path / "report.json").read_text())
    assert (report["offsets"], report["utterances"]) == ({"al": EXPECTED_REPORT}, 8)
    assert report["cc"] < 0.7
    assert "--offset-ms=-100" in capsys.readouterr().out
    for split, expected in (("validation", ["s05"]), ("test", ["s10"])):
        assert main([*command, "--offset-ms=-100", "--split", split]) == 0
        report = json.loads((tmp_path / "report.json").read_text())
        assert [row["utterance"] for row in report["utterance_scores"]] == expected
        assert report["cc"] > 0.95 and report["offsets"] == {}


def test_finetune_fits_the_corrected_trajectories(corpus, sentences, tmp_path, monkeypatch):
    monkeypatch.setattr("artzoo.training.finetuning.comparison.Comparison.has_improved", True)
    result = artzoo.finetune(corpus, "ul-aai", method="head")
    assert result.report["offset_ms"] == -100 and "-100 ms" in result.card
    assert result.report["fitted"]["utterances"] + result.report["held_out"]["utterances"] == 7
    synchronous = write_speaker(tmp_path, sentences, dict.fromkeys(LAGS.keys() - {3}, 0))
    expected = artzoo.finetune(synchronous, "ul-aai", method="head")
    assert result.report["after"]["cc"] == pytest.approx(expected.report["after"]["cc"], abs=0.02)


def test_datamodule_corrects_offsets_after_splitting_by_number(corpus, sentences):
    data = ArticulatoryData(str(corpus), split_by="number", margin_seconds=1)
    data.setup()
    names = {split: [u.name[1:] for u in utterances] for split, utterances in data.utterances.items()}
    assert names == {"train": ["01", "02", "03", "04", "06", "07"], "val": ["05"], "test": ["10"]}
    assert (data.offsets, list(data.excluded)) == ({"al": EXPECTED_REPORT}, ["al/s03"])
    (batch,) = data.val_dataloader()
    assert_synchronous(batch.target[0].numpy(), sentences[5][1])


def test_retrain_and_study_use_corrected_utterances(corpus, tmp_path):
    splits = Retraining(Plan(str(corpus)), tmp_path / "runs", wandb=False).splits
    dataset = StudyDataset(read_corpus(corpus), {"mfcc": artzoo.load("mfcc").architecture})
    for utterances in (sum(splits.values(), []), dataset.utterances.values()):
        assert sorted(u.offset_ms for u in utterances) == [-100] * 6 + [0, 200]
    assert ("al", "s03") not in dataset.examples["mfcc"] and len(dataset.examples["mfcc"]) == 7


def test_unreadable_files_do_not_stop_evaluation_or_training(corpus, tmp_path, caplog, capsys):
    shutil.copytree(corpus, tmp_path / "al")
    (tmp_path / "bo").mkdir()
    for stem in ("al/s01", "bo/s01"):
        shutil.copyfile(corpus / "s01.wav", tmp_path / f"{stem}.wav")
        (tmp_path / f"{stem}.csv").write_text("time,TTx\n0,oops\n")
    assert main(["evaluate", str(tmp_path), "-m", "mfcc", "--offset-ms=0", "--jobs=1"]) == 1
    assert "on 7 utterances" in capsys.readouterr().out
    assert caplog.text.count("s01.csv, line 2") == 2
    data = ArticulatoryData(str(tmp_path), split_by="number", sensors={"offset_ms": 0})
    data.setup()
    assert (len(data.examples["train"]), list(data.excluded)) == (5, ["al/s01", "bo/s01"])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("speaker", "expected"), [("mocha/fsew0", 0), ("mandarin/f1", 0), ("usc-timit/M1", 20)]
)
def test_measured_offsets(shared_data, speaker, expected):
    utterances = [u for u in read_corpus(shared_data / "ema" / speaker) if u.name.endswith("5")]
    (report,) = estimate_offsets(utterances).values()
    assert report == {"offset_ms": expected, "recordings": {}, "mismatched": []}
