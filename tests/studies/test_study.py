"""`artzoo study` on small synthetic corpora."""

import csv
import json
import re
import shutil
import signal
import time
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest
import torch
import yaml
from PIL import Image
from support.tiny_models import build_tiny_model

import artzoo
from artzoo.cli import main
from artzoo.core.errors import InputError
from artzoo.corpora import read_corpus
from artzoo.metrics.scores import find_speech_span
from artzoo.studies import dataset, runner, streaming, time_budget
from artzoo.studies.grid import NO_MEMORY, Condition
from artzoo.studies.model_configs import build_recipe, load_paper_config
from artzoo.studies.study import Study, StudyOptions
from artzoo.training.callbacks import SaveLastCheckpoint
from artzoo.training.cli import RecipeCLI, parse_run_config
from artzoo.training.synthetic import write_corpus
from artzoo.zoo.checkpoint import save_checkpoint

TRAINING_FLAGS = ["--sentence-pattern", r"_(\d+)$", "--width", "32", "--steps", "24", "--folds", "2"]
MINIMAL_FLAGS = ["--width", "8", "--steps", "1", "--folds", "1"]
MARKUP_SPEAKER = "=a|b $x^$"
MIN_TRAINED_CC = 0.4  # regression baseline for the lower confidence bound with TRAINING_FLAGS


def run_study(name, corpus, directory, *flags):
    return main(["study", name, str(corpus), "-o", str(directory), "--wandb", "false", *flags])


def read_table(directory, name="results.csv"):
    return list(csv.DictReader((directory / name).read_text(encoding="utf-8").splitlines()))


def read_report(directory):
    return re.sub(" +", " ", (directory / "report.md").read_text(encoding="utf-8"))


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    return write_corpus(tmp_path_factory.mktemp("corpus"), speakers=2, sentences=12)


@pytest.fixture(scope="module")
def audio_corpus(corpus, tmp_path_factory):
    """A corpus without transcripts, phones or jaw channels."""
    directory = tmp_path_factory.mktemp("audio") / "corpus"
    shutil.copytree(corpus, directory, ignore=shutil.ignore_patterns("*.txt", "*.TextGrid"))
    for path in directory.glob("*/*.csv"):
        rows = [line.split(",") for line in path.read_text().splitlines()]
        indices = [index for index, name in enumerate(rows[0]) if not name.startswith("Jaw")]
        path.write_text("".join(",".join(row[index] for index in indices) + "\n" for row in rows))
    (directory / "speaker2").rename(directory / MARKUP_SPEAKER)
    return directory


@pytest.fixture(scope="module")
def trained_study(audio_corpus, tmp_path_factory):
    assert (
        run_study("regimes", audio_corpus, directory := tmp_path_factory.mktemp("study"), *TRAINING_FLAGS)
        == 0
    )
    return directory


@pytest.mark.slow
class TestTrainedStudy:
    def test_scores_are_listed_with_published_values(self, trained_study):
        rows = read_table(trained_study)
        expected = {"subject-dependent": "0.844", "generic": "0.849", "fine-tuned": "0.854"}
        assert {row["regime"]: row["published_cc"] for row in rows} == expected
        for row in rows:
            assert {
                "model": "mfcc",
                "measures": "accuracy",
                "utterances": "24",
                "sentences": "12",
            }.items() < row.items()
            assert MIN_TRAINED_CC < float(row["cc_low"]) < float(row["cc"]) < float(row["cc_high"])
            assert float(row["rmse"]) < 1
        assert re.search(r"\| 0\.844 \|.*\| 0\.558 \|", read_report(trained_study))  # RMSE 1.116, halved
        assert len(read_table(trained_study, "comparisons.csv")) == 3 + 2
        with Image.open(trained_study / "speakers.png") as image:
            colours = {colour for _, colour in image.convert("RGB").getcolors(2**24)}
        assert {(31, 119, 180), (255, 127, 14), (44, 160, 44)} < colours  # C0 to C2, one per regime

    def test_report_lists_omissions(self, trained_study):
        expected = [
            "Jawx, Jawy: not measured",
            "width 32",
            "24 for each run, and 8 to",
            "2 folds instead of 5",
        ]
        for text in (*expected, *(f"- {model}: it needs phones" for model in ("phn", "tphn", "mfcc-tphn"))):
            assert text in read_report(trained_study)
        assert {(row["cc_Jawx"], bool(row["cc_TTy"])) for row in read_table(trained_study)} == {("", True)}

    def test_speaker_names_are_escaped(self, trained_study):
        assert {row["speaker"] for row in read_table(trained_study, "speakers.csv")} == {
            "speaker1",
            f"'{MARKUP_SPEAKER}",
        }
        assert r"=a\|b \$x^\$: fine-tuned" in read_report(trained_study)

    @pytest.mark.parametrize("fold", ["fold1", "fold2"])
    def test_splits_are_disjoint_across_the_runs_of_a_fold(self, trained_study, fold):
        manifests = [json.loads(path.read_text()) for path in trained_study.glob(f"runs/*{fold}/data.json")]
        splits = [{name[-3:] for m in manifests for name in m[split]} for split in ("train", "val", "test")]
        assert all(splits)
        assert sum(map(len, splits)) == len(set().union(*splits)) == 12
        recipe = yaml.safe_load(
            (trained_study / f"runs/mfcc_fine-tuned_speaker1_{fold}/recipe.yaml").read_text()
        )
        assert recipe["model"]["init_args"]["init_from"] == str(
            trained_study / f"runs/mfcc_generic_{fold}/model"
        )

    def test_cc_matches_the_saved_model_on_audio(self, trained_study, audio_corpus):
        utterances, scores = {f"{u.speaker}/{u.name}": u for u in read_corpus(audio_corpus)}, []
        for directory in trained_study.glob("runs/mfcc_generic_fold?"):
            model = artzoo.load(directory / "model")
            for name in json.loads((directory / "data.json").read_text())["test"]:
                recording = utterances[name].load()
                span = find_speech_span(recording.audio)
                predicted = model.predict(recording.audio[span.start * 160 : span.stop * 160], 16_000).values
                for channel in (*range(4), *range(6, 12)):
                    scores.append(np.corrcoef(predicted[:, channel], recording.track[span, channel])[0, 1])
        generic = next(row for row in read_table(trained_study) if row["regime"] == "generic")
        assert float(generic["cc"]) == pytest.approx(np.mean(scores), abs=0.01)

    def test_resume_continues_only_the_interrupted_run(
        self, trained_study, audio_corpus, tmp_path, monkeypatch
    ):
        directory, steps = shutil.copytree(trained_study, tmp_path / "moved"), []
        shutil.rmtree(run_directory := directory / "runs/mfcc_subject-dependent_speaker1_fold2")
        (directory / "results.csv").unlink()
        mtimes = {path: path.stat().st_mtime_ns for path in directory.glob("runs/**/*") if path.is_file()}

        def exit_at_step_10(callback, trainer, *_, **__):
            steps.append(trainer.global_step)
            if len(steps) == 10:
                callback.save_checkpoint(trainer)
                raise SystemExit

        monkeypatch.setattr(SaveLastCheckpoint, "on_train_batch_end", exit_at_step_10)
        with pytest.raises(SystemExit):
            run_study("regimes", audio_corpus, directory, *TRAINING_FLAGS)
        assert run_study("regimes", audio_corpus, directory, *TRAINING_FLAGS) == 0
        assert steps == list(range(1, 25))
        assert not (run_directory / "last.ckpt").exists()
        assert {path: path.stat().st_mtime_ns for path in mtimes} == mtimes
        assert read_table(directory)[::2] == read_table(trained_study)[::2]
        assert len(read_table(directory)) == 3

    def test_failed_run_drops_only_its_rows(self, trained_study, audio_corpus, tmp_path, monkeypatch, capsys):
        directory = shutil.copytree(trained_study, tmp_path / "copy")
        shutil.rmtree(directory / "runs/mfcc_subject-dependent_speaker1_fold1")
        monkeypatch.setattr(runner, "run_training", Mock(side_effect=InputError("Training diverged.")))
        assert run_study("regimes", audio_corpus, directory, *TRAINING_FLAGS) == 1
        assert "Training diverged" in capsys.readouterr().out
        assert [row["regime"] for row in read_table(directory)] == ["generic", "fine-tuned"]
        assert "did not finish: mfcc_subject-dependent_speaker1_fold1" in read_report(directory)

    def test_output_directory_rejects_other_settings(self, trained_study, audio_corpus, corpus, capsys):
        assert run_study("regimes", audio_corpus, trained_study, *TRAINING_FLAGS, "--steps", "25") == 1
        assert "(steps)" in capsys.readouterr().err
        assert run_study("regimes", corpus, trained_study, *TRAINING_FLAGS) == 1
        assert "(corpus)" in capsys.readouterr().err
        with pytest.raises(FileExistsError):
            Study(StudyOptions("regimes", str(audio_corpus)), corpus)

    def test_transfer_starts_from_the_given_model(self, trained_study, corpus, tmp_path):
        source = trained_study / "runs/mfcc_generic_fold1/model"
        flags = ["-m", str(source), "--speaker", "speaker1", "--steps", "1", "--folds", "1"]
        assert run_study("transfer", corpus, tmp_path, *flags) == 0
        cc = {row["regime"]: float(row["cc"]) for row in read_table(tmp_path)}
        assert min(cc["zero-shot"], cc["fine-tuned"]) > cc["subject-dependent"] + 0.1
        (from_scratch,) = tmp_path.glob("runs/*subject-dependent*/model")
        assert artzoo.load(from_scratch).architecture == artzoo.load(source).architecture


@pytest.mark.filterwarnings("ignore:.*args parameter")
def test_examples_match_those_of_the_recipe(corpus, tmp_path):
    study = Study(StudyOptions("regimes", str(corpus), models=("mfcc-tphn",), folds=1), tmp_path)
    cli = RecipeCLI(
        parse_run_config("fit", ["-c", "recipes/paper/mfcc-tphn.yaml", "--data.corpus", str(corpus)])
    )
    cli.datamodule.trainer = SimpleNamespace(lightning_module=cli.model, global_rank=0, world_size=1)
    cli.datamodule.setup("test")
    for split, examples in study.runner.get_examples(study.runs[0]).items():
        for actual, expected in zip(
            examples, [e.slice_frames(0, len(e)) for e in cli.datamodule.examples[split]], strict=True
        ):
            for field in ("target", "raw_features", "phones"):
                np.testing.assert_array_equal(getattr(actual, field), getattr(expected, field))
    recipe = study.runner.build_recipe(study.runs[0])
    assert recipe["model"]["init_args"] == {"lr": 1e-3, "network": {}, "features": None}
    assert recipe["trainer"]["max_epochs"] == 200
    assert recipe["trainer"]["callbacks"]


def test_sigterm_sets_the_exit_status(corpus, tmp_path, monkeypatch):
    monkeypatch.setattr(SaveLastCheckpoint, "on_train_start", lambda *_: signal.raise_signal(signal.SIGTERM))
    with pytest.raises(SystemExit) as error:
        run_study("masks", corpus, tmp_path, *MINIMAL_FLAGS, "-m", "ul-aai")
    assert error.value.code == 128 + signal.SIGTERM


@pytest.mark.parametrize(("key", "value"), [("limit_val_batches", -2), ("max_steps", 2)])
def test_invalid_override_prints_one_error_line(corpus, tmp_path, capsys, key, value):
    (path := tmp_path / "overrides.yaml").write_text(f"trainer: {{{key}: {value}}}")
    assert (
        run_study("masks", corpus, tmp_path / "study", "-m", "ul-aai", "--minutes", "1", "-c", str(path)) == 1
    )
    (line,) = capsys.readouterr().err.splitlines()
    assert key in line
    assert not (tmp_path / "study").exists()


@pytest.mark.slow
def test_model_labels_are_reported_as_imitation(corpus, tmp_path):
    labelled = shutil.copytree(corpus / "speaker1", tmp_path / "labelled")
    for path in labelled.glob("*.csv"):
        values = np.loadtxt(path, delimiter=",", skiprows=1, dtype=np.float32)[:, 1:]
        path.unlink()
        artzoo.Trajectory(values, model="teacher").save(path)
    assert run_study("regimes", labelled, directory := tmp_path / "study", *MINIMAL_FLAGS) == 0
    rows = {row["model"]: row for row in read_table(directory)}
    assert rows.keys() == {"phn", "tphn", "mfcc", "mfcc-tphn"}
    assert {(row["regime"], row["measures"]) for row in rows.values()} == {("subject-dependent", "imitation")}
    assert float(rows["phn"]["length_ratio"]) != 1 == float(rows["tphn"]["length_ratio"])
    for text in ("imitation of that model, not accuracy", "need several speakers", "after DTW", "figure 5"):
        assert text in read_report(directory)
    assert {row["verdict"] for row in read_table(directory, "comparisons.csv")} == {
        "no finding"
    }  # one sentence


def test_fixed_step_runs_crop_long_utterances_for_training_only(corpus, tmp_path, monkeypatch):
    monkeypatch.setattr(dataset, "LONG_UTTERANCE_SECONDS", 1)
    monkeypatch.setattr(runner, "CROP_SECONDS", 1)
    assert run_study("masks", corpus, tmp_path, *MINIMAL_FLAGS, "-m", "t-aai") == 0
    assert (
        yaml.safe_load((tmp_path / "runs/t-aai_generic_fold1/recipe.yaml").read_text())["data"][
            "crop_seconds"
        ]
        == 1
    )
    for text in ("s crops", "Sentences tested: 1.", "`--folds 2`"):
        assert text in read_report(tmp_path)
    assert [(row["model"], row["utterances"]) for row in read_table(tmp_path)] == [("t-aai", "2")]


def test_transfer_baseline_keeps_the_streaming_architecture(corpus, tmp_path):
    save_checkpoint(build_tiny_model("compact-sm"), source := tmp_path / "source")
    study = Study(StudyOptions("transfer", str(corpus), models=(str(source),)), tmp_path / "study")
    run = next(run for run in study.runs if run.condition.regime == "subject-dependent")
    model = artzoo.training.MFCC(**study.runner.build_recipe(run)["model"]["init_args"]).model
    assert (model.latency, model.features.size) == (artzoo.load(source).latency, 80)


@pytest.mark.slow
def test_last_shard_writes_the_report(corpus, tmp_path):
    flags = [*MINIMAL_FLAGS, "-m", "sic-aai", "-m", "ul-aai", "--chunks", "300", "600"]
    assert run_study("masks", corpus, tmp_path, *flags, "--shard", "1/2") == 0
    assert len(list(tmp_path.glob("runs/*"))) == 6
    assert not (tmp_path / "report.md").exists()
    assert run_study("masks", corpus, tmp_path, *flags, "--shard", "0/2") == 0
    cc = {(row["mask"], row["chunk_ms"]): row["cc"] for row in read_table(tmp_path)}
    assert len(cc) == 6 * 2 + 1
    assert cc["none", "300"] != cc["none", "600"]
    network = artzoo.load(tmp_path / "runs/sic-aai_generic_window_300ms_fold1/model").network
    assert (network.mask, network.chunk) == ("window", 30)
    assert (tmp_path / "sic-aai.png").is_file()
    assert "rs-chunk outperforms causal" in read_report(tmp_path)


def test_jobs_are_assigned_to_gpus_round_robin(corpus, tmp_path, monkeypatch):
    def create_inline_process(target, args):
        return Mock(start=lambda: target(*args), is_alive=lambda: False)

    def record_devices(study, runs, log, claimed_runs):
        devices.append(study.runner.build_recipe(next(claimed_runs))["trainer"]["devices"])

    devices = []
    monkeypatch.setattr("multiprocessing.context.SpawnContext.Process", staticmethod(create_inline_process))
    monkeypatch.setattr("torch.cuda.device_count", lambda: 2)
    monkeypatch.setattr("torch.set_num_threads", lambda _: None)
    monkeypatch.setattr(Study, "execute_runs", record_devices)
    assert run_study("streaming", corpus, tmp_path, "--folds", "2", "--jobs", "4") == 1  # no run was trained
    assert devices == [1, [1], 1, [1]]


@pytest.mark.slow
def test_jobs_finish_all_runs_and_the_report_needs_only_scores(corpus, tmp_path):
    flags = [*MINIMAL_FLAGS, "-m", "phn", "--split-by", "number"]
    flags += ["--regime", "generic", "--regime", "fine-tuned", "--regime", "leave-one-speaker-out"]
    assert run_study("regimes", corpus, tmp_path, *flags, "--jobs", "2") == 0
    rows = read_table(tmp_path)
    assert sorted(row["regime"] for row in rows) == ["fine-tuned", "generic", "leave-one-speaker-out"]
    assert "phn: leave-one-speaker-out less generic" in read_report(tmp_path)
    for directory in tmp_path.glob("runs/*/model"):
        shutil.rmtree(directory)
    assert run_study("regimes", corpus, tmp_path, *flags, "--report-only") == 0
    assert read_table(tmp_path) == rows
    assert "Omitted: this needs `model/` of phn_fine-tuned_speaker1_fold1" in read_report(tmp_path)


def test_held_out_speaker_is_only_in_the_test_split_by_number(corpus, tmp_path):
    options = StudyOptions(
        "regimes", str(corpus), models=("mfcc",), split_by="number", regimes=("leave-one-speaker-out",)
    )
    study = Study(options, tmp_path)
    assert [(run.speaker, run.fold) for run in study.runs] == [("speaker1", 0), ("speaker2", 0)] * 2
    splits = study.runner.get_examples(study.runs[0])
    assert {name: [(e.speaker, int(e.name[-3:])) for e in split] for name, split in splits.items()} == {
        "train": [("speaker2", number) for number in (1, 2, 3, 4, 6, 7, 8, 9, 11, 12)],
        "val": [("speaker2", 5)],
        "test": [("speaker1", 10)],
    }


def test_plan_without_split_and_regime_settings_resumes(corpus, tmp_path):
    assert run_study("masks", corpus, tmp_path, *MINIMAL_FLAGS, "-m", "ul-aai") == 0
    plan = json.loads((path := tmp_path / "study.json").read_text())
    del plan["asked"]["split_by"], plan["asked"]["regimes"]
    path.write_text(json.dumps(plan))
    assert run_study("masks", corpus, tmp_path, *MINIMAL_FLAGS, "-m", "ul-aai") == 0
    assert run_study("masks", corpus, tmp_path, *MINIMAL_FLAGS, "-m", "ul-aai", "--split-by", "number") == 1


@pytest.mark.parametrize("width", [32, 64, 96, None])
def test_no_memory_variant_has_the_parameter_count_of_sm_aai(width):
    networks = []
    for variant in (None, NO_MEMORY):
        condition = Condition("sm-aai", "generic", "rs-chunk", 300, variant=variant)
        recipe = build_recipe(load_paper_config("sm-aai"), condition, width, None)
        with torch.device("meta"):
            networks.append(artzoo.training.SMAAI(**recipe["model"]["init_args"]).model.network)
    assert [bool(network.memory) for network in networks] == [True, False]
    expected, actual = (sum(p.numel() for p in network.parameters()) for network in networks)
    assert actual == pytest.approx(expected, rel=0.005)


@pytest.mark.parametrize(("width", "expected"), [(32, 1.5e-2), (192, 1.02e-3), (None, 7.2e-4)])
def test_fixed_step_learning_rate_falls_with_transformer_depth(width, expected):
    recipe = build_recipe(load_paper_config("t-aai"), Condition("t-aai", "generic"), width, 100)
    assert recipe["model"]["init_args"]["lr"] == pytest.approx(expected, rel=0.01)


def test_boundary_ratio_of_a_staircase():
    values = (np.arange(12) + 4 * (np.arange(12) // 3))[:, None].astype(float)
    assert streaming.compute_boundary_ratio([values], 3) == 5
    assert streaming.compute_boundary_ratio([values], 12) is None


@pytest.mark.slow
def test_streaming_study_measures_look_ahead_in_one_wandb_group(corpus, tmp_path, monkeypatch):
    from artzoo.training import wandb_logging

    monkeypatch.setenv("WANDB_MODE", "disabled")
    monkeypatch.setattr(
        wandb_logging, "open_wandb_logger", spy := Mock(wraps=wandb_logging.open_wandb_logger)
    )
    monkeypatch.setattr(streaming, "BENCHMARK_SECONDS", 0.3)
    flags = [*MINIMAL_FLAGS, "--chunks", "300", "-m", "sm-aai", "-m", "ul-aai", "--wandb", "true"]
    assert run_study("streaming", corpus, tmp_path, *flags) == 0
    group = json.loads((tmp_path / "study.json").read_text())["group"]
    assert [call.args[2] for call in spy.call_args_list] == [group] * 6
    assert "corpus" not in spy.call_args.args[4]["data"]
    rows = {row["look_ahead"]: row for row in read_table(tmp_path) if row["model"] == "sm-aai"}
    assert rows.keys() == {"", "smoothing", "normalisation", "convolutions", "all"}
    assert len({row["cc"] for row in rows.values()}) == 5
    assert float(rows[""]["rtf_at_published_size"]) > 0
    assert "*0.693*" in read_report(tmp_path)
    assert (tmp_path / "trajectories.png").is_file()
    prefix = tmp_path / "runs/sm-aai_generic_rs-chunk_300ms"
    assert artzoo.load(f"{prefix}_fold1/model").latency < 0.35
    non_causal = artzoo.load(f"{prefix}_all_fold1/model")
    assert (non_causal.latency, non_causal.network.convolve_across) == (np.inf, True)


def test_dry_run_only_lists_the_runs(corpus, tmp_path, capsys):
    assert run_study("regimes", corpus, tmp_path / "study", "--dry-run") == 0
    summary, *names = capsys.readouterr().out.splitlines()
    assert summary == "The regimes study is 105 runs."  # 5 folds of 4 x (2 + 1 + 2) and a second seed
    assert len(set(names)) == 105
    assert not (tmp_path / "study").exists()


@pytest.mark.parametrize("steps", [6, 9, 10, 11, 45])
def test_profile_excludes_overhead_from_step_time(corpus, tmp_path, monkeypatch, steps):
    def simulate_training(config):
        interval = config.settings["trainer"]["val_check_interval"]
        durations.append(7)  # construction
        for step in range(1, steps + 1):
            durations.append(3 if 1 < step <= interval else 1)  # warm-up steps are slower
            config.callbacks[0].on_train_batch_end()
            durations.append(5 if step % interval == 0 or step == steps else 0)  # validation
        return Mock(global_step=steps)

    durations = []
    study = Study(StudyOptions("masks", str(corpus), models=("ul-aai",), width=8, wandb=False), tmp_path)
    monkeypatch.setattr(runner, "run_training", simulate_training)
    monkeypatch.setattr(runner.StudyRunner, "load_model", Mock())
    monkeypatch.setattr(time_budget, "score_examples", Mock())
    monkeypatch.setattr(time, "monotonic", lambda: sum(durations))
    cost = time_budget.profile_run(study.runner, study.runs[0], steps)
    assert cost.step_seconds == 1
    assert cost.setup_seconds == pytest.approx(7 + 3 * 5, abs=1)


def test_scale_grows_with_the_time_budget(corpus, tmp_path, monkeypatch):
    monkeypatch.setattr(
        time_budget, "profile_run", lambda r, *_: time_budget.ModelCost(r.scale.width / 1000, 0.5, 0.01)
    )
    monkeypatch.setattr(time, "monotonic", lambda: 0.0)
    for minutes, expected in {2: (32, 1, 2), 10: (32, 2, 2), 100: (32, 5, 2), 100_000: (256, 5, 9)}.items():
        study = Study(StudyOptions("masks", str(corpus), minutes=minutes), tmp_path)
        study.load_or_create_plan(0.0, dry_run=True)
        assert 0.9 < study.build_scheduler(study.runs).budget_seconds / (60 * minutes) <= 1
        assert (
            study.runner.scale.width,
            study.runner.scale.folds,
            len(study.runner.scale.chunks_ms),
        ) == expected


def test_insufficient_budget_prints_an_estimate(corpus, tmp_path, capsys):
    assert run_study("regimes", corpus, tmp_path, "-m", "tphn", "--minutes", "0.001", "--dry-run") == 0
    assert re.search(r"--width 32 --steps 15 --folds 1\nEstimated duration: \d", capsys.readouterr().out)


@pytest.mark.parametrize(
    ("name", "flags", "pattern"),
    [
        ("regimes", ["--minutes", "nan"], "--minutes .* nan"),
        ("regimes", ["--folds", "13"], "13.*12|12.*13"),
        ("regimes", ["-m", "mfc"], "--model .* 'mfc'.* 'mfcc'"),
        ("regimes", ["-m", "phn"], "phn need phones"),
        ("regimes", ["--chunks", "300"], "--chunks .* regimes"),
        ("regimes", ["--sentence-pattern", "sentence"], "4 distinct sentences"),
        ("regimes", ["-c", "recipes/zoo/mfcc.yaml"], "data.acoustics"),
        ("regimes", ["--split-by", "number", "--folds", "2"], "--split-by number .* --folds 2"),
        ("regimes", ["--regime", "fine-tuned"], "requires --regime generic"),
        ("regimes", ["--regime", "generic", "--speaker", "speaker1"], "several speakers"),
        ("regimes", ["--report-only"], "requires a finished run"),
        ("masks", ["--regime", "generic"], "--regime .* masks"),
        ("masks", ["--chunks", "305"], "--chunks .* 305"),
        ("masks", ["--shard", "2/2"], "--shard .* '2/2'"),
        ("transfer", ["-m", "nonexistent"], "nonexistent"),
    ],
)
def test_invalid_options_write_nothing(audio_corpus, tmp_path, capsys, name, flags, pattern):
    assert run_study(name, audio_corpus, tmp_path / "study", *flags) == 1
    assert re.search(pattern, capsys.readouterr().err)
    assert not (tmp_path / "study").exists()
