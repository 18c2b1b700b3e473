"""The plain layout: CORPUS/<speaker>/<utterance>.csv, with audio, transcript and labels of the same stem."""

from contextlib import suppress
from pathlib import Path

import numpy as np

from artzoo.core.constants import SENSORS
from artzoo.core.errors import InputError
from artzoo.core.filesystem import read_text
from artzoo.corpora.entry import CorpusEntry
from artzoo.corpora.file_index import FileIndex
from artzoo.corpora.sweep import AXES, Sweep, check_file_size
from artzoo.trajectory.csv_io import build_headings, find_csv_table, read_columns, read_table_sidecar

SUFFIXES = (".csv",)
DEVICE_SUFFIXES = (".pos", ".ema", ".tsv", ".mat")
HEADINGS = build_headings(sensor + axis for sensor in SENSORS for axis in AXES)


def read_plain(path: Path) -> Sweep:
    columns = read_columns(path, HEADINGS)
    nan = np.full(len(columns["time"]), np.nan)
    positions = {name: np.column_stack([columns.get(name + axis, nan) for axis in AXES]) for name in SENSORS}
    return Sweep(path, columns["time"], positions)


def match_file(path: Path, index: FileIndex) -> CorpusEntry | None:
    if index.find_sibling_file(path, DEVICE_SUFFIXES):  # the CSV may be annotations of that recording
        with suppress(InputError):  # reading the entry reports the cause
            if not find_csv_table(read_text(check_file_size(path)).splitlines(), HEADINGS, path):
                return None
    sidecar = {key: value for key, value in read_table_sidecar(path).items() if isinstance(value, str)}
    sentence, units, model = (sidecar.get(key) or None for key in ("sentence", "units", "model"))
    return index.create_entry(path, read_plain, sentence=sentence, units=units or "mm", labelled_by=model)
