"""`artzoo live`: print frames in real time from a microphone or raw PCM."""

import argparse
import os
import stat
import sys
from contextlib import ExitStack, closing

from artzoo.cli.audio_options import add_audio_options
from artzoo.cli.model_options import add_model_options, add_unit_options, convert_chunk, load_model
from artzoo.core.errors import InputError
from artzoo.core.parallel import limit_threads

ENCODINGS = {"s16le": "<i2", "s32le": "<i4", "f32le": "<f4", "u8": "u1"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_options(parser)
    parser.set_defaults(model="live-aai")
    parser.add_argument(
        "--microphone",
        nargs="?",
        const="",
        metavar="NAME_OR_NUMBER",
        help="record even if stdin is redirected (default device: the system's)",
    )
    parser.add_argument("-r", "--sample-rate", "--rate", type=int, metavar="HZ", help="required for stdin")
    parser.add_argument(
        "--encoding", type=str.lower, choices=ENCODINGS, default="s16le", help="of stdin (default: s16le)"
    )
    add_audio_options(parser)
    parser.add_argument("--channels", type=int, default=1, help="channel count of stdin (default: 1)")
    parser.add_argument(
        "--format", type=str.lower, choices=("csv", "jsonl"), default="csv", help="default: csv"
    )
    add_unit_options(parser)


def _print_message(message: str) -> None:
    print(f"artzoo: {message}", file=sys.stderr)


def _is_stdin_redirected() -> bool:
    """True for a pipe or a file; False for a terminal or the null device."""
    return bool(sys.stdin) and not stat.S_ISCHR(os.fstat(sys.stdin.fileno()).st_mode)


def run_command(args: argparse.Namespace) -> int:
    from artzoo.live import format_json_lines, stream_source
    from artzoo.live.microphone import Microphone
    from artzoo.live.resampling import resample_chunks
    from artzoo.live.stdin import PcmReader
    from artzoo.trajectory.base import check_frame_rate, format_chunks

    if args.frame_rate is not None:
        check_frame_rate(args.frame_rate)
    source: PcmReader | Microphone
    if args.microphone is not None or not _is_stdin_redirected():
        source = Microphone(
            args.microphone or None, args.sample_rate, _print_message, args.audio_channel or 1
        )
    elif args.sample_rate is None:
        raise InputError("--sample-rate is required for raw samples on stdin. To record, add --microphone.")
    else:
        source = PcmReader(sys.stdin.buffer, args.sample_rate, ENCODINGS[args.encoding], args.channels)  # type: ignore[arg-type]
    model = load_model(args)
    stream = model.stream(source.sample_rate, args.audio_channel if isinstance(source, PcmReader) else None)
    if args.units == "mm":
        _print_message(f"estimated millimetres. Anatomy: {model.geometry.anatomy}.")
    with ExitStack() as stack:
        stack.enter_context(
            limit_threads(1)
        )  # blocks are too small to parallelise, and idle threads spin-wait
        if isinstance(source, Microphone):
            stack.enter_context(source)
            _print_message(f"recording from {source.name} at {source.sample_rate} Hz. Press Ctrl-C to stop.")
        outputs = stack.enter_context(closing(stream_source(source, stream)))
        frames = resample_chunks(outputs, args.frame_rate) if args.frame_rate else outputs
        chunks = (convert_chunk(chunk, args) for chunk in frames if len(chunk))
        for text in format_chunks(chunks) if args.format == "csv" else format_json_lines(chunks):
            print(text, end="", flush=True)
    return int(isinstance(source, Microphone) and source.lost_audio)
