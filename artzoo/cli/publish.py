"""`artzoo publish`: upload a checkpoint to the Hugging Face Hub."""

import argparse
import sys
import tempfile
from pathlib import Path

from artzoo.cli.model_options import add_checkpoint_options, get_checkpoint_options
from artzoo.core.errors import InputError
from artzoo.zoo import catalogue

ALL_MODELS = "all"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "source", help=f"checkpoint directory, model name, or `{ALL_MODELS}` to publish and pin the whole zoo"
    )
    add("repo", metavar="OWNER/REPO")
    add("--public", action="store_true", help="create a public repository (default: private)")
    add(
        "--licence",
        "--license",
        metavar="ID",
        help="such as cc-by-4.0 (default: from the card's front matter)",
    )
    add("--dry-run", action="store_true", help="print the model card and file list without uploading")
    add_checkpoint_options(parser)


def _run_dry_run(args: argparse.Namespace) -> None:
    from artzoo.zoo.checkpoint import CARD_FILE
    from artzoo.zoo.publishing import stage_model, stage_zoo

    with tempfile.TemporaryDirectory() as temporary:
        directory = Path(temporary)
        if args.source == ALL_MODELS:
            stage_zoo(args.repo, directory)
        else:
            stage_model(args.source, args.repo, directory, args.licence, **get_checkpoint_options(args))
        files = sorted(
            path.relative_to(directory).as_posix() for path in directory.rglob("*") if path.is_file()
        )
        print((directory / CARD_FILE).read_text("utf-8"))
        print(f"Dry run. Would upload: {' '.join(files)}", file=sys.stderr)


def run_command(args: argparse.Namespace) -> None:
    from artzoo.zoo.publishing import publish_model, publish_zoo

    if args.source == ALL_MODELS and args.licence:
        raise InputError(f"--licence cannot be set for `{ALL_MODELS}`: the catalogue defines the licences.")
    if args.dry_run:
        _run_dry_run(args)
    elif args.source != ALL_MODELS:
        print(
            publish_model(args.source, args.repo, args.public, args.licence, **get_checkpoint_options(args))
        )
    elif args.public:
        print("\n".join(publish_zoo(args.repo)))
        print(f"Pinned in {catalogue.CATALOGUE_PATH}.", file=sys.stderr)
    else:
        raise InputError(
            f"`{ALL_MODELS}` requires --public: every user must be able to load the pinned weights."
        )
