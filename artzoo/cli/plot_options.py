"""Options shared by `plot` and `animate`, and loading of the trajectory and transcript that they select."""

import argparse
import math
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from artzoo.align.excerpt import format_excerpt_text, resolve_excerpt
from artzoo.align.recording import shift_alignment
from artzoo.align.transcripts import find_transcript
from artzoo.audio.io import AudioInput, read_range
from artzoo.cli.audio_options import add_audio_options, resolve_audio_argument
from artzoo.cli.model_options import (
    add_model_options,
    add_transcript_options,
    load_model,
    resolve_transcript,
)
from artzoo.core.constants import DEFAULT_OFFLINE_MODEL, FRAME_RATE, SAMPLE_RATE
from artzoo.core.errors import InputError
from artzoo.core.phones import Alignment
from artzoo.trajectory.base import Trajectory
from artzoo.trajectory.io import is_trajectory_file
from artzoo.viz.scene import read_excerpt

if TYPE_CHECKING:
    from artzoo.models import Predictor


def add_plot_options(parser: argparse.ArgumentParser, output_help: str) -> None:
    files_help = "an audio file to predict from, a trajectory file, or one of each"
    parser.add_argument("files", nargs="*", type=Path, metavar="AUDIO_OR_TRAJECTORY", help=files_help)
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="FILE", help=output_help)
    add_audio_options(parser)
    add_model_options(parser, DEFAULT_OFFLINE_MODEL)
    add_transcript_options(parser)
    parser.add_argument("--start", type=float, metavar="SECONDS")
    parser.add_argument("--end", type=float, default=math.inf, metavar="SECONDS")
    parser.add_argument("--ipa", action="store_true", help="label phones in IPA instead of ARPAbet")
    parser.add_argument("--title", help="default: the words shown, or the file name")
    parser.add_argument("--overwrite", action="store_true", help="replace any existing output file")


@contextmanager
def warn_on_input_error(description: str) -> Iterator[None]:
    """Downgrade an InputError to a warning, for optional files that were found automatically."""
    try:
        yield
    except InputError as error:
        print(f"artzoo: omitting {description}. {error}", file=sys.stderr)


def load_transcript(
    audio: AudioInput | None, path: Path | None, args: argparse.Namespace
) -> tuple[str | None, Alignment | None]:
    """Return the text and the alignment of the selected range, from `args` or else a sibling file of `path`."""
    text, labels, alignment = args.text, args.phones, None
    is_explicit = text is not None or labels is not None
    with nullcontext() if is_explicit else warn_on_input_error("phones"):
        if path and not is_explicit:
            text, labels = find_transcript(path)
        if labels or (audio and text):
            alignment = resolve_excerpt(audio, None, text, labels, args.start or 0, args.end)
    return text, alignment


def _predict_range(
    model: "Predictor",
    audio: AudioInput | None,
    path: Path | None,
    alignment: Alignment | None,
    args: argparse.Namespace,
) -> Trajectory:
    """Predict at least the selected range."""
    text, labels = resolve_transcript(model, path, args)
    if audio and text and alignment and not labels:  # only the audio around the range has been aligned
        first_frame = round(alignment.phones[0].start * FRAME_RATE)
        start, end = first_frame / FRAME_RATE, alignment.phones[-1].end
        phones = shift_alignment(alignment, -start).phones
        trajectory = model.predict(read_range(audio, None, start, end), SAMPLE_RATE, phones=phones)
        return replace(trajectory, first_frame=first_frame)
    chunks = []
    for chunk in model.predict_pieces(audio, text=text, phones=labels):
        chunks.append(chunk)
        # Tract variables use medians over the whole recording.
        if chunk.first_frame > args.end * FRAME_RATE and not getattr(args, "tract_variables", False):
            break
    return Trajectory.followed_by(*chunks)


def load_plot_inputs(args: argparse.Namespace) -> tuple[Trajectory, dict[str, Any]]:
    """Return the trajectory and the keyword arguments for `plot_trajectory` or `animate`."""
    trajectory_paths = [path for path in args.files if is_trajectory_file(path)]
    audio_paths = [path for path in args.files if path not in trajectory_paths]
    if len(trajectory_paths) > 1 or len(audio_paths) > 1:
        names = " ".join(map(str, args.files))
        raise InputError(f"Expected at most one audio file and one trajectory file, got {names}.")
    path = next(iter(audio_paths + trajectory_paths), None)
    audio = resolve_audio_argument(audio_paths[0], args) if audio_paths else None
    if audio:
        read_excerpt(audio, None, args.start or 0, args.end)  # reject an invalid range before a model runs
    if trajectory_paths:
        trajectory = Trajectory.read(trajectory_paths[0])
        text, alignment = load_transcript(audio, path, args)
    elif (model := load_model(args)).is_autoregressive:
        text, labels = resolve_transcript(model, path, args)
        trajectory = model.predict(text=text, phones=labels)
        audio, alignment = None, None  # the generated timing does not match any recording
    else:
        text, alignment = load_transcript(audio, path, args)
        trajectory = _predict_range(model, audio, path, alignment, args)
    text = format_excerpt_text(text, alignment, args.start or 0, args.end)
    return trajectory, {
        "audio": audio,
        "phones": alignment,
        "ipa": args.ipa,
        "title": args.title or text or (path.name if path else None),
        "start": args.start,
        "end": args.end,
    }
