import argparse
import sys
from pathlib import Path

from matplotlib.figure import Figure

from artzoo.cli.audio_options import resolve_audio_argument
from artzoo.cli.model_options import load_model, resolve_transcript
from artzoo.cli.plot_options import add_plot_options, load_plot_inputs, load_transcript, warn_on_input_error
from artzoo.core.errors import InputError
from artzoo.trajectory.base import Trajectory
from artzoo.viz import plot_attention, plot_trajectory
from artzoo.viz.figures import METADATA_KEYS, save_figure
from artzoo.viz.provenance import check_output


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_plot_options(parser, ".png, .svg or .pdf")
    parser.add_argument("--measured", type=Path, metavar="FILE", help="reference EMA (default: AUDIO.csv)")
    parser.add_argument(
        "--channels", type=lambda names: names.split(","), metavar="TTy,...", help="default: all"
    )
    parser.add_argument("--units", choices=("z", "mm"), help="default: z, or those of the trajectory file")
    parser.add_argument("--tract-variables", action="store_true", help="apertures and constrictions, in mm")
    parser.add_argument("--attention", action="store_true", help="plot attention over phones (with -m phn)")


def _load_measured(audio: Path | None, measured_path: Path | None) -> Trajectory | None:
    if measured_path:
        return Trajectory.read(measured_path)
    if audio and (path := audio.with_suffix(".csv")).is_file():
        from artzoo.corpora.preprocessing.validation import is_typical_adult

        with warn_on_input_error("measured EMA"):
            if (trajectory := Trajectory.read(path)).model:
                return None
            # `artzoo predict --units mm > speech.csv` writes an estimate without a sidecar.
            if is_typical_adult(trajectory.get_positions().mean(0)):
                raise InputError(
                    f"{path}: the channel means match the typical adult's, so it is probably an estimate. "
                    "Pass --measured to plot it."
                )
            return trajectory
    return None


def _build_figure(args: argparse.Namespace) -> Figure:
    if args.attention:
        model, audio = load_model(args), next(iter(args.files), None)
        measured = _load_measured(audio, args.measured)
        source = resolve_audio_argument(audio, args) if audio else None
        alignment = load_transcript(source, audio, args)[1] if measured is not None else None
        text, phones = resolve_transcript(model, audio, args)
        return plot_attention(
            model, text, phones, measured=measured, boundaries=alignment.phones if alignment else ()
        )
    trajectory, options = load_plot_inputs(args)
    if args.tract_variables:
        trajectory = trajectory.tract_variables()
    elif args.units:
        trajectory = trajectory.in_mm() if args.units == "mm" else trajectory.in_z()
    audio_path = options["audio"].path if options["audio"] and trajectory.model else None
    measured = _load_measured(audio_path, args.measured)
    return plot_trajectory(trajectory, measured=measured, channels=args.channels, **options)


def run_command(args: argparse.Namespace) -> None:
    check_output(args.output, METADATA_KEYS, args.overwrite)
    save_figure(_build_figure(args), args.output, args.overwrite)
    print(f"Wrote {args.output}.", file=sys.stderr)
