"""mngu0 (Richmond, Hoole and King 2011), from its ema_basic package."""

import re
from dataclasses import replace
from pathlib import Path

from artzoo.core.filesystem import read_text
from artzoo.corpora.entry import CorpusEntry
from artzoo.corpora.file_index import FileIndex
from artzoo.corpora.readers.est_track import read_est
from artzoo.corpora.sweep import Sweep, read_prefix

SUFFIXES = (".ema",)


def read_mngu0(path: Path) -> Sweep:
    return read_est(path).to_midsagittal(("upperlip", "lowerlip", "jaw", "T1", "T2", "T3"), "-y", "z", 10.0)


def _read_prompt(path: Path | None) -> str | None:
    """Return the doubly quoted `iform` field of a Festival utterance file."""
    match = re.search(r'iform "((?:[^"\\]|\\.)*)"', read_text(path) if path else "")
    return match[1].replace("\\", "").strip('" ') or None if match else None


def match_file(path: Path, index: FileIndex) -> CorpusEntry | None:
    if not (match := re.fullmatch(r"mngu0_(s\d)_\d+[a-z]?", path.stem)):
        return None
    entry = index.create_entry(path, read_mngu0, f"mngu0-{match[1]}")
    if b"T1_py" not in read_prefix(path):
        return replace(entry, exclusion_reason="only the ema_basic package is synchronous with the audio")
    text = entry.text or _read_prompt(index.find_sibling_file(path, (".utt",), any_speaker=True))
    has_lab = entry.label_path and entry.label_path.suffix.lower() == ".lab"
    return replace(entry, text=text, phone_set="mngu0" if has_lab else None)
