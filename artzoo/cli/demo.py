import argparse
from pathlib import Path

from artzoo.align.transcripts import resolve_timed_phones
from artzoo.cli.model_options import add_model_options, load_model
from artzoo.core.constants import DEFAULT_OFFLINE_MODEL
from artzoo.core.filesystem import read_text
from artzoo.trajectory.sidecar import check_replaceable
from artzoo.viz import animate, save_figure
from artzoo.viz.provenance import check_output
from artzoo.zoo.catalogue import PACKAGE_DIRECTORY

DEMO_PATH = PACKAGE_DIRECTORY / "assets" / "demo.flac"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_options(parser, DEFAULT_OFFLINE_MODEL)
    parser.add_argument(
        "-o", "--output", type=Path, default="artzoo-demo", metavar="DIRECTORY", help="default: %(default)s"
    )


def run_command(args: argparse.Namespace) -> None:
    csv_path, png_path, html_path = (args.output / f"demo{suffix}" for suffix in (".csv", ".png", ".html"))
    check_replaceable(csv_path)
    for path in (png_path, html_path):
        check_output(path, [path.suffix])

    model, text = load_model(args), read_text(DEMO_PATH.with_suffix(".txt")).strip()
    audio = None if model.is_autoregressive else DEMO_PATH  # generated timing does not match the recording
    phones = resolve_timed_phones(audio, None, text, None)[0] if audio else None
    trajectory = model.predict(audio, text=text, phones=phones).in_mm()
    trajectory.save(csv_path)
    save_figure(trajectory.plot(audio, text=text, phones=phones), png_path)
    animate(trajectory, html_path, audio, text=text, phones=phones)

    print(f'"{text}"\n{len(trajectory)} frames at {trajectory.rate:g} Hz, {trajectory.description}.')
    print(f"\n{csv_path}   the {len(trajectory.channels)} channels")
    print(f"{png_path}   the channels under a spectrogram")
    print(f"{html_path}  vocal tract animation: open it in a browser")
    print("\nFor your own recording: artzoo predict speech.wav -o speech.csv")
