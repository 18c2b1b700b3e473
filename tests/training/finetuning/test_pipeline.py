import json
import re
import shutil
import signal
from dataclasses import replace

import numpy as np
import pytest
import torch
from support.tiny_models import build_tiny_model

import artzoo
from artzoo.cli import main
from artzoo.core.constants import CHANNELS
from artzoo.core.errors import InputError
from artzoo.corpora import Recording, read_corpus
from artzoo.training.finetuning import NoGainError, pipeline
from artzoo.training.finetuning.network import Schedule
from artzoo.training.module import ArticulatoryModule
from artzoo.training.synthetic import write_corpus
from artzoo.zoo.checkpoint import save_checkpoint

JAW_INDICES = [4, 5]
# One name per family. test_head.py covers the w2v-aai network, with small encoders.
FAMILIES = sorted({e.bundled: e.name for e in artzoo.list_models() if e.name != "w2v-aai"}.values())


@pytest.fixture(scope="module")
def speaker_directory(tmp_path_factory):
    directory = write_corpus(tmp_path_factory.mktemp("corpus"), speakers=1, sentences=10)
    return (directory / "speaker1").rename(directory / "marguerite")


@pytest.fixture(scope="module")
def initial_checkpoint(tmp_path_factory):
    directory = tmp_path_factory.mktemp("models") / "secret-project"
    save_checkpoint(
        build_tiny_model("compact-sm"), directory, "# secret-project\n\nTrained on synthetic speech. CC0.\n"
    )
    return directory


@pytest.fixture(autouse=True)
def short_schedule(monkeypatch):
    monkeypatch.setattr(Schedule, "from_duration", lambda model, seconds: Schedule(12, 3, 3e-3, 0.1))


@pytest.fixture
def disable_figure(monkeypatch):
    monkeypatch.setattr(pipeline.FinetuningResult, "plot", lambda self: None)
    monkeypatch.setattr("artzoo.viz.figures.save_figure", lambda figure, path: None)


def transform_trajectories(utterances, transform):
    """`transform(utterance, trajectory_copy)` returns the new trajectory."""
    recordings = [
        replace(recording, track=transform(utterance, recording.track.copy()))
        for utterance in utterances
        for recording in [utterance.load()]
    ]
    return [
        replace(utterance, load=lambda recording=recording: recording)
        for utterance, recording in zip(utterances, recordings, strict=True)
    ]


def have_equal_weights(one, other):
    return all(map(torch.equal, one.network.state_dict().values(), other.network.state_dict().values()))


def run_finetune(corpus, model, output, *options):
    return main(["finetune", str(corpus), "-m", str(model), "-o", str(output), "--method=head", *options])


def test_printed_scores_match_evaluate(speaker_directory, initial_checkpoint, tmp_path, capsys):
    assert run_finetune(speaker_directory, initial_checkpoint, tmp_path / "finetuned", "--no-refit") == 0
    printed = capsys.readouterr().out
    names = re.search("Held out: (.*)", printed)[1].split(", ")
    held_out = [utterance for utterance in read_corpus(speaker_directory) if utterance.name in names]
    assert len(held_out) == 2
    before, after = (
        artzoo.evaluate(initial_checkpoint, held_out),
        artzoo.evaluate(tmp_path / "finetuned", held_out),
    )
    rows = {row[0]: row[1:] for row in map(str.split, printed.splitlines()[1:14])}
    for name in (*CHANNELS, "all"):
        old, new = (report["channels"].get(name, report) for report in (before, after))
        cc_before, cc_after, _, rmse_after = map(float, rows[name])
        assert (cc_before, cc_after) == pytest.approx((old["cc"], new["cc"]), abs=6e-4)
        assert rmse_after == pytest.approx(new["rmse_mm"], abs=6e-3)
    assert "refitted" not in printed
    assert json.loads((tmp_path / "finetuned/scores.json").read_text())["after"]["cc"] == pytest.approx(
        after["cc"]
    )
    assert (tmp_path / "finetuned/scores.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("method", ["head", "network"])
def test_held_out_data_affects_only_the_refit(speaker_directory, initial_checkpoint, method):
    utterances = read_corpus(speaker_directory)
    first = artzoo.finetune(utterances, initial_checkpoint, method=method, refit=False)
    shifted = transform_trajectories(
        utterances, lambda utterance, trajectory: trajectory + 0.3 * (utterance.name in first.held_out)
    )
    second = artzoo.finetune(shifted, initial_checkpoint, method=method, refit=False)
    assert have_equal_weights(first.model, second.model)
    assert first.model.geometry == second.model.geometry
    refitted = artzoo.finetune(utterances, initial_checkpoint, method=method)
    assert refitted.report == first.report | {"refitted": True}
    assert not have_equal_weights(first.model, refitted.model)
    assert "refitted" in refitted.card


def test_schedule_scales_with_duration(monkeypatch):
    monkeypatch.undo()
    schedules = [
        Schedule.from_duration(build_tiny_model("compact-sm"), seconds) for seconds in (0.2, 50, 600, 36_000)
    ]
    assert 0 < schedules[0].steps < schedules[1].steps < schedules[2].steps < schedules[3].steps
    assert schedules[1].initial_weight > schedules[2].initial_weight > schedules[3].initial_weight > 0


def test_repetitions_of_a_sentence_are_held_out_together(speaker_directory, initial_checkpoint):
    utterances = [
        replace(utterance, name=f"{n % 2}_{n // 2}")
        for n, utterance in enumerate(read_corpus(speaker_directory))
    ]
    one, other = artzoo.finetune(
        utterances, initial_checkpoint, sentence_pattern=r"_(\d+)$", method="head"
    ).held_out
    assert one[2:] == other[2:]


@pytest.mark.parametrize(
    ("text", "pattern", "expected"), [(True, None, True), (False, r"\d+$", True), (False, None, False)]
)
def test_report_flags_unknown_sentence_ids(speaker_directory, initial_checkpoint, text, pattern, expected):
    utterances = (
        utterance if text else replace(utterance, text=None, sentence=None)
        for utterance in read_corpus(speaker_directory)
    )
    result = artzoo.finetune(
        utterances, initial_checkpoint, sentence_pattern=pattern, method="head", refit=False
    )
    assert result.report["sentences_known"] == expected
    assert ("repetitions" in result.card) != expected


@pytest.mark.parametrize("factor", [-1, np.nan])
def test_diverged_refit_is_discarded(speaker_directory, initial_checkpoint, monkeypatch, caplog, factor):
    first, fit = artzoo.finetune(speaker_directory, initial_checkpoint, refit=False), pipeline.fit_network

    def fit_diverged(model, items, *arguments):
        fitted = fit(model, items, *arguments)
        if len(set(items)) == 10:
            fitted.network.head.weight.data *= 9 * factor
        return fitted

    monkeypatch.setattr(pipeline, "fit_network", fit_diverged)
    result = artzoo.finetune(speaker_directory, initial_checkpoint)
    assert have_equal_weights(result.model, first.model)
    assert result.report == first.report
    assert "The first fit is kept" in caplog.text


@pytest.mark.parametrize("seed", [None, 0.5, -1, 2**32])
def test_invalid_seed_is_rejected(speaker_directory, initial_checkpoint, seed):
    with pytest.raises(InputError, match="seed must be"):
        artzoo.finetune(speaker_directory, initial_checkpoint, seed=seed)


@pytest.mark.parametrize("name", FAMILIES)
@pytest.mark.slow
def test_every_family_improves_with_unchanged_latency(speaker_directory, tmp_path, name, disable_figure):
    model = artzoo.load(name)
    result = artzoo.finetune(speaker_directory, model, tmp_path / "finetuned", method="network", refit=False)
    assert result.report["after"]["cc"] > result.report["before"]["cc"]
    assert have_equal_weights(model, artzoo.load(name))
    assert f"`{name}`" in result.card
    assert "model-labelled" in result.card
    assert "Narayanan et al." in result.card
    finetuned, recording = artzoo.load(tmp_path / "finetuned"), read_corpus(speaker_directory)[0].load()
    assert finetuned.latency == model.latency
    trajectory = finetuned.predict(recording.audio, 16_000, phones=recording.phones).in_mm()
    assert trajectory.anatomy == "own speaker"
    assert np.abs(trajectory.values.mean(axis=0) - recording.track.mean(axis=0)).mean() < 2.5
    if finetuned.latency < np.inf:
        stream = finetuned.stream(sample_rate=16_000)
        first, *rest = [*map(stream.push, np.array_split(recording.audio, 7)), stream.flush()]
        np.testing.assert_allclose(first.followed_by(*rest).in_mm().values, trajectory.values, atol=2e-3)


def test_auto_method_depends_on_duration(speaker_directory, initial_checkpoint):
    utterances = read_corpus(speaker_directory)
    assert artzoo.finetune(utterances[:2], initial_checkpoint, refit=False).report["method"] == "head"
    assert pipeline.choose_method(build_tiny_model("compact-sm"), 3600) == "network"
    assert pipeline.choose_method(artzoo.load("phn"), 3) == "network"
    with pytest.raises(InputError, match="method='head'"):
        artzoo.finetune(utterances, "phn", method="head")


@pytest.mark.parametrize("method", ["head", "network"])
def test_unmeasured_sensor_is_not_adapted(speaker_directory, initial_checkpoint, method):
    def remove_sensor_data(utterance, trajectory):
        trajectory[:, JAW_INDICES] = trajectory[40:70, 6:8] = np.nan
        return trajectory

    result = artzoo.finetune(
        transform_trajectories(read_corpus(speaker_directory), remove_sensor_data),
        initial_checkpoint,
        method=method,
    )
    audio = read_corpus(speaker_directory)[0].load().audio
    trajectory, old = (
        result.model.predict(audio, 16_000),
        artzoo.load(initial_checkpoint).predict(audio, 16_000),
    )
    assert trajectory.in_mm().anatomy == "own speaker; not adapted: Jawx Jawy"
    assert result.report["not_adapted"] == ["Jawx", "Jawy"]
    assert "Jawx" not in result.report["after"]["channels"]
    drift = np.abs(trajectory.values - old.values).mean(axis=0)
    assert drift[JAW_INDICES].max() < (1e-6 if method == "head" else np.delete(drift, JAW_INDICES).mean())


def test_worse_model_is_not_saved(speaker_directory, initial_checkpoint, tmp_path, capsys, disable_figure):
    good = artzoo.finetune(speaker_directory, initial_checkpoint, tmp_path / "good", method="head")
    reversed_utterances = transform_trajectories(
        read_corpus(speaker_directory),
        lambda utterance, trajectory: trajectory if utterance.name in good.held_out else trajectory[::-1],
    )
    with pytest.raises(NoGainError, match="Nothing was saved"):
        artzoo.finetune(reversed_utterances, good.model, tmp_path / "good", method="head", overwrite=True)
    assert have_equal_weights(artzoo.load(tmp_path / "good"), good.model)
    # This model trained on the held-out sentences, so a fit without them scores worse.
    assert run_finetune(speaker_directory, tmp_path / "good", tmp_path / "again") == 1
    printed = capsys.readouterr()
    assert "CC after" in printed.out
    assert "held-out scores worse" in printed.err
    assert not (tmp_path / "again").exists()


def test_saved_files_omit_private_names(speaker_directory, initial_checkpoint, tmp_path, disable_figure):
    artzoo.finetune(speaker_directory, initial_checkpoint, tmp_path / "marguerite", method="head")
    texts = [
        path.read_text() for path in (tmp_path / "marguerite").iterdir() if path.suffix != ".safetensors"
    ]
    assert not re.search(f"marguerite|secret|sentence_0|{tmp_path.parent.name}", "".join(texts))
    assert "> Trained on synthetic speech. CC0." in "".join(texts)


def test_overwrite_replaces_only_a_checkpoint(
    speaker_directory, initial_checkpoint, tmp_path, capsys, disable_figure
):
    directory = shutil.copytree(initial_checkpoint, tmp_path / "finetuned")
    assert run_finetune(speaker_directory, initial_checkpoint, directory) == 1
    assert str(directory) in capsys.readouterr().err
    assert not artzoo.load(directory).geometry.adapted
    assert run_finetune(speaker_directory, initial_checkpoint, directory, "--overwrite") == 0
    assert artzoo.load(directory).geometry.adapted == CHANNELS
    (directory / "thesis.tex").write_text("years of work")
    assert run_finetune(speaker_directory, initial_checkpoint, directory, "--overwrite") == 1
    assert (directory / "thesis.tex").exists()


@pytest.mark.parametrize(
    "patch_target", [(ArticulatoryModule, "training_step"), (pipeline.FinetuningResult, "plot")]
)
def test_interrupt_leaves_no_output(
    speaker_directory, initial_checkpoint, tmp_path, monkeypatch, patch_target
):
    def raise_interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(*patch_target, raise_interrupt)
    handler = signal.getsignal(signal.SIGINT)
    assert (
        run_finetune(
            speaker_directory, initial_checkpoint, tmp_path / "finetuned", "--method=network", "--no-refit"
        )
        == 130
    )
    assert not list(tmp_path.iterdir())
    assert signal.getsignal(signal.SIGINT) == handler


def test_fit_preserves_global_torch_state(speaker_directory, initial_checkpoint):
    state = torch.get_rng_state()
    artzoo.finetune(speaker_directory, initial_checkpoint, method="network", refit=False)
    assert torch.equal(torch.get_rng_state(), state)
    assert torch.get_float32_matmul_precision() == "highest"


def test_single_recording_is_split_at_pauses(speaker_directory, initial_checkpoint):
    utterances = read_corpus(speaker_directory)
    recordings = [utterance.load() for utterance in utterances]
    concatenated = Recording(
        *(
            np.concatenate([getattr(recording, part) for recording in recordings])
            for part in ("audio", "track")
        )
    )
    result = artzoo.finetune(
        [replace(utterances[0], load=lambda: concatenated)], initial_checkpoint, method="head"
    )
    boundaries = np.cumsum([0, *(len(recording.track) / 100 for recording in recordings)])
    (name,) = result.held_out
    assert all(np.abs(boundaries - float(time)).min() < 0.25 for time in re.findall(r"\d+\.\d", name))
    assert result.report["after"]["cc"] > 0.4
    assert not result.report["sentences_known"]


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda utterances: utterances[:1], "at least two sentences"),
        (
            lambda utterances: [replace(utterance, text="the same") for utterance in utterances],
            "at least two sentences",
        ),
        (
            lambda utterances: [replace(utterances[0], speaker="other"), *utterances[1:]],
            "got 2: marguerite, other.*--speaker",
        ),
        (lambda utterances: [replace(utterance, labelled_by="mfcc") for utterance in utterances], "mfcc"),
        (
            lambda utterances: transform_trajectories(
                utterances, lambda utterance, trajectory: trajectory / 10
            ),
            "centimetres",
        ),
        (lambda utterances: [], "No utterance"),
    ],
)
def test_invalid_corpus_is_rejected(speaker_directory, initial_checkpoint, corrupt, message):
    with pytest.raises(InputError, match=message):
        artzoo.finetune(corrupt(read_corpus(speaker_directory)), initial_checkpoint)


def test_utterance_without_transcript_is_skipped(speaker_directory, tmp_path, caplog):
    directory = shutil.copytree(
        speaker_directory, tmp_path / "a", ignore=shutil.ignore_patterns("*3.txt", "*3.TextGrid")
    )
    result = artzoo.finetune(directory, "tphn", method="head", refit=False)
    assert result.report["fitted"]["utterances"] + len(result.held_out) == 9
    assert "Skipped sentence_003" in caplog.text
    with pytest.raises(InputError, match=".txt or .TextGrid"):
        artzoo.finetune(directory / "sentence_003.csv", "tphn")
