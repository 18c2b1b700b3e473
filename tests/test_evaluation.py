import json
import shutil
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st
from support.corpus_writers import make_times, make_trajectory, write_plain
from support.tiny_models import build_tiny_model

import artzoo
from artzoo.cli import main
from artzoo.corpora import read_corpus
from artzoo.corpora.overlap import compute_training_hashes
from artzoo.corpora.splits import split_by_number
from artzoo.metrics.scores import RunningMoments, compute_mean_and_sd
from artzoo.zoo.checkpoint import save_checkpoint


def test_report_matches_independent_computation(shared_data, tmp_path, capsys):
    directory = shared_data / "ema/english/hprc-M01"
    assert main(["evaluate", str(directory), "-o", str(tmp_path / "report.json")]) == 0
    report = json.loads((tmp_path / "report.json").read_text())

    from praatio import textgrid

    grid = textgrid.openTextgrid(str(next(directory.glob("*.TextGrid"))), includeEmptyIntervals=False)
    words = grid.getTier("words").entries
    span = slice(round(words[0].start * 100), round(words[-1].end * 100))
    measured = np.loadtxt(next(directory.glob("*.csv")), delimiter=",", skiprows=1)[span, 1:]
    predicted = artzoo.load("sm-aai-600ms").predict(next(directory.glob("*.wav"))).values[span]
    expected = scipy.stats.pearsonr(predicted, measured)[0]
    assert [channel["cc"] for channel in report["channels"].values()] == pytest.approx(expected, abs=2e-3)
    errors = np.sqrt(((predicted - scipy.stats.zscore(measured)) ** 2).mean(axis=0))
    assert report["rmse"] == pytest.approx(errors.mean(), abs=2e-3)
    assert f"{report['cc']:.3f}" in capsys.readouterr().out


def test_report_for_two_speakers_without_jaw_sensor(shared_data, tmp_path):
    for speaker in ("f1", "m1"):
        (tmp_path / speaker).mkdir()
        for file in (shared_data / "ema/mandarin" / speaker).glob("i?_0[123].*"):
            shutil.copy(file, tmp_path / speaker)
    report = artzoo.evaluate("sm-aai-600ms", tmp_path, r"_(\d+)$")
    assert report["missing_channels"] == ["Jawx", "Jawy"]
    assert list(report["speakers"]) == ["f1", "m1"]
    assert report["sentences"] == 3
    assert report["cc_interval"][0] < report["cc"] < report["cc_interval"][1]


def test_predicted_trajectories_are_rejected_as_targets(shared_data, tmp_path):
    audio = shutil.copy(
        next((shared_data / "ema/english/hprc-M01").glob("*.wav")), tmp_path / "utterance.wav"
    )
    artzoo.load("sm-aai-600ms").predict(audio).in_mm().save(tmp_path / "utterance.csv")
    with pytest.raises(artzoo.InputError, match="utterance.csv.*sm-aai-600ms"):
        artzoo.evaluate("sm-aai-600ms", tmp_path)


def test_output_overwrites_only_a_report(shared_data, tmp_path, capsys):
    save_checkpoint(build_tiny_model("compact-sm"), model := tmp_path / "model")
    argv = ["evaluate", str(shared_data / "ema/english/hprc-M01"), "-m", str(model), "-o"]
    assert [main([*argv, str(tmp_path / "report.json")]) for _ in range(2)] == [0, 0]
    before = (model / "config.json").read_bytes()
    assert main([*argv, str(model / "config.json")]) == 1
    assert "config.json" in capsys.readouterr().err
    assert (model / "config.json").read_bytes() == before


@pytest.mark.parametrize("adapted", [(), ("TTy",)])
def test_command_warns_of_unreliable_scores(adapted, shared_data, tmp_path, capsys):
    model = build_tiny_model("compact-sm")
    model.geometry = replace(model.geometry, adapted=adapted)
    save_checkpoint(model, tmp_path / "model")
    assert main(["evaluate", str(shared_data / "ema/english/hprc-M01"), "-m", str(tmp_path / "model")]) == 0
    stdout = capsys.readouterr().out
    assert "too narrow" in stdout
    assert ("inflated" in stdout) == bool(adapted)


def write_speaker(directory, numbers, seed=0, text="sentence {}"):
    for number in numbers:
        values = make_trajectory(make_times(), seed=100 * seed + number)
        write_plain(directory / f"u_{number:02}", values, text=text and text.format(number))
    return directory


def test_several_models_give_one_table_of_paired_differences(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    corpus, names = write_speaker(tmp_path / "corpus", range(1, 9)), ["a/model", "b/model", "live-aai"]
    build_tiny_model("compact-sm").save(names[0])
    build_tiny_model("paper-ul").save(names[1])
    argv = ["evaluate", "corpus", *(word for name in names for word in ("-m", name)), "-o", "report.json"]
    assert [main([*argv, "--jobs", jobs]) for jobs in "21"] == [0, 0]
    result, stdout = json.loads((tmp_path / "report.json").read_text()), capsys.readouterr().out
    assert stdout[: len(stdout) // 2] == stdout[len(stdout) // 2 :]
    scores = {}
    for name, report in zip(names, result["models"], strict=True):
        assert report["model"] == name
        assert report["cc"] == pytest.approx(artzoo.evaluate(name, corpus)["cc"], abs=1e-6)
        assert [row["utterance"] for row in report["utterance_scores"]] == [f"u_0{n}" for n in range(1, 9)]
        scores[name] = np.array([row["cc"] for row in report["utterance_scores"]])
        assert scores[name].mean() == pytest.approx(report["cc"])
    assert len(result["differences"]) == 3
    for pair in result["differences"]:
        differences = scores[pair["model"]] - scores[pair["baseline"]]
        expected = scipy.stats.bootstrap([differences], np.mean, method="percentile", rng=0)
        assert pair["cc"] == pytest.approx(differences.mean())
        assert pair["cc_interval"] == pytest.approx(expected.confidence_interval, abs=0.1 * differences.std())
        row = next(
            line for line in stdout.splitlines() if line.startswith("{model} - {baseline}".format(**pair))
        )
        assert "{:+.3f} [{:+.3f}, {:+.3f}]".format(pair["cc"], *pair["cc_interval"]) in row


def test_differences_use_only_utterances_that_both_models_scored(tmp_path):
    corpus = write_speaker(tmp_path, range(1, 4))
    complete, partial = build_tiny_model("compact-sm"), build_tiny_model("compact-sm")

    def reject_second_sentence(*arguments, text):
        if text == "sentence 2":
            raise artzoo.InputError("rejected")
        return complete.predict_aligned(*arguments)

    partial.predict_aligned = reject_second_sentence
    result = artzoo.evaluate([complete, partial], corpus)
    assert [report["utterances"] for report in result["models"]] == [3, 2]
    (pair,) = result["differences"]
    assert (pair["model"], pair["utterances"], pair["cc"], pair["cc_interval"]) == (
        "untrained (2)",
        2,
        0,
        (0, 0),
    )


@pytest.mark.slow
def test_memory_is_independent_of_corpus_duration(tmp_path):
    write_plain(tmp_path / "u", make_trajectory(make_times(5)))
    (utterance,), model, peaks = read_corpus(tmp_path), build_tiny_model("compact-sm"), []
    for count in (2, 4, 24):
        tracemalloc.start()
        artzoo.evaluate(model, [replace(utterance, name=str(index)) for index in range(count)])
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] - peaks[1] < 20 * utterance.load().track.nbytes / 2


@given(st.lists(st.integers(0, 6), min_size=1, max_size=5))
def test_running_moments_match_those_of_the_concatenation(lengths):
    rng, moments = np.random.default_rng(lengths), RunningMoments()
    arrays = [rng.normal(1000, [1, 1, 0, 1], (length, 4)) for length in lengths]
    for values in arrays:
        values[:, 0], values[rng.random(len(values)) < 0.5, 1] = np.nan, np.nan
        moments.add_frames(values)
    np.testing.assert_allclose(moments.compute_mean_and_sd(), compute_mean_and_sd(np.concatenate(arrays)))


@pytest.mark.parametrize("text", ["sentence {}", None])
def test_training_overlap_is_reported(text, tmp_path, capsys):
    corpus, model = tmp_path / "corpus", build_tiny_model("compact-sm")
    write_speaker(corpus / "alice", [1, 2, 10], text=text)
    model.training_hashes = compute_training_hashes(split_by_number(read_corpus(corpus))[0])
    model.save(checkpoint := tmp_path / "model")
    assert "alice" not in (checkpoint / "config.json").read_text()

    def find_overlap(directory, **options):
        return tuple(artzoo.evaluate(checkpoint, directory, **options)["training_overlap"].values())

    (corpus / "alice").rename(corpus / "renamed")
    write_speaker(corpus / "bob", [1, 20], seed=1, text=text)
    assert find_overlap(corpus) == (["renamed"], [], 2, 3)
    assert find_overlap(corpus, split="test") == (["renamed"], [], 0, 0)
    assert find_overlap(corpus / "bob") == ([], [], 0, 1 if text else 0)
    assert find_overlap(write_speaker(tmp_path / "alice", [3], seed=2, text=text)) == ([], ["alice"], 0, 0)
    assert main(["evaluate", str(corpus), "-m", str(checkpoint), "--jobs", "1"]) == 0
    stdout = capsys.readouterr().out
    assert "trained on 2 of these 5 utterances" in stdout
    assert "seen-speaker scores: renamed." in stdout
    assert "sentences of 3 of these 5" in stdout
