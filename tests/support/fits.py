"""Helpers for short fits through the command line."""

import csv
import json
from pathlib import Path

import yaml

from artzoo.cli import main

RECIPE_DIRECTORY = Path(__file__).resolve().parents[2] / "recipes"
SMALL_NETWORKS = {
    "transformer": {"width": 32, "layers": 1, "head_width": 8, "feed_forward": 32},
    "compact": {"width": 32, "layers": 1, "heads": 2, "feed_forward": 32},
    "lstm": {"width": 32, "layers": 1},
    "blstm": {"width": 16, "layers": 1},
    "tacotron": {
        **{"encoder_width": 32, "encoder_layers": 1, "attention_width": 16, "location_filters": 8},
        **{"location_kernel": 5, "prenet_width": 8, "decoder_width": 48, "postnet_width": 8},
        **{"postnet_layers": 2, "frames_per_step": 8, "dropout": 0.0, "guidance": 0.5},
    },
}


def build_argv(*arguments, **settings):
    """`data__seed=1` becomes `--data.seed=1`."""
    flags = [
        f"--{key.replace('__', '.')}={value if isinstance(value, str | Path) else json.dumps(value)}"
        for key, value in settings.items()
    ]
    return [*map(str, arguments), *flags]


def build_small_network_flags(kind):
    return {f"model__network__{key}": value for key, value in SMALL_NETWORKS[kind].items()}


def write_small_recipe(path, corpus, **trainer):
    """Write a recipe that trains a small streaming transformer for three steps."""
    network = SMALL_NETWORKS["compact"] | {"kind": "compact", "chunk": 20}
    settings = {
        "model": {"class_path": "artzoo.training.SMAAI", "init_args": {"network": network, "lr": 0.003}},
        "data": {"corpus": str(corpus), "batch_size": 4},
        "trainer": {"max_steps": 3, "accelerator": "cpu"} | trainer,
        "wandb": False,
    }
    path.write_text(yaml.safe_dump(settings))
    return path


def run_cli(*arguments, **settings):
    assert main(build_argv(*arguments, **settings)) == 0


def run_expecting_error(capsys, *arguments, **settings):
    """Run a command that must fail, and return its single line of stderr."""
    capsys.readouterr()
    assert main(build_argv(*arguments, **settings)) == 1
    (line,) = capsys.readouterr().err.splitlines()
    return line


def read_json(path):
    return json.loads(Path(path).read_bytes())


def read_logged_metric(directory, key, version=0):
    """Return the values of `key` by step."""
    with (directory / "logs" / f"version_{version}" / "metrics.csv").open() as file:
        return {int(row["step"]): float(row[key]) for row in csv.DictReader(file) if row[key]}
