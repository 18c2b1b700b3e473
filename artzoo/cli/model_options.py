"""Model and transcript options shared by the commands that run a model."""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from artzoo.cli.audio_options import STDIN_PATH, resolve_audio_argument
from artzoo.core.errors import InputError
from artzoo.zoo.catalogue import DEFAULT_MODEL

if TYPE_CHECKING:
    from artzoo.models import Model, Predictor
    from artzoo.trajectory import Trajectory


def add_model_options(parser: argparse.ArgumentParser, default: str = DEFAULT_MODEL) -> None:
    model_help = "model name, checkpoint directory, hf://OWNER/REPO or ONNX file (default: %(default)s)"
    parser.add_argument("-m", "--model", default=default, help=model_help)
    add_loading_options(parser)


def add_loading_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", default="cpu", help="torch device, such as cuda (default: %(default)s)")
    add_checkpoint_options(parser)


def add_checkpoint_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--encoder", metavar="DIRECTORY", help="local copy of the model's pretrained encoder")
    parser.add_argument(
        "--trust-code", action="store_true", help="import the network class that a checkpoint names"
    )


def get_checkpoint_options(args: argparse.Namespace) -> dict[str, Any]:
    """Return the keyword arguments of `load` that `add_checkpoint_options` defines."""
    return {"encoder": args.encoder, "trust_code": args.trust_code}


def load_model(args: argparse.Namespace) -> "Model":
    from artzoo.zoo.loading import load

    return load(args.model, args.device, **get_checkpoint_options(args))


def add_transcript_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--text", help="transcript (default: from a file with the audio file's stem)")
    parser.add_argument("--phones", type=Path, metavar="FILE", help="phone labels: .TextGrid, .lab or .phn")


def resolve_transcript(
    model: "Predictor", audio: Path | None, args: argparse.Namespace
) -> tuple[str | None, Path | None]:
    """Return the text and label file that `model` requires, from `args` or else a sibling file of `audio`."""
    if not model.architecture.phones:
        return None, None
    if audio is None or args.text is not None or args.phones is not None:
        return args.text, args.phones
    from artzoo.align.transcripts import find_transcript

    if audio == STDIN_PATH:
        raise InputError(f"{model.name} requires a transcript. With standard input, add --text or --phones.")
    audio.stat()  # report a missing audio file rather than a missing transcript
    if (transcript := find_transcript(audio)) == (None, None):
        raise InputError(f"{audio}: {model.name} requires a transcript. Add {audio.stem}.txt or .TextGrid.")
    return transcript


def add_unit_options(parser: argparse.ArgumentParser) -> None:
    units = parser.add_mutually_exclusive_group()
    units.add_argument("--units", choices=("z", "mm"), default="z", help="default: %(default)s")
    units.add_argument("--blendshapes", action="store_true", help="ARKit mouth and jaw coefficients, 0 to 1")
    parser.add_argument("--frame-rate", type=float, metavar="HZ", help="resample the output (default: 100)")


def convert_chunk(chunk: "Trajectory", args: argparse.Namespace) -> "Trajectory":
    """Convert `chunk` to the units that `add_unit_options` selects."""
    if args.blendshapes:
        return chunk.to_blendshapes()
    return chunk.in_mm() if args.units == "mm" else chunk


def predict_chunks(
    model: "Predictor", audio: Path | None, args: argparse.Namespace, prediction: "Trajectory | None" = None
) -> Iterator["Trajectory"]:
    """Yield the output of `artzoo predict` for `audio`, reusing `prediction` if it is given."""
    text, phones = resolve_transcript(model, audio, args)
    source = resolve_audio_argument(audio, args) if audio else None
    if args.tract_variables or args.frame_rate:  # medians and filters require the whole trajectory
        prediction = prediction or model.predict(source, text=text, phones=phones)
        prediction = prediction.resample(args.frame_rate) if args.frame_rate else prediction
        prediction = prediction.tract_variables() if args.tract_variables else prediction
    for chunk in [prediction] if prediction else model.predict_pieces(source, text=text, phones=phones):
        yield convert_chunk(chunk, args)
