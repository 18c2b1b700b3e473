import argparse
import shutil
import sys
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

from artzoo.cli.audio_options import STDIN_PATH, add_audio_options
from artzoo.cli.job_options import add_jobs_option
from artzoo.cli.model_options import (
    add_model_options,
    add_transcript_options,
    add_unit_options,
    load_model,
    predict_chunks,
)
from artzoo.core.constants import DEFAULT_OFFLINE_MODEL
from artzoo.core.errors import InputError
from artzoo.core.exit_status import unwind_on_sigterm
from artzoo.trajectory.base import check_frame_rate, format_chunks, save_chunks
from artzoo.trajectory.csv_io import SEPARATORS
from artzoo.trajectory.io import SUFFIXES, check_suffix
from artzoo.trajectory.sidecar import build_provenance, check_same_source

if TYPE_CHECKING:
    from artzoo.models import Model

MAX_BUFFER_SIZE = 2**20  # characters of standard output kept in memory before spilling to a temporary file


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("audio", nargs="*", type=Path, metavar="AUDIO_OR_DIRECTORY", help="- is stdin")
    add_audio_options(parser)
    add_model_options(parser, DEFAULT_OFFLINE_MODEL)
    parser.add_argument("-o", "--output", type=Path, metavar="FILE_OR_DIRECTORY", help="default: stdout")
    add_transcript_options(parser)
    formats = [suffix[1:] for suffix in SUFFIXES]
    parser.add_argument("--format", type=str.lower, choices=formats, help="default: the suffix of -o, or csv")
    add_unit_options(parser)
    parser.add_argument("--tract-variables", action="store_true", help="apertures and constrictions, in mm")
    add_jobs_option(parser)


def _predict_file(args: argparse.Namespace, suffix: str) -> "Model":
    audio, output = next(iter(args.audio), None), args.output
    if output is None and suffix not in SEPARATORS:
        raise InputError(f"--format {args.format} cannot be written to standard output. Add -o FILE{suffix}.")
    if is_directory := output and audio and (output.is_dir() or not output.suffix):
        if audio == STDIN_PATH:
            raise InputError(f"Standard input has no file name. Use -o {output}/NAME{suffix}.")
        output = output / f"{audio.stem}{suffix}"
    if output and check_suffix(output) != suffix and args.format:
        raise InputError(f"{output}: the suffix does not match --format {args.format}.")
    provenance = build_provenance(output, audio) if output and audio and audio.is_file() else None
    if is_directory and provenance:
        check_same_source(output, provenance)
    model = load_model(args)
    chunks = predict_chunks(model, audio, args)
    if output:
        save_chunks(chunks, output, provenance=provenance)
        return model
    # Buffer until prediction succeeds: a truncated table would look like that of a shorter recording.
    with tempfile.SpooledTemporaryFile(MAX_BUFFER_SIZE, "w+") as buffer:
        for text in format_chunks(chunks, SEPARATORS[suffix]):
            buffer.write(text)
        buffer.seek(0)
        shutil.copyfileobj(buffer, sys.stdout)
    return model


@unwind_on_sigterm()
def run_command(args: argparse.Namespace) -> int:
    suffix = f".{args.format or 'csv'}"
    if args.blendshapes and args.tract_variables:
        raise InputError("--blendshapes is not allowed with --tract-variables.")
    if args.frame_rate is not None:
        check_frame_rate(args.frame_rate)
    if len(args.audio) > 1 or any(path.is_dir() for path in args.audio):
        from artzoo.cli.batch import predict_files

        model, failure_count = predict_files(args, suffix)
    else:
        model, failure_count = _predict_file(args, suffix), 0
    if args.units == "mm" or args.tract_variables:
        print(f"Estimated millimetres. Anatomy: {model.geometry.anatomy}.", file=sys.stderr)
    return 1 if failure_count else 0
