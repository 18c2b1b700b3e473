"""`artzoo predict` for multiple files: up-to-date outputs are skipped."""

import argparse

from tqdm import tqdm

from artzoo.cli.batch_stages import run_jobs
from artzoo.cli.file_jobs import plan_jobs, report_failures
from artzoo.cli.model_options import load_model
from artzoo.core.errors import InputError
from artzoo.core.hashing import compute_hash
from artzoo.models import Predictor
from artzoo.trajectory.io import SUFFIXES


def predict_files(args: argparse.Namespace, suffix: str) -> tuple[Predictor, int]:
    """Write one output per input file, print a summary, and return the model and the failure count."""
    output = args.output
    if not output or (not output.is_dir() and (output.exists() or output.suffix.lower() in SUFFIXES)):
        raise InputError("Multiple inputs require -o DIRECTORY, and --format unless the format is CSV.")
    if args.text or args.phones:
        raise InputError("--text and --phones apply to one file. Put each transcript next to its audio file.")
    failures: list[Exception] = []
    if not (jobs := list(plan_jobs(args.audio, output, suffix, failures))):
        raise failures[0]
    model = load_model(args)
    options = (
        args.encoder,
        args.units,
        args.tract_variables,
        args.blendshapes,
        args.frame_rate,
        args.audio_channel,
    )
    settings = compute_hash(model.compute_fingerprint(), *options)
    outcomes = list(tqdm(run_jobs(jobs, model, args, settings), total=len(jobs), unit="file", disable=None))
    failures += [outcome for outcome in outcomes if isinstance(outcome, Exception)]
    report_failures(failures, f"{output}: {outcomes.count(True)} written, {outcomes.count(False)} up to date")
    return model, len(failures)
