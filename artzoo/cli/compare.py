"""`artzoo compare`: overlay two recordings of one sentence."""

import argparse
import math
import sys
from pathlib import Path

from artzoo.audio.io import read_range
from artzoo.cli.audio_options import add_audio_options, resolve_audio_argument
from artzoo.cli.model_options import add_model_options, load_model, resolve_transcript
from artzoo.cli.plot_options import load_transcript
from artzoo.core.constants import CHANNELS, DEFAULT_OFFLINE_MODEL, SAMPLE_RATE
from artzoo.core.errors import InputError
from artzoo.viz.comparison import DEFAULT_CHANNELS, MAX_SECONDS, SUFFIXES, write_comparison
from artzoo.viz.plot import check_channels
from artzoo.viz.provenance import check_output
from artzoo.viz.scene import build_scene


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "audio", nargs=2, type=Path, metavar="AUDIO", help="the second is warped to the first"
    )
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="FILE", help=" ".join(SUFFIXES))
    add_audio_options(parser)
    add_model_options(parser, DEFAULT_OFFLINE_MODEL)
    parser.add_argument("--text", help="transcript (default: from a file with the audio file's stem)")
    parser.add_argument("--ipa", action="store_true", help="label phones in IPA instead of ARPAbet")
    parser.add_argument("--channels", default=",".join(DEFAULT_CHANNELS), help="default: %(default)s")
    parser.add_argument("--overwrite", action="store_true", help="replace any existing output file")
    parser.set_defaults(phones=None, start=None, end=math.inf)  # read by `load_transcript`


def run_command(args: argparse.Namespace) -> None:
    check_output(args.output, SUFFIXES, args.overwrite)
    check_channels(channels := args.channels.split(","), CHANNELS)
    recordings = [resolve_audio_argument(path, args) for path in args.audio]
    for audio in recordings:
        if len(read_range(audio, None, 0, MAX_SECONDS + 1)) > MAX_SECONDS * SAMPLE_RATE:
            raise InputError(
                f"{audio}: the duration exceeds {MAX_SECONDS} s. Compare one sentence at a time."
            )
    if (model := load_model(args)).is_autoregressive:
        raise InputError(f"{model.name} does not use the audio. Choose another model with -m.")
    trajectories = []
    for audio, path in zip(recordings, args.audio, strict=True):
        text, labels = resolve_transcript(model, path, args)
        trajectories.append(model.predict(audio, text=text, phones=labels))
    text, alignment = load_transcript(recordings[0], args.audio[0], args)
    first = build_scene(trajectories[0], recordings[0], phones=alignment, title=text, ipa=args.ipa)
    names = [path.name for path in args.audio]
    if names[0] == names[1]:
        names = [str(Path(*path.absolute().parts[-2:])) for path in args.audio]
    write_comparison(
        first, build_scene(trajectories[1], recordings[1]), names, args.output, channels, args.overwrite
    )
    print(f"Wrote {args.output}.", file=sys.stderr)
