"""The Haskins Production Rate Comparison (Tiede et al. 2017)."""

import re
from pathlib import Path

from artzoo.corpora.entry import CorpusEntry
from artzoo.corpora.file_index import FileIndex
from artzoo.corpora.readers.mview import attach_embedded_data, read_mview
from artzoo.corpora.sweep import Sweep

SUFFIXES = (".mat",)


def read_hprc(path: Path) -> Sweep:
    return read_mview(path).to_midsagittal(("UL", "LL", "JAW", "TT", "TB", "TR"), "x", "z")


def match_file(path: Path, index: FileIndex) -> CorpusEntry | None:
    if not (match := re.fullmatch(r"([FM]\d\d)_B\d+_S\d+_R\d+_[NF]", path.stem)):
        return None
    # The file is read here because only its embedded text identifies the sentence.
    return attach_embedded_data(index.create_entry(path, read_hprc, f"hprc-{match[1]}"))
