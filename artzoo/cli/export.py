"""`artzoo export`: write a model as an ONNX file."""

import argparse
import sys
from pathlib import Path

from artzoo.cli.model_options import add_model_options, load_model


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_options(parser)
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="FILE.onnx")
    parser.add_argument("--block-ms", type=int, help="block duration when streaming (default: one chunk)")
    parser.add_argument("--int8", action="store_true", help="quantise, for a faster and smaller file")
    parser.add_argument("--overwrite", action="store_true", help="replace the file if it exists")


def run_command(args: argparse.Namespace) -> None:
    from artzoo.export import export_onnx

    export_onnx(load_model(args), args.output, args.block_ms, args.overwrite, args.int8)
    print(f"Wrote {args.output} ({args.output.stat().st_size / 1e6:.1f} MB).", file=sys.stderr)
