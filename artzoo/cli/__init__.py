"""The `artzoo` command. Each subcommand is a module, imported only when it is run."""

import argparse
import importlib
import sys
from collections.abc import Sequence

from artzoo.core.exit_status import run_with_exit_status

COMMANDS = {
    "demo": "predict, plot and animate a bundled audio clip",
    "models": "list the models",
    "predict": "predict articulator trajectories from audio, phones or text",
    "align": "write the words and phones of transcribed recordings as TextGrids",
    "measure": "write a table of positions and gesture landmarks, with one row per phone",
    "live": "predict from a microphone or from raw samples on standard input",
    "serve": "serve a live web page, an HTTP API and a WebSocket stream",
    "plot": "plot trajectories under a spectrogram",
    "animate": "animate the vocal tract",
    "compare": "overlay two recordings of one sentence",
    "evaluate": "evaluate a model on measured EMA",
    "finetune": "fine-tune a model on one speaker's EMA",
    "convert": "write a corpus or device recording in the plain layout",
    "label": "create a model-labelled corpus from speech",
    "export": "export a model as one ONNX file",
    "publish": "upload a checkpoint to the Hugging Face Hub",
    "retrain": "train and evaluate all models on a corpus of measured EMA",
    "study": "run one of the papers' experiments on a corpus",
    "dashboard": "publish the Weights & Biases dashboard",
}
TRAINER_COMMANDS = {
    "fit": "train a model from a recipe",
    "validate": "evaluate a recipe's model on the validation split",
    "test": "evaluate a recipe's model on the test split",
}


def _dispatch_command(argv: list[str]) -> int | None:
    if argv and argv[0] in TRAINER_COMMANDS:
        importlib.import_module("artzoo.training.runner").run_command(argv)
        return 0
    parser = argparse.ArgumentParser(
        prog="artzoo", description="Predict lip, jaw and tongue trajectories from audio or phones."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in (COMMANDS | TRAINER_COMMANDS).items():
        subparser = commands.add_parser(name, help=summary, description=summary)
        if argv[:1] == [name]:
            command = importlib.import_module(f"artzoo.cli.{name}")
            command.add_arguments(subparser)
            subparser.set_defaults(run_command=command.run_command)
    args = parser.parse_args(argv or ["--help"])
    return args.run_command(args)


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line `argv` (default: `sys.argv[1:]`) and return its exit status."""
    return run_with_exit_status(lambda: _dispatch_command(list(sys.argv[1:] if argv is None else argv)))
