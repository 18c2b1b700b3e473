"""The audio arguments shared by the commands that read recordings."""

import argparse
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from artzoo.cli.job_options import parse_positive_integer
from artzoo.core.errors import InputError

if TYPE_CHECKING:
    from artzoo.audio.source import AudioInput

STDIN_PATH = Path("-")


def add_audio_options(parser: argparse.ArgumentParser) -> None:
    channel_help = "1-based index of the speech channel; required if the channels carry different signals"
    parser.add_argument("--audio-channel", type=parse_positive_integer, metavar="N", help=channel_help)


def resolve_audio_argument(path: Path, args: argparse.Namespace) -> "AudioInput":
    """Bind the file `path`, or standard input for "-", to `args.audio_channel`. Call it once per input."""
    from artzoo.audio.source import resolve_audio

    if path != STDIN_PATH:
        return resolve_audio(path, audio_channel=args.audio_channel)
    if sys.stdin is None or sys.stdin.isatty():
        raise InputError("- reads an audio file from standard input, which is not redirected.")
    return replace(resolve_audio(sys.stdin.buffer, audio_channel=args.audio_channel), name="standard input")
