"""The recordings that `artzoo measure` reads: audio files, or the entries of an EMA corpus."""

import argparse
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from artzoo.audio.io import is_audio_file
from artzoo.cli.audio_options import STDIN_PATH
from artzoo.cli.corpus_options import get_sensor_options
from artzoo.cli.file_jobs import make_absolute, plan_jobs
from artzoo.core.errors import InputError
from artzoo.corpora.discovery import list_entries
from artzoo.corpora.entry import CorpusEntry
from artzoo.corpora.file_index import get_speaker

SUFFIX = ".TextGrid"
AUDIO_OPTIONS = {"audio_channel", "phone_set"}  # the sensor options that also apply without --measured


class Source(NamedTuple):
    audio_path: Path
    alignment_path: Path  # relative to --alignments and --save-alignments
    speaker: str
    is_in_root: bool  # if so, `speaker` is only the name of the input directory
    entry: CorpusEntry | None = None  # with --measured

    def name_speaker(self, tier_speaker: str) -> str:
        """Combine the directory's speaker with the one that a tier's name gives, if any."""
        if not tier_speaker:
            return self.speaker
        return tier_speaker if self.is_in_root else f"{self.speaker}-{tier_speaker}"


def _find_root(inputs: Sequence[Path]) -> Path:
    return Path(
        os.path.commonpath([make_absolute(path if path.is_dir() else path.parent) for path in inputs])
    )


def _list_measured(args: argparse.Namespace, root: Path) -> Iterator[Source]:
    for path in dict.fromkeys(args.audio):
        is_plain_audio = is_audio_file(path) and path.with_suffix(".csv").is_file()
        for entry in list_entries(
            path.with_suffix(".csv") if is_plain_audio else path, get_sensor_options(args)
        ):
            audio_path = entry.audio_path or entry.path
            if entry.part_name or not audio_path.is_relative_to(root):
                raise InputError(
                    f"{path}: an utterance is not an audio file there. Run `artzoo convert` first."
                )
            speaker = entry.speaker if len(args.audio) == 1 else get_speaker(audio_path.parent, root)
            yield Source(
                audio_path if path.is_absolute() else Path(os.path.relpath(audio_path)),
                audio_path.relative_to(root).with_suffix(SUFFIX),
                speaker,
                speaker == get_speaker(root, root),
                entry,
            )


def list_sources(args: argparse.Namespace, failures: list[Exception]) -> list[Source]:
    """List the recordings of `args.audio`, and append rejected inputs to `failures`."""
    if STDIN_PATH in args.audio:
        raise InputError(
            "measure finds each transcript by the audio file's stem, so it cannot read standard input."
        )
    root = _find_root(args.audio)
    if args.measured:
        return list(_list_measured(args, root))
    if names := sorted(get_sensor_options(args).keys() - AUDIO_OPTIONS):
        raise InputError(f"--{names[0].replace('_', '-')} describes EMA files, so it requires --measured.")
    sources = []
    for audio_path, alignment_path in plan_jobs(args.audio, Path(), SUFFIX, failures):
        speaker = get_speaker(make_absolute(audio_path).parent, root)
        sources.append(Source(audio_path, alignment_path, speaker, speaker == get_speaker(root, root)))
    return sources
