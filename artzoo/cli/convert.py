"""`artzoo convert`: convert a corpus or device format to the plain layout."""

import argparse

from artzoo.cli.corpus_options import add_corpus_options, get_sensor_options
from artzoo.core.exit_status import unwind_on_sigterm


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_corpus_options(parser)
    parser.add_argument("-o", "--output", required=True, metavar="DIR", help="an empty or absent directory")


@unwind_on_sigterm()
def run_command(args: argparse.Namespace) -> None:
    from artzoo.corpora.convert import convert_corpus

    sensors = get_sensor_options(args)
    entries = convert_corpus(args.corpus, args.output, sensors, args.speaker, args.sentence_pattern)
    speakers = ", ".join(sorted({entry.speaker for entry in entries}))
    print(f"Wrote {len(entries)} utterance{'s' * (len(entries) > 1)} to {args.output}: {speakers}")
