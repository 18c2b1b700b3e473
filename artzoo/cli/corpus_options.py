"""Arguments shared by the commands that read a corpus."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from artzoo.cli.job_options import parse_positive_integer
from artzoo.core.errors import InputError

if TYPE_CHECKING:
    from artzoo.corpora import Utterance

SENSOR_FLAGS = {
    "forward": ("AXIS", "the file's anterior axis: x, y or z; write a negative axis as --forward=-y"),
    "up": ("AXIS", "the file's superior axis"),
    "units": ("UNIT", "position units: mm (default), cm, m, 0.1mm, 0.01mm or um"),
    "reference": ("A,B,C", "reference sensors for head motion correction"),
    "bite_plane": ("FILE", "bite plate recording, which defines the axes and origin"),
    "bite_sensors": ("A,B,C", "bite plate sensors: the front sensor, then one or two rear sensors"),
    "audio_channel": ("N", "1-based index of the speech channel (default: downmix; 1 for NDI)"),
    "offset_ms": ("MS", "added to the EMA's times; positive if the EMA leads the audio (default: estimated)"),
    "phone_set": ("NAME", "phone set of the label files, if not ARPAbet or IPA"),
    "anatomy": ("check|trust", "trust skips sensor layout validation (default: check)"),
}


def add_corpus_options(parser: argparse.ArgumentParser, default: str | None = None) -> None:
    """Add the CORPUS argument (optional if `default` is set) and the speaker, sentence and sensor flags."""
    corpus_help = "a corpus directory, one trajectory file, or `spire` to download that corpus"
    corpus_help += " (default: %(default)s)" if default else ""
    parser.add_argument(
        "corpus", metavar="CORPUS", nargs="?" if default else None, default=default, help=corpus_help
    )
    parser.add_argument(
        "--speaker", action="append", default=[], metavar="NAME", help="select a speaker; repeatable"
    )
    parser.add_argument(
        "--sentence-pattern",
        metavar="REGEX",
        help=r"matches the sentence ID in a file stem, e.g. '_(\d+)$' (default: corpus ID, text or stem)",
    )
    add_sensor_options(parser)


def add_sensor_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("sensors and axes", "These flags override the corpus's sensors.yaml.")
    group.add_argument("--sensors", metavar="FILE|UL=8,...", help="a YAML file, or the sensor assignment")
    for name, (metavar, help_text) in SENSOR_FLAGS.items():
        parse = parse_positive_integer if name == "audio_channel" else str
        group.add_argument("--" + name.replace("_", "-"), type=parse, metavar=metavar, help=help_text)


def get_sensor_options(args: argparse.Namespace) -> dict[str, Any]:
    """Return the `sensors` argument of `read_corpus`."""
    from artzoo.corpora.sensor_config import read_sensor_config

    flags = {name: value for name in SENSOR_FLAGS if (value := getattr(args, name)) is not None}
    if not args.sensors:
        return flags
    if "=" in args.sensors and not Path(args.sensors).is_file():
        return {"sensors": args.sensors} | flags
    if not Path(args.sensors).exists():
        raise InputError(f"--sensors must be a YAML file or a list like UL=8,TT=7, got {args.sensors!r}.")
    return read_sensor_config(args.sensors) | flags


def read_corpus_from_args(args: argparse.Namespace) -> list["Utterance"]:
    """Call `read_corpus` with the arguments that `add_corpus_options` adds."""
    from artzoo.corpora import read_corpus

    return read_corpus(args.corpus, get_sensor_options(args), args.speaker, args.sentence_pattern)
