import argparse
from pathlib import Path

from tqdm import tqdm

from artzoo.align.recording import align_recording, find_text_and_labels, save_labels
from artzoo.audio.io import read_audio
from artzoo.cli.audio_options import add_audio_options, resolve_audio_argument
from artzoo.cli.file_jobs import Job, name_failure, plan_jobs, report_failures
from artzoo.cli.job_options import add_jobs_option
from artzoo.core.constants import SAMPLE_RATE
from artzoo.core.errors import InputError
from artzoo.core.parallel import map_in_parallel
from artzoo.core.phones import Alignment
from artzoo.phone_files.tiers import read_speaker_labels

SUFFIX = ".TextGrid"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("audio", nargs="+", type=Path, metavar="AUDIO_OR_DIRECTORY")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="TEXTGRID_OR_DIRECTORY")
    parser.add_argument("--text", help="transcript (default: from a file with the audio file's stem)")
    add_audio_options(parser)
    add_jobs_option(parser)


def _align_file(job: Job, args: argparse.Namespace) -> tuple[bool | None, list[str]]:
    """Return whether the TextGrid was written (None if no utterance aligned), and the utterances' errors."""
    samples = read_audio(resolve_audio_argument(job.source, args))
    text, label_path = find_text_and_labels(job.source) if args.text is None else (args.text, None)
    labels = read_speaker_labels(label_path) if label_path else {}
    unaligned = {
        name: item._replace(alignment=Alignment([], [])) for name, item in labels.items() if item.utterances
    }
    speakers, errors = align_recording(samples, text, unaligned)
    if not any(item.alignment.phones for item in speakers.values()):
        return None, errors
    return save_labels(job.output, speakers, len(samples) / SAMPLE_RATE), errors


def run_command(args: argparse.Namespace) -> int:
    failures: list[Exception] = []
    is_single_file = len(args.audio) == 1 and not args.audio[0].is_dir()
    if args.text is not None and not is_single_file:
        raise InputError("--text applies to one file. Put each transcript next to its audio file.")
    if is_single_file and args.output.suffix.lower() == SUFFIX.lower():
        jobs = [Job(args.audio[0], args.output)]
    elif not args.output.is_dir() and (args.output.exists() or args.output.suffix.lower() == SUFFIX.lower()):
        raise InputError(f"{args.output}: -o must be a directory or, for one audio file, a {SUFFIX}.")
    else:
        jobs = list(plan_jobs(args.audio, args.output, SUFFIX, failures))
    results, written = map_in_parallel(lambda job: _align_file(job, args), jobs, args.jobs), []
    for job, result in zip(jobs, tqdm(results, total=len(jobs), unit="file", disable=None), strict=True):
        is_written, errors = (None, [result]) if isinstance(result, Exception) else result
        written.append(is_written)
        failures += [name_failure(job.source, error) for error in errors]
    return report_failures(
        failures, f"{args.output}: {written.count(True)} written, {written.count(False)} up to date"
    )
