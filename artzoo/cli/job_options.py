"""The --jobs option of the commands that process many files."""

import argparse

from artzoo.core.parallel import count_cores


def parse_positive_integer(text: str) -> int:
    """An argparse `type` for an integer of at least 1."""
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be an integer of at least 1, got {text!r}")
    return int(text)


def add_jobs_option(parser: argparse.ArgumentParser) -> None:
    help_text = "worker processes (default: one per core, %(default)s)"
    parser.add_argument(
        "-j", "--jobs", type=parse_positive_integer, default=count_cores(), metavar="N", help=help_text
    )
