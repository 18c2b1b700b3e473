"""Discovery of speech without EMA, in the LibriSpeech, Kaldi or plain layout."""

import filecmp
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from artzoo.align.transcripts import TEXT_SUFFIXES, find_transcript
from artzoo.align.version import get_aligner_version
from artzoo.audio.io import is_audio_file
from artzoo.core.errors import InputError
from artzoo.core.filesystem import PathLike, get_cache_directory, read_text
from artzoo.core.hashing import compute_hash
from artzoo.corpora.file_index import FileIndex, get_speaker
from artzoo.phone_files import read_phones, write_textgrid
from artzoo.trajectory.sidecar import read_sidecar

LIBRISPEECH_NAME = re.compile(r"(?P<reader>\d+)-(?P<chapter>\d+)-\d+")


@dataclass(frozen=True)
class SpeechUtterance:
    speaker: str
    name: str
    audio: Path
    table_text: str | None = None  # from a Kaldi or LibriSpeech transcript table

    def read_transcript(self) -> str | None:
        text = (
            self.table_text or find_transcript(self.audio, TEXT_SUFFIXES)[0] or find_transcript(self.audio)[0]
        )
        return (text or "").strip() or None

    def resolve_phone_file(self, samples: np.ndarray) -> Path | None:
        """Return the sibling label file or else, if there is a transcript, its cached alignment to `samples`."""
        if (path := find_transcript(self.audio)[1]) or not (text := self.read_transcript()):
            return path
        key = compute_hash(samples, text, get_aligner_version())
        path = get_cache_directory() / "pretraining" / f"{key}.TextGrid"
        try:
            read_phones(path)
        except (InputError, OSError):  # absent or truncated
            from artzoo.align.aligner import align  # defers the pocketsphinx import

            write_textgrid(path, align(samples, text))
        return path


def is_same_recording(first: Path, second: Path) -> bool:
    if not (first.exists() and second.exists()):
        return first == second
    return first.samefile(second) or filecmp.cmp(first, second, shallow=False)


def read_kaldi_table(path: Path) -> dict[str, str]:
    """Parse `key value` lines. A missing file gives an empty table."""
    table: dict[str, str] = {}
    for line in filter(str.strip, read_text(path).splitlines() if path.is_file() else ()):
        key, *value = line.split(maxsplit=1)
        if key in table:
            raise InputError(f"{path}: duplicate key {key}.")
        table[key] = "".join(value).strip()
    return table


def _read_kaldi_directory(directory: Path) -> Iterator[SpeechUtterance]:
    if (directory / "segments").exists():
        raise InputError(
            f"{directory / 'segments'}: unsupported. Split the audio into one file per utterance."
        )
    texts, speakers = read_kaldi_table(directory / "text"), read_kaldi_table(directory / "utt2spk")
    for name, audio in read_kaldi_table(directory / "wav.scp").items():
        if audio.endswith("|") or not audio:
            raise InputError(
                f"{directory / 'wav.scp'}: {name} must name an audio file. Commands are not run."
            )
        if speakers and not speakers.get(name):
            raise InputError(f"{directory / 'utt2spk'}: no speaker for {name}.")
        speaker = speakers.get(name, directory.name)
        for part in (speaker, name):
            if part.startswith(".") or set(part) & set("/\\:"):
                raise InputError(f"{directory}: the ID {part!r} is not a valid file name.")
        # Kaldi paths are relative to the recipe's working directory, usually an ancestor.
        paths = [base / audio for base in (directory, *directory.parents, Path.cwd())]
        yield SpeechUtterance(speaker, name, next(filter(Path.is_file, paths), paths[0]), texts.get(name))


def _read_librispeech_texts(directory: Path) -> dict[str, str]:
    paths = sorted(directory.glob("[!.]*.trans.txt"))
    return {name: text for path in paths for name, text in read_kaldi_table(path).items()}


def _scan_source(source: Path, exclude: Path | None) -> list[SpeechUtterance]:
    index, read_texts = FileIndex(source), cache(_read_librispeech_texts)
    files = index.files if source.is_dir() else []
    if exclude and not source.resolve().is_relative_to(exclude):
        files = [path for path in files if not path.parent.resolve().is_relative_to(exclude)]
    utterances = [u for path in files if path.name == "wav.scp" for u in _read_kaldi_directory(path.parent)]
    kaldi_audio = {utterance.audio.resolve() for utterance in utterances}
    for path in filter(is_audio_file, files) if source.is_dir() else [source]:
        if path.resolve() in kaldi_audio or read_sidecar(path):  # a WAV with a sidecar is a trajectory
            continue
        text, match = read_texts(path.parent).get(path.stem), LIBRISPEECH_NAME.fullmatch(path.stem)
        speaker = get_speaker(path.parent, index.root)
        if match and (text or match["chapter"] == path.parent.name):
            speaker = match["reader"]
        utterances.append(SpeechUtterance(speaker, path.stem, path, text))
    if not utterances:
        raise InputError(f"{source}: the directory contains no audio files.")
    return utterances


def find_utterances(
    sources: Sequence[PathLike], exclude: Path | None = None
) -> dict[str, list[SpeechUtterance]]:
    """Return the sorted utterances of the files or directories `sources` by speaker, skipping `exclude`."""
    by_key: dict[tuple[str, str], SpeechUtterance] = {}
    for source in map(os.path.abspath, sources):
        for new in _scan_source(Path(source), exclude and exclude.resolve()):
            old = by_key.setdefault((new.speaker.casefold(), new.name.casefold()), new)
            if not is_same_recording(old.audio, new.audio):
                raise InputError(
                    f"{old.audio} and {new.audio} both map to {new.speaker}/{new.name}. Rename one."
                )
    by_speaker: dict[str, list[SpeechUtterance]] = {}
    for _, utterance in sorted(by_key.items()):
        by_speaker.setdefault(utterance.speaker, []).append(utterance)
    return by_speaker
