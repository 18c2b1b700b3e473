"""`artzoo label`: convert speech, with or without transcripts, to a model-labelled corpus."""

import argparse
import sys
from pathlib import Path

from artzoo.cli.audio_options import add_audio_options
from artzoo.cli.model_options import add_model_options
from artzoo.core.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "speech", nargs="+", type=Path, help="audio files, or LibriSpeech/Kaldi/plain corpora"
    )
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="CORPUS", help="output directory; rerun to resume"
    )
    add_audio_options(parser)
    add_model_options(parser)
    parser.set_defaults(model="w2v-aai")
    parser.add_argument("--ignore-transcripts", action="store_true", help="for non-canonical pronunciation")
    parser.add_argument("--jobs", type=int, default=1, help="process count; above 1, each is single-threaded")
    parser.add_argument("--bfloat16", action="store_true", help="faster on CPUs with bfloat16 instructions")


def run_command(args: argparse.Namespace) -> int:
    from artzoo.pretraining.speech_corpus import find_utterances

    if args.jobs < 1:
        raise InputError(f"--jobs must be at least 1, got {args.jobs}.")
    speakers = find_utterances(args.speech, exclude=args.output)

    from artzoo.pretraining.labelling import LabellingConfig, label_corpus

    config = LabellingConfig(
        args.model,
        args.device,
        args.encoder,
        args.bfloat16,
        not args.ignore_transcripts,
        args.audio_channel,
        args.trust_code,
    )
    report = label_corpus(speakers, args.output, config, args.jobs)
    errors = {"Labelled without its transcript": report.transcript_errors, "Skipped": report.skipped}
    for heading, messages in errors.items():
        for path, message in messages.items():
            print(f"{heading}: {path}: {message.removeprefix(f'{path}: ')}", file=sys.stderr)
    print(
        f"{args.output}: {report.labelled_count} model-labelled utterances, {report.seconds / 60:.1f} min, "
        f"{report.aligned_count} with phones. Skipped {len(report.skipped)}."
    )
    return 1 if report.skipped else 0
