import argparse
import sys

from artzoo.cli.plot_options import add_plot_options, load_plot_inputs
from artzoo.viz.animation import animate, check_animation


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_plot_options(parser, ".gif, .mp4 (with audio) or .html (with audio, seeking and slow motion)")
    parser.add_argument("--width", type=int, default=480, metavar="PIXELS", help="default: %(default)s")


def run_command(args: argparse.Namespace) -> None:
    check_animation(args.output, args.width, args.overwrite)
    trajectory, options = load_plot_inputs(args)
    animate(trajectory, args.output, width=args.width, overwrite=args.overwrite, **options)
    print(f"Wrote {args.output}.", file=sys.stderr)
