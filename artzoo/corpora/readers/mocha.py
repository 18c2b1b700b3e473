"""MOCHA-TIMIT (Wrench 1999)."""

import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from artzoo.core.errors import InputError
from artzoo.core.filesystem import read_text
from artzoo.corpora.entry import CorpusEntry
from artzoo.corpora.file_index import FileIndex
from artzoo.corpora.readers.est_track import MAGIC, build_sweep, parse_text_frames, read_est
from artzoo.corpora.sweep import Sweep, check_file_size, read_prefix

SUFFIXES = (".ema",)
# Channel order of text exports, which have no header.
COLUMNS = "ui_x li_x ul_x ll_x tt_x ui_y li_y ul_y ll_y tt_y tb_x td_x v_x - bn_x tb_y td_y v_y - bn_y"
CORRUPT_FILES = {"msak0_118": "tongue tip", "msak0_268": "audio"}  # from the corpus's README


def read_mocha(path: Path) -> Sweep:
    if MAGIC in read_prefix(path, 64):
        sweep = read_est(path)
    else:
        names = COLUMNS.split()
        sweep = build_sweep(parse_text_frames(path.read_bytes(), len(names) + 2, path), names, path)
    return sweep.to_midsagittal(("ul", "ll", "li", "tt", "tb", "td"), "-x", "y", 0.01)


def _find_prompt(number: str, index: FileIndex) -> str | None:
    for path in index.by_stem["mocha-timit"]:
        with suppress(InputError):  # any suffix, so the file may be binary
            if match := re.search(rf"(?m)^\s*{number}\.[ \t]*(\S.*)", read_text(check_file_size(path))):
                return match[1].strip()
    return None


def match_file(path: Path, index: FileIndex) -> CorpusEntry | None:
    if not (match := re.fullmatch(r"([fm][a-z]{3}\d)_(\d{3}|palate)", path.stem)):
        return None
    entry = index.create_entry(path, read_mocha, f"mocha-{match[1]}")
    if match[2] == "palate":
        return replace(entry, exclusion_reason="palate trace, not speech")
    if path.stem in CORRUPT_FILES:
        return replace(entry, exclusion_reason=f"its {CORRUPT_FILES[path.stem]} is reported to be corrupt")
    text = entry.text or _find_prompt(match[2], index)
    has_lab = entry.label_path and entry.label_path.suffix.lower() == ".lab"
    return replace(entry, text=text, sentence=str(int(match[2])), phone_set="mocha" if has_lab else None)
