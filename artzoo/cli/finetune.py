"""`artzoo finetune`: adapt a model to one speaker's measured EMA."""

import argparse
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tabulate import tabulate

from artzoo.cli.corpus_options import add_corpus_options, read_corpus_from_args
from artzoo.cli.model_options import add_model_options
from artzoo.core.errors import format_truncated_list

MAX_LISTED_NAMES = 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_corpus_options(parser)
    add_model_options(parser)
    add = parser.add_argument
    add("-o", "--output", required=True, type=Path, metavar="DIRECTORY", help="an absent or empty directory")
    add("--overwrite", action="store_true", help="replace the checkpoint in DIRECTORY")
    add("--method", choices=("auto", "head", "network"), default="auto", help="layers to fit (default: auto)")
    add(
        "--no-refit", action="store_true", help="save the scored model without refitting it to all utterances"
    )
    add("--seed", type=int, default=0, help="seed of the split and the batches (default: %(default)s)")


def format_report(report: Mapping[str, Any]) -> str:
    from artzoo.training.finetuning.card import describe_method

    before, after = (report[stage]["channels"] | {"all": report[stage]} for stage in ("before", "after"))
    rows = [
        (name, old["cc"], after[name]["cc"], old["rmse_mm"], after[name]["rmse_mm"])
        for name, old in before.items()
    ]
    headers = ("", "CC before", "CC after", "RMSE before (mm)", "RMSE after (mm)")
    table = tabulate(rows, headers, tablefmt="plain", floatfmt=("", ".3f", ".3f", ".2f", ".2f"))
    return "\n".join([table, "", *describe_method(report)])


def run_command(args: argparse.Namespace) -> None:
    from artzoo.training.finetuning import NoGainError, finetune
    from artzoo.zoo.checkpoint import FIGURE_FILE
    from artzoo.zoo.loading import load_torch_model

    try:
        result = finetune(
            read_corpus_from_args(args),
            load_torch_model(args.model, args.device, encoder=args.encoder, trust_code=args.trust_code),
            args.output,
            sentence_pattern=args.sentence_pattern,
            method=args.method,
            refit=not args.no_refit,
            overwrite=args.overwrite,
            seed=args.seed,
        )
    except NoGainError as error:
        print(format_report(error.report))
        raise
    print(format_report(result.report))
    print(f"Held out: {format_truncated_list(result.held_out, MAX_LISTED_NAMES)}")
    for event, names in result.masked.items():
        print(f"Masked in {format_truncated_list(names, MAX_LISTED_NAMES)}: {event}")
    print(f"Saved the model to {args.output} and the figure to {args.output / FIGURE_FILE}")
