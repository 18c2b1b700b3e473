"""An index of a corpus directory's files by stem and speaker."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

from artzoo.align.device_exports import is_device_export
from artzoo.audio.io import AUDIO_SUFFIXES
from artzoo.core.errors import InputError
from artzoo.core.filesystem import read_text, walk_files
from artzoo.corpora.entry import CorpusEntry
from artzoo.corpora.sweep import Sweep
from artzoo.phone_files import PHONE_SUFFIXES, read_lab_transcript

MAX_FILE_COUNT = 2_000_000
# Directory names that denote a file type, not a speaker.
_FILE_TYPES = re.compile(
    r"(audio|wav|ema|pos|rawpos|tsv|csv|mat|txt|text|lab|label|textgrid|track)s?|data|trans|processed"
)


@cache
def get_speaker(directory: Path, root: Path) -> str:
    """Join the names from `root` to `directory` with hyphens, omitting file type names such as `wav`."""
    parts = [part for part in directory.relative_to(root).parts if not _FILE_TYPES.fullmatch(part.lower())]
    return "-".join(parts) or root.name or "speaker"


class FileIndex:
    """Indexes every file under a directory or, given one file, its siblings of the same stem."""

    def __init__(self, source: Path) -> None:
        source.stat()  # raises FileNotFoundError
        self.root = source if source.is_dir() else source.parent
        siblings = (path for path in self.root.iterdir() if path.stem == source.stem)
        paths = list(islice(walk_files(source), MAX_FILE_COUNT + 1)) if source.is_dir() else sorted(siblings)
        if len(paths) > MAX_FILE_COUNT:
            raise InputError(f"{self.root} has over {MAX_FILE_COUNT:,} files. Pass the corpus directory.")
        self.files = [path for path in paths if path.is_file() or not path.exists()]  # keeps broken links
        self.by_stem: dict[str, list[Path]] = defaultdict(list)
        self._by_speaker: dict[tuple[str, str], list[tuple[str, Path]]] = defaultdict(list)  # with suffixes
        self._speakers: dict[str, str] = {}
        for path in self.files:
            self.by_stem[stem := path.stem].append(path)
            self._by_speaker[self._get_speaker(path), stem].append((path.suffix.lower(), path))

    def _get_speaker(self, path: Path) -> str:
        """Cached by directory name, since creating and hashing a parent Path dominates the listing."""
        if (directory := str(path).rpartition(os.sep)[0]) not in self._speakers:
            self._speakers[directory] = get_speaker(path.parent, self.root)
        return self._speakers[directory]

    def find_sibling_file(
        self, path: Path, suffixes: Sequence[str], any_speaker: bool = False
    ) -> Path | None:
        """Return the nearest file with the stem of `path`. Set `any_speaker` if stems include the speaker."""
        if any_speaker:
            siblings = [(file.suffix.lower(), file) for file in self.by_stem[path.stem]]
        else:
            siblings = self._by_speaker[self._get_speaker(path), path.stem]
        candidates = [file for suffix, file in siblings if suffix in suffixes]
        if len(candidates) > 1:
            candidates.sort(
                key=lambda f: (-len(os.path.commonpath([f, path])), suffixes.index(f.suffix.lower()))
            )
        return candidates[0] if candidates else None

    def create_entry(
        self, path: Path, reader: Callable[[Path], Sweep], speaker: str | None = None, **fields: Any
    ) -> CorpusEntry:
        """Pair `path` with its audio, transcript and labels. With `speaker`, the whole corpus is searched."""
        audio_path, label_path, text_path, lab_path = (
            self.find_sibling_file(path, suffixes, any_speaker=bool(speaker))
            for suffixes in (AUDIO_SUFFIXES, PHONE_SUFFIXES, (".txt",), (".lab",))
        )
        transcript = None
        with suppress(InputError):  # an unreadable label file is reported at load time
            transcript = read_lab_transcript(lab_path) if lab_path else None
        if transcript and label_path == lab_path:
            suffixes = [suffix for suffix in PHONE_SUFFIXES if suffix != ".lab"]
            label_path = self.find_sibling_file(path, suffixes, any_speaker=bool(speaker))
        if text_path and not is_device_export(text_path):
            transcript = read_text(text_path)
        text = " ".join((transcript or "").split()) or None
        speaker = speaker or self._get_speaker(path)
        return CorpusEntry(speaker, path, reader, audio_path, label_path, text, **fields)
