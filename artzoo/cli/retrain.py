"""`artzoo retrain`: train and score the whole zoo on one corpus."""

import argparse
import json
from pathlib import Path

from tabulate import tabulate

from artzoo.cli.corpus_options import add_corpus_options, get_sensor_options, read_corpus_from_args
from artzoo.cli.run_options import add_run_options, read_recipe_overrides
from artzoo.core.errors import InputError
from artzoo.core.exit_status import print_error

HEADINGS = {"cc": "CC", "cc_low": "from", "cc_high": "to", "rmse": "RMSE (z)", "rmse_mm": "RMSE (mm)"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_corpus_options(parser, default="spire")
    add_run_options(parser, "train only this model or family, such as sm-aai, and its init_from parent")
    parser.add_argument("--steps", type=int, metavar="N", help="override each recipe's max_steps")
    parser.add_argument("--encoder", metavar="DIRECTORY", help="local copy of the w2v-aai encoders")


def run_command(args: argparse.Namespace) -> None:
    if args.steps is not None and args.steps < 1:
        raise InputError(f"--steps must be at least 1, got {args.steps}.")
    from artzoo.training.retrain import RESULTS_FILE, Plan, Retraining, resolve_training_order

    families = resolve_training_order(args.model)
    corpus = str(Path(args.corpus).absolute()) if Path(args.corpus).exists() else args.corpus
    # Recipes take full speaker names, which `--speaker F01` abbreviates.
    speakers = sorted({u.speaker for u in read_corpus_from_args(args)}) if args.speaker else None
    sensors = json.loads(json.dumps(get_sensor_options(args), default=str)) or None  # YAML-safe types
    plan = Plan(corpus, speakers, args.sentence_pattern, sensors, args.steps, read_recipe_overrides(args))
    retraining, failed = Retraining(plan, args.output, args.wandb == "true", args.encoder), []
    for number, family in enumerate(families, start=1):
        print(f"{family} ({number} of {len(families)})", flush=True)
        try:
            retraining.train_and_score(family)
        except (ValueError, OSError, ImportError) as error:  # one failure must not block the other families
            print_error(error)
            failed.append(family)
    if rows := [
        [row["model"] + " (after DTW)" * (row["length_ratio"] is not None), *map(row.get, HEADINGS)]
        for row in retraining.read_results()
    ]:
        print("\n" + tabulate(rows, ["Test split", *HEADINGS.values()], "plain", ".3f", missingval="-"))
        print(f"`from` and `to` are the 95% interval of CC. Full table: {args.output / RESULTS_FILE}")
    if failed:
        raise InputError(f"Failed: {', '.join(failed)}. Run the same command to resume.")
