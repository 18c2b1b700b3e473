"""Run directories: scoring, interruption, resumption and distributed training."""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
import soundfile
import torch
import yaml
from lightning.fabric.plugins.environments.lightning import find_free_network_port
from support.fits import (
    RECIPE_DIRECTORY,
    build_argv,
    read_json,
    read_logged_metric,
    run_cli,
    run_expecting_error,
    write_small_recipe,
)

import artzoo
from artzoo.cli import lightning
from artzoo.evaluation import evaluate
from artzoo.networks import KINDS
from artzoo.training import SMAAI, ArticulatoryData, ArticulatoryModule
from artzoo.training.synthetic import write_corpus

LIGHTNING = Path(sys.executable).with_name("lightning")
TIMEOUT_SECONDS = 300
LOOPBACK_ENVIRONMENT = {
    "MASTER_ADDR": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0",
    "WANDB_MODE": "offline",
}
SAVE_EVERY_STEP_SCRIPT = (
    "from artzoo.cli import main; from artzoo.training import callbacks; "
    "callbacks.MIN_SAVE_SECONDS = callbacks.MAX_SAVE_SECONDS = 0; main()"
)


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    return write_corpus(tmp_path_factory.mktemp("corpus"), speakers=2, sentences=20)


@pytest.fixture(scope="module")
def small_recipe(tmp_path_factory, corpus):
    return write_small_recipe(tmp_path_factory.mktemp("recipe") / "small.yaml", corpus, log_every_n_steps=1)


@pytest.fixture(scope="module")
def finished_run(tmp_path_factory, small_recipe):
    directory = tmp_path_factory.mktemp("run")
    run_cli("fit", "-c", small_recipe, "-o", directory, trainer__max_steps=24)
    return directory


@pytest.fixture(autouse=True)
def isolated_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read_last_step(directory):
    return torch.load(directory / "last.ckpt", weights_only=True)["global_step"]


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def test_quickstart_runs_from_any_directory_without_overwriting(capsys):
    command = build_argv("fit", "-c", "recipes/quickstart.yaml", trainer__max_steps=2, wandb=False)
    assert lightning.main(command) == 0
    first = read_files(Path("runs/quickstart/1"))
    assert lightning.main(command) == 0
    assert read_files(Path("runs/quickstart/1")) == first
    assert Path("runs/quickstart/2/logs/version_0/metrics.csv").is_file()
    trajectory = artzoo.load("runs/quickstart/2/model").predict(np.zeros(16_000), sample_rate=16_000)
    assert trajectory.values.shape == (100, 12)
    assert lightning.main(["test", "-c", "recipes/quickstart.yaml"]) == 0
    stdout = capsys.readouterr().out
    assert "weights of runs/quickstart/2/model" in stdout
    assert stdout.endswith("imitation, not accuracy.\n")


def test_other_commands_are_forwarded_to_lightning_sdk(tmp_path, monkeypatch):
    (info := tmp_path / "lightning_sdk-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Name: lightning-sdk\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[console_scripts]\nlightning = fake_sdk:main\n")
    (tmp_path / "fake_sdk.py").write_text("import sys\ndef main():\n    return sys.argv[1:]\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "argv", ["lightning"])
    assert lightning.main(["studio", "list"]) == ["studio", "list"]


def test_other_commands_print_usage_without_lightning_sdk(capsys):
    assert (lightning.main(["studio"]), lightning.main(["--help"])) == (2, 0)
    assert "lightning-sdk, which is not installed" in capsys.readouterr().err


def test_exported_model_has_lowest_validation_loss(finished_run):
    losses, best = read_logged_metric(finished_run, "val/loss"), read_json(finished_run / "model/scores.json")
    assert len(losses) == 3
    assert best["val/loss"] == pytest.approx(min(losses.values()))
    run_cli("validate", "--run", finished_run, "-o", "scores.json")
    assert read_json("scores.json")["val/cc"] == pytest.approx(best["val/cc"], abs=1e-5)


def test_model_card_names_no_path_or_speaker(finished_run, corpus):
    card = (finished_run / "model/README.md").read_text()
    assert "2 speakers" in card
    assert corpus.name not in card
    assert "speaker1" not in card


def test_test_scores_match_evaluate(finished_run, corpus):
    run_cli("test", "-c", finished_run / "config.yaml", "-o", "scores.json")
    actual = read_json("scores.json")
    expected = evaluate(finished_run / "model", ArticulatoryData(str(corpus)).split_utterances()["test"])
    assert actual["utterances"] == expected["utterances"] == 4
    assert actual["test/cc"] == pytest.approx(expected["cc"], abs=0.002)
    assert actual["test/cc/speaker/speaker2"] == pytest.approx(
        expected["speakers"]["speaker2"]["cc"], abs=0.002
    )


def test_predict_writes_test_split(finished_run):
    assert lightning.main(build_argv("predict", "--ckpt_path", finished_run / "last.ckpt", "-o", "out")) == 0
    written = {path.relative_to("out").with_suffix("").as_posix() for path in Path("out").rglob("*.csv")}
    assert written == set(read_json(finished_run / "data.json")["test"])


def test_audio_channel_selects_the_speech(finished_run, corpus, tmp_path):
    copy = shutil.copytree(corpus, tmp_path / "corpus")
    for path in copy.rglob("*.wav"):
        samples, sample_rate = soundfile.read(path)
        soundfile.write(path, np.column_stack([samples[::-1], samples]), sample_rate, "FLOAT")
    assert lightning.main(build_argv("predict", "--run", finished_run, "-o", "mono")) == 0
    flags = ["--run", finished_run, "-o", "stereo", "--audio-channel", "2"]
    assert lightning.main(build_argv("predict", *flags, data__corpus=copy)) == 0
    for key in read_json(finished_run / "data.json")["test"]:
        assert Path(f"stereo/{key}.csv").read_text() == Path(f"mono/{key}.csv").read_text()


def test_predict_lists_unreadable_file_and_writes_the_rest(finished_run, corpus, tmp_path, caplog):
    copy = shutil.copytree(corpus, tmp_path / "corpus")
    unreadable, *expected = read_json(finished_run / "data.json")["test"]
    (copy / f"{unreadable}.wav").write_bytes(b"not audio")
    assert lightning.main(build_argv("predict", "--run", finished_run, "-o", "out", data__corpus=copy)) == 1
    assert expected
    assert {f"{path.parent.name}/{path.stem}" for path in Path("out").rglob("*.csv")} == set(expected)
    assert f"{unreadable}.wav" in caplog.text


@pytest.mark.parametrize(
    "source", ["--run {}", "--ckpt_path {}/last.ckpt", "-c {recipe} --model.init_from {}/model"]
)
def test_stored_split_overrides_data_seed(source, finished_run, small_recipe, corpus):
    expected = set(read_json(finished_run / "data.json")["test"])
    reseeded = {f"{u.speaker}/{u.name}" for u in ArticulatoryData(corpus, seed=5).split_utterances()["test"]}
    assert reseeded != expected
    flags = source.format(finished_run, recipe=small_recipe).split()
    assert lightning.main(build_argv("predict", *flags, "-o", "out", data__seed=5)) == 0
    assert {f"{path.parent.name}/{path.stem}" for path in Path("out").rglob("*.csv")} == expected


def test_stored_split_is_unchanged_by_added_utterances(corpus, tmp_path):
    copy = shutil.copytree(corpus, tmp_path / "corpus")
    run_cli("fit", "-c", write_small_recipe(tmp_path / "small.yaml", copy), "-o", "run")
    manifest = read_json("run/data.json")
    run_cli("test", "--run", "run", "-o", "before.json")
    for path in list(copy.glob("*/sentence_00[1-7].*")):
        if path.suffix != ".txt":  # without text, each copy is a new sentence
            shutil.copy(path, path.with_stem(f"extra_{path.stem}"))
    run_cli("test", "--run", "run", "-o", "after.json", data__fractions=[0.1, 0.1, 0.8])
    assert read_json("after.json") == read_json("before.json")
    run_cli("fit", "--resume", "run", trainer__max_steps=4)
    assert read_json("run/data.json") == manifest


def test_run_scores_speakers_outside_its_stored_split(small_recipe):
    run_cli("fit", "-c", small_recipe, "-o", "run", data__speakers=["speaker1"])
    run_cli("test", "--run", "run", "-o", "scores.json", data__speakers=["speaker2"])
    assert [key for key in read_json("scores.json") if "cc/speaker" in key] == ["test/cc/speaker/speaker2"]


@pytest.mark.parametrize(("alias", "expected_source"), [("best", "model"), ("last", "last.ckpt")])
def test_checkpoint_alias_resolves_within_run(alias, expected_source, finished_run):
    run_cli("test", "--run", finished_run, "--ckpt_path", alias, "-o", "scores.json")
    assert read_json("scores.json")["weights"] == str(finished_run / expected_source)


@pytest.mark.filterwarnings("ignore:.*(dirpath|monitored key)")
def test_aliases_find_newest_run_and_its_model_checkpoint(small_recipe):
    callback = {"class_path": "ModelCheckpoint", "init_args": {"monitor": "val/cc", "mode": "max"}}
    for steps in (8, 9):
        run_cli(
            "fit",
            "-c",
            small_recipe,
            ckpt_path="last",
            trainer__max_steps=steps,
            trainer__callbacks=[callback],
        )
    assert [path.name for path in Path("runs/small").iterdir()] == ["1"]
    assert len(read_logged_metric(Path("runs/small/1"), "train/loss", version=1)) == 1
    run_cli("test", "-c", small_recipe, "--ckpt_path", "best", "-o", "scores.json")
    assert Path(read_json("scores.json")["weights"]).match("runs/small/1/logs/*/checkpoints/*.ckpt")


def test_optimizer_and_scheduler_flags_replace_defaults(small_recipe):
    flags = "--optimizer SGD --optimizer.lr 0.04 --optimizer.momentum 0.5"
    flags += " --lr_scheduler ExponentialLR --lr_scheduler.gamma 0.5"
    run_cli("fit", "-c", small_recipe, "-o", "run", *flags.split(), trainer__max_steps=9)
    rates = read_logged_metric(Path("run"), "train/lr")
    assert [rates[7], rates[8]] == pytest.approx([0.04, 0.02])  # an epoch has 8 steps
    run_cli("fit", "--resume", "run", trainer__max_steps=10)
    (group,) = torch.load("run/last.ckpt", weights_only=True)["optimizer_states"][0]["param_groups"]
    assert group["momentum"] == 0.5


def test_saved_and_printed_configs_resolve_architecture(finished_run, small_recipe, capsys):
    with pytest.raises(SystemExit):
        run_cli("fit", "-c", small_recipe, "--print_config")
    printed = yaml.safe_load(capsys.readouterr().out)["model"]
    assert printed == yaml.safe_load((finished_run / "config.yaml").read_text())["model"]
    network, features = printed["init_args"]["network"], printed["init_args"]["features"]
    assert (network["width"], network["kernel"], features["coefficients"], features["bands"]) == (
        32,
        7,
        13,
        40,
    )


def test_help_lists_settings_of_each_network(capsys):
    with pytest.raises(SystemExit):
        run_cli("fit", "--help")
    text = capsys.readouterr().out
    assert [kind for kind in KINDS if f"  {kind}: " not in text] == []
    assert "blstm: width=256, layers=3" in text


def test_run_does_not_require_its_initial_checkpoint(finished_run, small_recipe):
    shutil.copytree(finished_run / "model", "initial")
    run_cli("fit", "-c", small_recipe, "-o", "run", model__init_from="initial")
    shutil.rmtree("initial")
    run_cli("fit", "--resume", "run", trainer__max_steps=4)
    run_cli("test", "--ckpt_path", "run/last.ckpt")
    module = SMAAI.load_from_checkpoint("run/last.ckpt")
    assert module.hparams.init_from == str(Path("initial").absolute())
    assert read_last_step(Path("run")) == 4


def test_interrupted_predict_exits_with_130(monkeypatch):
    monkeypatch.setattr("artzoo.training.runner.run_command", Mock(side_effect=KeyboardInterrupt))
    assert lightning.main(["predict"]) == 130


@pytest.mark.slow
def test_killed_fit_resumes_from_last_checkpoint(small_recipe, tmp_path):
    directory = tmp_path / "run"
    command = build_argv(
        sys.executable,
        "-c",
        SAVE_EVERY_STEP_SCRIPT,
        "fit",
        "-c",
        small_recipe,
        "-o",
        directory,
        trainer__max_steps=9999,
    )
    with subprocess.Popen(command) as process:
        try:
            deadline = time.monotonic() + TIMEOUT_SECONDS
            while not (directory / "last.ckpt").exists() or read_last_step(directory) < 10:
                assert process.poll() is None
                assert time.monotonic() < deadline
                time.sleep(0.05)
        finally:
            process.kill()
    step = read_last_step(directory)
    run_cli("fit", "--resume", directory, trainer__max_steps=step + 10)
    resumed = read_logged_metric(directory, "train/loss", version=1)
    assert list(resumed) == list(range(step, step + 10))
    assert resumed[step] < read_logged_metric(directory, "train/loss")[0]
    state = torch.load(directory / "last.ckpt", weights_only=True)["optimizer_states"][0]["state"]
    assert state[0]["step"] == step + 10
    artzoo.load(directory / "model")


def test_sigterm_saves_checkpoint_before_exit_143(small_recipe, tmp_path, monkeypatch):
    def send_sigterm(module, *_):
        if module.global_step == 4:
            signal.raise_signal(signal.SIGTERM)

    monkeypatch.setattr(ArticulatoryModule, "on_train_batch_start", send_sigterm)
    with pytest.raises(SystemExit) as exit_info:
        run_cli("fit", "-c", small_recipe, "-o", "run", trainer__max_steps=50)
    assert (exit_info.value.code, read_last_step(tmp_path / "run")) == (143, 5)


@pytest.mark.slow
@pytest.mark.parametrize("rank_order", [(0, 1), (1, 0)])
def test_staggered_sigterm_saves_and_stops_both_ddp_processes(rank_order, small_recipe, tmp_path):
    """As under SLURM, the ranks are launched externally, and their DataLoader workers are signalled too."""
    settings = {"trainer__devices": 2, "trainer__strategy": "ddp", "trainer__max_steps": 9999}
    arguments = build_argv("fit", "-c", small_recipe, "-o", "run", data__workers=1, **settings)
    environment = os.environ | LOOPBACK_ENVIRONMENT | {"MASTER_PORT": str(find_free_network_port())}
    processes = [
        subprocess.Popen(
            [sys.executable, "-m", "artzoo", *arguments],
            env=environment | {"LOCAL_RANK": str(rank), "NODE_RANK": "0", "WORLD_SIZE": "2"},
            start_new_session=True,
        )
        for rank in range(2)
    ]
    try:
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while not (tmp_path / "run/model").exists():
            assert time.monotonic() < deadline
            assert [process.poll() for process in processes] == [None, None]
            time.sleep(0.05)
        (tmp_path / "run/last.ckpt").unlink(missing_ok=True)
        for rank in rank_order:
            os.killpg(processes[rank].pid, signal.SIGTERM)
            time.sleep(0.1)
        assert [process.wait(TIMEOUT_SECONDS) for process in processes] == [143, 0]
    finally:
        for process in processes:
            process.kill()
    assert 0 < read_last_step(tmp_path / "run") < 9999


@pytest.mark.slow
def test_ddp_scores_match_single_process(small_recipe):
    def run_with_two_processes(*arguments):
        command = build_argv(LIGHTNING, *arguments, trainer__devices=2, trainer__strategy="ddp")
        subprocess.run(command, check=True, timeout=TIMEOUT_SECONDS, env=os.environ | LOOPBACK_ENVIRONMENT)

    settings = {"model__optimiser": "muon", "data__crop_seconds": 1, "data__augment": True, "wandb": True}
    # 20 test utterances make three batches, so one process repeats a batch.
    run_with_two_processes(
        *build_argv(
            "fit", "-c", small_recipe, data__fractions=[0.4, 0.1, 0.5], trainer__max_steps=6, **settings
        )
    )
    assert len(list(Path("runs").rglob("offline-run-*"))) == 1
    assert [path.name for path in Path("runs/small").iterdir()] == ["1"]
    run_with_two_processes("test", "--run", "runs/small/1", "-o", "two.json")
    run_cli("test", "--run", "runs/small/1", "-o", "one.json", trainer__devices=1, trainer__strategy="auto")
    assert read_json("one.json")["utterances"] == 20
    assert read_json("two.json") == pytest.approx(read_json("one.json"), abs=1e-6)


def test_slurm_script_starts_or_resumes_run(finished_run, tmp_path):
    (tmp_path / "srun").write_text('#!/bin/sh\necho "$@"\n')
    (tmp_path / "srun").chmod(0o755)

    def run_script(directory):
        command = ["bash", RECIPE_DIRECTORY / "scale/slurm.sbatch", directory, "-c", "my.yaml"]
        return subprocess.check_output(command, text=True, env={"PATH": f"{tmp_path}:{os.environ['PATH']}"})

    assert run_script("new") == "artzoo fit -c recipes/scale/slurm.yaml -c my.yaml -o new\n"
    assert run_script(finished_run) == f"artzoo fit --resume {finished_run}\n"


@pytest.mark.parametrize(
    ("flags", "expected_text"),
    [
        ("-c recipes/quikstart.yaml", "Did you mean 'recipes/quickstart.yaml'"),
        ("--data.bach_size=3", "Did you mean 'data.batch_size'"),
        ("--max_steps=3", "Did you mean 'trainer.max_steps'"),
        ("--model.weight_dcay=0", "Did you mean 'model.weight_decay'"),
        ("--lr_scheduler=ConstantLR", "requires --optimizer"),
        ("--ckpt_path=best", "--ckpt_path last"),
        ("--data.speaker_balance=2", "speaker_balance"),
        ("--data.batch_size=many", "batch_size"),
        ("--data.speakers=[speakr1]", "Did you mean 'speaker1'"),
        ("--data.speakers=[1088]", "in quotes"),
        ("--data.crop_seconds=-1", "crop_seconds"),
        ("--data.margin_seconds=-1", "margin_seconds"),
        ("--data.corpus=[]", "data.corpus"),
        ("--data.corpus=nowhere", "nowhere"),
        ("--data.low_pass_hz=50", "low_pass_hz"),
        ("--model.network.widht=8", "Did you mean 'width'"),
        ("--model.init_from=sm-aai-60ms", "Did you mean 'sm-aai-600ms'"),
        ("--model.lr=1e30", "diverged"),
        ("--trainer.strategy=ddp_spawn", "--trainer.strategy ddp"),
        ("--resume=.", "config.yaml"),
    ],
)
def test_invalid_setting_leaves_no_run_directory(flags, expected_text, small_recipe, capsys):
    line = run_expecting_error(capsys, "fit", "-c", small_recipe, *flags.split())
    assert expected_text in line
    assert "NoneType" not in line
    assert not list(Path().glob("runs/*/*"))


@pytest.mark.parametrize(
    ("text", "expected_text"),
    [("model: [", "not valid YAML"), ("- model", "mapping"), ("data: {seed: 1}", "model")],
)
def test_invalid_recipe_raises_one_line_error(text, expected_text, capsys):
    Path("wrong.yaml").write_text(text)
    assert expected_text in run_expecting_error(capsys, "fit", "-c", "wrong.yaml")


def test_empty_section_is_ignored(small_recipe):
    Path("empty.yaml").write_text("data:\n  # seed: 1\n")
    run_cli("fit", "-c", small_recipe, "-c", "empty.yaml")
    assert read_last_step(Path("runs/small-empty/1")) == 3


def test_empty_choice_is_rejected(small_recipe, capsys):
    Path("empty.yaml").write_text("data:\n  standardise:\n")
    assert "data.standardise" in run_expecting_error(capsys, "fit", "-c", small_recipe, "-c", "empty.yaml")


def test_existing_run_rejects_overwrite_or_model_change(finished_run, small_recipe, capsys):
    before = read_files(finished_run)
    assert str(finished_run) in run_expecting_error(capsys, "fit", "-c", small_recipe, "-o", finished_run)
    assert "--model.init_from" in run_expecting_error(capsys, "fit", "--resume", finished_run, model__lr=0.1)
    assert read_files(finished_run) == before


def test_missing_or_truncated_weights_are_rejected(finished_run, small_recipe, capsys):
    assert "--ckpt_path" in run_expecting_error(capsys, "test", "-c", small_recipe)
    Path("truncated.ckpt").write_bytes((finished_run / "last.ckpt").read_bytes()[:5000])
    assert "truncated.ckpt" in run_expecting_error(
        capsys, "test", "-c", small_recipe, "--ckpt_path", "truncated.ckpt"
    )
