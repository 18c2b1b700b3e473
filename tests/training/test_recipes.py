import numpy as np
import pytest
import torch
import yaml
from support.fits import (
    RECIPE_DIRECTORY,
    build_argv,
    build_small_network_flags,
    read_json,
    read_logged_metric,
    run_cli,
    run_expecting_error,
    write_small_recipe,
)

import artzoo
from artzoo import training
from artzoo.core.errors import InputError
from artzoo.models import Architecture
from artzoo.training.cli import RecipeCLI, parse_run_config
from artzoo.training.recipes import merge_recipes, read_recipe
from artzoo.training.synthetic import write_corpus
from artzoo.zoo.checkpoint import save_checkpoint

ALL_RECIPES = sorted(
    path.relative_to(RECIPE_DIRECTORY).as_posix() for path in RECIPE_DIRECTORY.rglob("*.yaml")
)
PAPER_MODELS = ["phn", "tphn", "mfcc", "mfcc-tphn", "t-aai", "sic-aai", "sm-aai", "ul-aai"]
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")
# Regression baselines: floors below the validation CC of these short fits, not accuracy targets.
BASELINE_CC, PHN_BASELINE_CC = 0.7, 0.55
SPEECH = np.random.default_rng(0).normal(0, 0.1, 8000)


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    return write_corpus(tmp_path_factory.mktemp("corpus"), speakers=2, sentences=6)


@pytest.fixture(scope="module")
def large_corpus(tmp_path_factory):
    return write_corpus(tmp_path_factory.mktemp("larger"), speakers=1, sentences=40)


@pytest.fixture(scope="module")
def small_recipe(tmp_path_factory, corpus):
    return write_small_recipe(tmp_path_factory.mktemp("recipe") / "small.yaml", corpus)


@pytest.fixture(scope="module")
def generic_model(tmp_path_factory, small_recipe):
    directory = tmp_path_factory.mktemp("generic")
    run_cli("fit", "-c", small_recipe, "-o", directory)
    return directory / "model"


def build_cli(*arguments, **settings):
    return RecipeCLI(parse_run_config("fit", build_argv(*arguments, **settings)))


def get_module_class(name):
    return getattr(
        training, read_recipe(RECIPE_DIRECTORY / f"paper/{name}.yaml")["model"]["class_path"].split(".")[-1]
    )


def build_paper_argv(name):
    """Shrink the network: one step of the largest needs gigabytes at full size."""
    kind = get_module_class(name).published.network["kind"]
    return build_argv("-c", RECIPE_DIRECTORY / f"paper/{name}.yaml", **build_small_network_flags(kind))


def test_every_model_has_paper_and_zoo_recipes():
    assert {f"{directory}/{name}.yaml" for directory in ("paper", "zoo") for name in PAPER_MODELS} <= set(
        ALL_RECIPES
    )


# Encoder recipes download a model, so test_pretrained_encoder.py runs them on a tiny one.
@pytest.mark.parametrize("recipe", [name for name in ALL_RECIPES if not name.startswith("encoders/")])
def test_every_recipe_runs_for_one_step(recipe, corpus, small_recipe, generic_model, tmp_path, monkeypatch):
    def assert_all_gradients(module):  # DDP fails on a parameter without a gradient
        assert not [name for name, weight in module.named_parameters() if weight.grad is None]

    monkeypatch.setattr(training.ArticulatoryModule, "on_after_backward", assert_all_gradients)
    directory, _, name = recipe.removesuffix(".yaml").rpartition("/")
    arguments = build_paper_argv(name) if directory == "paper" else ["-c", RECIPE_DIRECTORY / recipe]
    if directory in ("regimes", "scale"):
        arguments = ["-c", small_recipe, *arguments]
    settings = {
        "subject-dependent": {"data__speakers": ["speaker1"]},
        "fine-tuned": {"data__speakers": ["speaker1"], "model__init_from": generic_model},
        "leave-one-speaker-out": {"data__held_out": ["speaker1"]},
    }.get(name, {})
    if directory == "zoo" and "acoustics" in read_recipe(RECIPE_DIRECTORY / recipe)["data"]:
        settings = {"data__acoustics": None, "data__non_speech_clips": 2, "data__degraded_copies": 1}
    if directory == "scale":  # reduce to one CPU process
        settings = {"data__workers": 0, "trainer__num_nodes": 1, "trainer__strategy": "auto"}
        settings |= {"trainer__sync_batchnorm": False}
    settings |= {"trainer__accelerator": "cpu", "trainer__devices": 1, "trainer__max_steps": 1}
    run_cli(
        "fit", *arguments, "-o", tmp_path, data__corpus=corpus, data__batch_size=2, wandb=False, **settings
    )
    assert read_json(tmp_path / "model/scores.json")["step"] == 1
    assert np.isfinite(read_json(tmp_path / "model/scores.json")["val/loss"])
    artzoo.load(tmp_path / "model")


@pytest.mark.parametrize(
    ("name", "millions"), [("t-aai", 45), ("sic-aai", 12), ("sm-aai", 51), ("ul-aai", 1.33)]
)
def test_paper_recipes_match_published_parameter_counts(name, millions):
    with torch.device("meta"):
        module = build_cli("-c", f"recipes/paper/{name}.yaml").model
    assert sum(weight.numel() for weight in module.parameters()) / 1e6 == pytest.approx(millions, rel=0.04)
    assert (module.lr, module.weight_decay, module.model.features.size) == (1e-4, 1e-6, 13)


@pytest.mark.parametrize(("name", "inputs"), [("tphn", 40), ("mfcc", 13), ("mfcc-tphn", 53)])
def test_blstms_have_three_layers_of_256_units(name, inputs):
    with torch.device("meta"):
        actual, expected = get_module_class(name)(), torch.nn.LSTM(inputs, 256, 3, bidirectional=True)
    head = (512 + 1) * 12
    assert sum(w.numel() for w in actual.parameters()) == sum(w.numel() for w in expected.parameters()) + head


@pytest.mark.parametrize("name", [*PAPER_MODELS, "compact"])
@pytest.mark.slow
def test_network_generalises_to_validation_sentences(name, large_corpus, small_recipe, tmp_path):
    arguments = (
        ["-c", small_recipe, "--model.optimiser=muon"] if name == "compact" else build_paper_argv(name)
    )
    steps = 120 if name == "phn" else 48
    settings = {"model__lr": 0.01, "model__schedule": "decay", "data__batch_size": 4, "wandb": False}
    settings |= {"trainer__max_steps": steps, "trainer__check_val_every_n_epoch": 100}
    run_cli("fit", *arguments, "-o", tmp_path, data__corpus=large_corpus, **settings)
    first, *_, last = read_logged_metric(tmp_path, "train/loss").values()
    assert last < 0.75 * first
    assert read_json(tmp_path / "model/scores.json")["val/cc"] > (
        PHN_BASELINE_CC if name == "phn" else BASELINE_CC
    )


@pytest.mark.parametrize(
    ("regime", "settings", "expected_text"),
    [
        ("subject-dependent", {}, "--data.speakers"),
        ("fine-tuned", {"data__speakers": ["speaker1"]}, "--model.init_from"),
        ("leave-one-speaker-out", {}, "--data.held_out"),
        ("generic", {"data__speakers": ["speaker1"]}, "more than one speaker"),
    ],
)
def test_regime_error_names_missing_setting(regime, settings, expected_text, small_recipe, tmp_path, capsys):
    arguments = ["-c", small_recipe, "-c", f"recipes/regimes/{regime}.yaml", "-o", tmp_path / "run"]
    assert expected_text in run_expecting_error(capsys, "fit", *arguments, **settings)


@pytest.mark.parametrize("start", ["directory", "sm-aai-200ms"])
def test_init_from_restores_weights_and_resets_optimiser(start, corpus, generic_model, tmp_path):
    start = generic_model if start == "directory" else start
    arguments = ["-c", "recipes/paper/sm-aai.yaml", "-c", "recipes/regimes/fine-tuned.yaml", "-o", tmp_path]
    settings = {"data__corpus": corpus, "data__speakers": ["speaker2"], "trainer__max_steps": 1}
    run_cli("fit", *arguments, model__init_from=start, model__lr=0.0007, wandb=False, **settings)
    before, after = artzoo.load(start), artzoo.load(tmp_path / "model")
    assert after.architecture == before.architecture
    # Adam's first step from its initial state updates each weight by the learning rate.
    updates = torch.cat(
        [(a - b).flatten() for a, b in zip(after.parameters(), before.parameters(), strict=True)]
    )
    assert [updates.abs().median().item(), updates.abs().max().item()] == pytest.approx(
        [0.0007] * 2, rel=0.05
    )


def test_init_from_rejects_different_inputs(generic_model):
    with pytest.raises(InputError, match="init_from"):
        training.TPHN(init_from=str(generic_model))


def test_zero_phase_filter_is_saved_with_model(generic_model, tmp_path):
    save_checkpoint(training.SMAAI(init_from=str(generic_model), zero_phase_hz=7).model, tmp_path / "model")
    unfiltered, smoothed = artzoo.load(generic_model), artzoo.load(tmp_path / "model")
    accelerations = [
        np.diff(model.predict(SPEECH, 16_000).values, 2, axis=0).std() for model in (unfiltered, smoothed)
    ]
    assert accelerations[1] < accelerations[0] / 2
    with pytest.raises(InputError, match="cannot stream"):
        smoothed.stream(16_000)


def test_later_recipes_override_only_named_keys(tmp_path):
    overrides = {"model": {"network": {"chunk": 20}}, "trainer": {"callbacks": ["LearningRateMonitor"]}}
    (tmp_path / "overrides.yaml").write_text(yaml.safe_dump(overrides))
    zoo, paper = (RECIPE_DIRECTORY / directory / "sm-aai.yaml" for directory in ("zoo", "paper"))
    network = read_recipe(zoo)["model"]["init_args"]["network"]
    merged = merge_recipes([zoo, tmp_path / "overrides.yaml"])
    assert merged["model"]["init_args"]["network"] == network | {"chunk": 20}
    assert len(merge_recipes([paper, tmp_path / "overrides.yaml"])["trainer"]["callbacks"]) == 2


def test_flag_overrides_one_network_setting():
    network = build_cli("-c", "recipes/quickstart.yaml", model__network__chunk=20).model.model
    assert network.architecture.network["kind"] == "compact"
    assert network.latency == pytest.approx(0.24)


def test_precision_falls_back_to_float32_without_cpu_bfloat16(monkeypatch):
    monkeypatch.setattr(torch.ops.mkldnn, "_is_mkldnn_bf16_supported", lambda: False)
    cli = build_cli("-c", "recipes/zoo/ul-aai.yaml", trainer__accelerator="cpu", trainer__logger=False)
    assert cli.trainer.precision == "32-true"


def test_architecture_argument_replaces_default():
    architecture = Architecture({"kind": "blstm", "width": 16, "layers": 1}, phones="timed")
    assert training.ArticulatoryModule(architecture=architecture).model.architecture == architecture
    assert (
        "architecture" not in build_cli("-c", "recipes/quickstart.yaml").dump_settings()["model"]["init_args"]
    )
