"""NDI Wave .tsv files, in both dialects. Column names repeat, so columns are located by index."""

import re
from array import array
from pathlib import Path

import numpy as np

from artzoo.core.delimited import Table, find_table, normalise_name, parse_number
from artzoo.core.errors import InputError
from artzoo.core.filesystem import read_text
from artzoo.corpora.entry import CorpusEntry
from artzoo.corpora.file_index import FileIndex
from artzoo.corpora.sweep import Sweep, read_prefix

SUFFIXES = (".tsv", ".csv")
TIME_COLUMNS = ("wavtime", "audiotimes", "audiotime")
QUATERNION_FIRST = ["q0", "qx", "qy", "qz", "tx", "ty", "tz"]
POSITION_FIRST = ["xmm", "ymm", "zmm", "q0", "qx", "qy", "qz"]
VALID_STATE = re.compile(r"ok|55([.,]0*)?", re.IGNORECASE)  # other states can have finite, invalid values
MISSING_THRESHOLD = -1e28  # the device writes a lower value for a missing sample


def _find_sensor_columns(table: Table) -> dict[str, list[int]]:
    """Return each sensor's column indices: state, x, y, z and the quaternion."""
    names = [normalise_name(heading) for heading in table.headings]
    columns: dict[str, list[int]] = {}
    for index, name in enumerate(names):
        following = names[index + 1 : index + 8]
        if name == "state" and following == QUATERNION_FIRST:
            sensor, offsets = table.headings[index - 2].strip(), [0, 5, 6, 7, 1, 2, 3, 4]
        elif (match := re.fullmatch(r"sensor(\d+)status", name)) and following == POSITION_FIRST:
            sensor, offsets = match[1], list(range(8))
        elif name.endswith(("state", "status")):
            raise InputError(f"{table.path}: unexpected column order after {table.headings[index]!r}.")
        else:
            continue
        columns[str(len(columns) + 1) if sensor in columns else sensor] = [index + step for step in offsets]
    if not columns:
        raise InputError(f"{table.path}: the header has no sensor columns.")
    return columns


def read_tsv(path: Path) -> Sweep:
    lines = read_text(path).splitlines()
    table = find_table(lines, lambda names: len(names) > 1 and any(n in TIME_COLUMNS for n in names), path)
    if table is None:
        raise InputError(f"{path}: no NDI Wave header was found. Expected Wav Time or AudioTime[s].")
    sensors = _find_sensor_columns(table)
    time_index = next(i for i, name in enumerate(table.headings) if normalise_name(name) in TIME_COLUMNS)
    times, values = array("d"), array("d")
    for line, row in table.iter_rows(max(time_index, *map(max, sensors.values())) + 1):
        times.append(parse_number(row[time_index], path, line))
        for state_index, *indices in sensors.values():
            is_valid = VALID_STATE.fullmatch(row[state_index].strip())
            values.extend([parse_number(row[i], path, line) for i in indices] if is_valid else [np.nan] * 7)
    samples = np.array(values).reshape(len(times), len(sensors), 7)
    samples[samples < MISSING_THRESHOLD] = np.nan
    aliases = {f"Sensor {name}" if name.isdecimal() else str(i): name for i, name in enumerate(sensors, 1)}
    positions = {name: samples[:, index, :3] for index, name in enumerate(sensors)}
    orientations = {name: samples[:, index, 3:] for index, name in enumerate(sensors)}
    return Sweep(path, np.array(times), positions, aliases, orientations)


def match_file(path: Path, index: FileIndex) -> CorpusEntry | None:
    prefix = read_prefix(path).lower()  # the substring test skips the slower search for a plain CSV
    if b"q0" not in prefix or not re.search(rb"(?s)(wav|audio)[ _]?time.*q0", prefix):
        return None
    return index.create_entry(path, read_tsv, from_device=True, audio_channel=1)  # channel 2 is a sync signal
