import argparse
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from tqdm import tqdm

from artzoo.align.coverage import check_coverage
from artzoo.align.recording import align_recording, find_text_and_labels, save_labels
from artzoo.audio.io import read_audio
from artzoo.cli.audio_options import resolve_audio_argument
from artzoo.cli.corpus_options import add_sensor_options
from artzoo.cli.file_jobs import name_failure, report_failures
from artzoo.cli.job_options import add_jobs_option
from artzoo.cli.measure_inputs import Source, list_sources
from artzoo.cli.model_options import add_model_options, load_model
from artzoo.core.constants import DEFAULT_OFFLINE_MODEL, FRAME_RATE, SAMPLE_RATE
from artzoo.core.errors import InputError
from artzoo.core.parallel import map_in_parallel
from artzoo.core.phones import Alignment, remove_pauses
from artzoo.corpora.entry import MAX_OFFSET_SECONDS, CorpusEntry
from artzoo.corpora.preprocessing.validation import compute_channel_statistics, validate_channel_statistics
from artzoo.measurement.recording import TrajectorySource, measure_speaker, predict_span
from artzoo.measurement.table import TokenSpool, check_table_path, write_table
from artzoo.measurement.tokens import Token, name_points
from artzoo.phone_files.tiers import SpeakerLabels, read_speaker_labels
from artzoo.trajectory import Trajectory

if TYPE_CHECKING:
    from artzoo.models import Predictor


class FileResult(NamedTuple):
    speakers: list[tuple[list[Token], list[Trajectory]]]
    errors: list[Exception | str]


def _parse_points(text: str) -> list[float]:
    try:
        name_points(points := [float(point) for point in text.split(",")])
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"must be percentages from 0 to 100, such as 20,80, got {text!r}"
        ) from None
    return points


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("audio", nargs="+", type=Path, metavar="AUDIO_OR_DIRECTORY")
    add("-o", "--output", type=Path, required=True, metavar="TABLE", help=".csv or .tsv")
    add("--measured", action="store_true", help="measure the corpus's EMA instead of a model's estimates")
    points_help = "also measure at these percentages of each phone's duration (default: the midpoint only)"
    add("--points", type=_parse_points, default=[], metavar="20,80", help=points_help)
    add("--plot", type=Path, metavar="FIGURE", help="plot each speaker's vowel space: .png, .svg or .pdf")
    add("--save-alignments", type=Path, metavar="DIRECTORY", help="write the TextGrids that were used")
    add("--alignments", type=Path, metavar="DIRECTORY", help="corrected TextGrids, which take precedence")
    add_model_options(parser, default=DEFAULT_OFFLINE_MODEL)
    add_jobs_option(parser)
    add_sensor_options(parser)


def _read_corrected_labels(source: Source, args: argparse.Namespace) -> dict[str, SpeakerLabels]:
    if args.alignments and (path := args.alignments / source.alignment_path).exists():
        return read_speaker_labels(path, args.phone_set)
    return {}


def _read_sibling_labels(path: Path, phone_set: str | None, samples: np.ndarray) -> dict[str, SpeakerLabels]:
    """Without an utterance tier, labels that omit speech may be those of another recording."""
    speakers = read_speaker_labels(path, phone_set)
    if speakers and not any(labels.utterances for labels in speakers.values()):
        phones = [segment for labels in speakers.values() for segment in labels.alignment.phones]
        spoken = remove_pauses(phones)
        check_coverage([samples], spoken, path, "add an utterance tier for the intervals to measure")
    return speakers


def _load_audio(
    source: Source, args: argparse.Namespace
) -> tuple[np.ndarray, dict[str, SpeakerLabels], list[str]]:
    samples = read_audio(resolve_audio_argument(source.audio_path, args))
    text, label_path = find_text_and_labels(source.audio_path)
    if not (labels := _read_corrected_labels(source, args)) and label_path:
        labels = _read_sibling_labels(label_path, args.phone_set, samples)
    return samples, *align_recording(samples, text, labels)


def _load_measured(
    source: Source, entry: CorpusEntry, args: argparse.Namespace
) -> tuple[np.ndarray, dict[str, SpeakerLabels], list[str], TrajectorySource]:
    recording = entry.load_recording()
    if not (labels := _read_corrected_labels(source, args)):
        if entry.label_path:
            phone_set = entry.config.phone_set or entry.phone_set
            labels = _read_sibling_labels(entry.label_path, phone_set, recording.audio)
        elif recording.phones:
            labels = {"": SpeakerLabels([], Alignment(recording.phones, []))}
    if len(labels) > 1:
        raise InputError(
            f"the labels have {len(labels)} speakers. Keep the tiers of the one whose EMA this is."
        )
    trajectory = Trajectory(recording.track, units="mm")
    return (
        recording.audio,
        *align_recording(recording.audio, entry.text, labels, MAX_OFFSET_SECONDS),  # audio is cut to the EMA
        lambda start, stop, _: trajectory.crop(start / FRAME_RATE, stop / FRAME_RATE),
    )


def _measure_file(model: "Predictor | None", args: argparse.Namespace, source: Source) -> FileResult:
    if source.entry:
        samples, labels, errors, get_trajectory = _load_measured(source, source.entry, args)
    else:
        assert model
        samples, labels, errors = _load_audio(source, args)
        get_trajectory = partial(predict_span, model, samples)
    result = FileResult([], list(errors))
    for tier_speaker, speaker_labels in labels.items():
        tokens, trajectories = measure_speaker(speaker_labels, len(samples), get_trajectory, args.points)
        columns = {"file": str(source.audio_path), "speaker": source.name_speaker(tier_speaker)}
        provenance = {"source": model.name if model else "measured"}
        if tokens:
            result.speakers.append(([columns | provenance | token for token in tokens], trajectories))
    if not result.speakers and not errors:
        raise InputError("the labels contain no speech.")
    if args.save_alignments and result.speakers:
        try:
            save_labels(args.save_alignments / source.alignment_path, labels, len(samples) / SAMPLE_RATE)
        except (ValueError, OSError) as error:
            result.errors.append(error)
    return result


def _check_options(args: argparse.Namespace, sources: list[Source]) -> None:
    if args.measured and args.model != DEFAULT_OFFLINE_MODEL:
        raise InputError("--measured uses no model. Remove it or -m.")
    if args.alignments and not any((args.alignments / item.alignment_path).is_file() for item in sources):
        example = args.alignments / sources[0].alignment_path
        raise InputError(f"--alignments has no TextGrid of these recordings, such as {example}.")
    if args.plot:
        from artzoo.viz import figures, provenance, vowel_space

        provenance.check_output(args.plot, figures.METADATA_KEYS)
        vowel_space.check_speaker_count(len({source.speaker for source in sources}))


def _measure_files(
    sources: list[Source],
    model: "Predictor | None",
    args: argparse.Namespace,
    spool: TokenSpool,
    failures: list[Exception],
) -> int:
    """Fill `spool`, and return the number of files with at least one token."""
    jobs = args.jobs if model is None or model.runs_on_cpu else None
    results = map_in_parallel(partial(_measure_file, model, args), sources, jobs)
    file_count, statistics = 0, []
    for source, result in zip(
        sources, tqdm(results, total=len(sources), unit="file", disable=None), strict=True
    ):
        speakers, errors = FileResult([], [result]) if isinstance(result, Exception) else result
        failures += [name_failure(source.audio_path, error) for error in errors]
        file_count += bool(speakers)
        for tokens, trajectories in speakers:
            spool.add_tokens(tokens, trajectories)
            if source.entry:
                values = np.concatenate([trajectory.values for trajectory in trajectories])
                statistics.append(compute_channel_statistics(source.entry.to_utterance(), values))
    validate_channel_statistics(statistics)
    return file_count


def _save_plot(spool: TokenSpool, path: Path, title: str, failures: list[Exception]) -> None:
    from artzoo.viz import plot_vowel_space, save_figure

    try:
        save_figure(plot_vowel_space(spool.iter_tokens(), title), path)
    except (ValueError, OSError) as error:
        failures.append(name_failure(path, error))


def run_command(args: argparse.Namespace) -> int:
    check_table_path(args.output)
    failures: list[Exception] = []
    if not (sources := list_sources(args, failures)):
        raise failures[0]
    _check_options(args, sources)
    model = None if args.measured else load_model(args)
    if model and model.is_autoregressive:
        raise InputError(f"{model.name} does not follow a recording's timing. Choose another model with -m.")
    anatomy = model.geometry.anatomy if model else "measured"
    title = f"Estimated by {model.name}. Anatomy: {anatomy}." if model else "Measured EMA."
    with tempfile.TemporaryFile("w+") as file:
        spool = TokenSpool(file, args.points)
        file_count = _measure_files(sources, model, args, spool, failures)
        if spool.token_count:
            sidecar = {"model": model.name if model else None, "anatomy": anatomy}
            write_table(spool.iter_tokens(), args.output, sidecar)
            print(title, file=sys.stderr)
            if args.plot:
                _save_plot(spool, args.plot, title, failures)
    summary = f"{spool.token_count} phones of {file_count} files" if file_count else "not written"
    return report_failures(failures, f"{args.output}: {summary}")
