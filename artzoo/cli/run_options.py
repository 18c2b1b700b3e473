"""Options of the commands that train several models into one output directory."""

import argparse
from pathlib import Path
from typing import Any


def add_run_options(parser: argparse.ArgumentParser, model_help: str) -> None:
    add = parser.add_argument
    add("-o", "--output", type=Path, required=True, metavar="DIRECTORY", help="reuse it to resume")
    add("-m", "--model", action="append", default=[], metavar="NAME", help=f"{model_help}; may be repeated")
    add("-c", "--config", action="append", default=[], metavar="RECIPE", help="overrides of every recipe")
    add("--wandb", choices=("true", "false"), default="true", help="false disables Weights & Biases")


def read_recipe_overrides(args: argparse.Namespace) -> dict[str, Any]:
    from artzoo.training.recipes import find_recipe, merge_recipes

    return merge_recipes(map(find_recipe, args.config))
