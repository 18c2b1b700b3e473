"""The Edinburgh Speech Tools EST_Track format, binary and ASCII."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from artzoo.core.delimited import parse_number
from artzoo.core.errors import InputError
from artzoo.corpora.entry import CorpusEntry
from artzoo.corpora.file_index import FileIndex
from artzoo.corpora.sweep import AXES, Sweep, read_prefix

SUFFIXES = (".ema", ".est", ".trk", ".bin", ".txt")
MAGIC = b"EST_File"
MAX_CHANNELS = 4096


def parse_text_frames(data: bytes, width: int, path: Path, first_line: int = 1) -> np.ndarray:
    rows = []
    for line, text in enumerate(data.decode("utf-8-sig", "replace").splitlines(), first_line):
        if len(cells := text.split()) not in (0, width):
            raise InputError(f"{path}, line {line}: expected {width} values per frame, got {len(cells)}.")
        if cells:
            rows.append(np.array([parse_number(cell, path, line) for cell in cells]))
    return np.array(rows).reshape(-1, width)


def build_sweep(frames: np.ndarray, names: Sequence[str], path: Path) -> Sweep:
    """Each row of `frames` has a time, an optional validity flag, and channels named like `tt_x` or `T1_px`."""
    with np.errstate(invalid="ignore"):
        frames = frames.astype(np.float64)
    channels = frames[:, frames.shape[1] - len(names) :]
    if frames.shape[1] == len(names) + 2:
        channels[frames[:, 1] == 0] = np.nan
    positions: dict[str, np.ndarray] = {}
    for name, channel in zip(names, channels.T, strict=True):
        if match := re.fullmatch(r"(.+?)(?:_p?)?([xyz])", name, re.IGNORECASE):
            position = positions.setdefault(match[1], np.full((len(frames), 3), np.nan))
            position[:, AXES.index(match[2].lower())] = channel
    aliases = {name[2:]: name for name in positions if re.fullmatch(r"(?i)ch\d+", name)}
    return Sweep(path, frames[:, 0], positions, aliases)


def _parse_count(header: dict[str, str], key: str, maximum: int, path: Path) -> int:
    if not re.fullmatch("[0-9]{1,9}", value := header.get(key, "missing")) or not 0 < int(value) <= maximum:
        raise InputError(f"{path}: truncated or corrupt: header field {key} is {value[:20]}.")
    return int(value)


def read_est(path: Path) -> Sweep:
    data = path.read_bytes()
    end = re.search(rb"EST_Header_End[ \t]*\r?\n", data)
    if MAGIC not in data[:64] or not end:
        raise InputError(f"{path}: not an EST_Track file, or its header is truncated.")
    lines, body = data[: end.start()].decode("latin-1").splitlines(), data[end.end() :]
    header = {fields[0]: fields[1].strip() for line in lines if len(fields := line.split(None, 1)) == 2}
    channel_count = _parse_count(header, "NumChannels", MAX_CHANNELS, path)
    frame_count = _parse_count(header, "NumFrames", len(body), path)
    width = channel_count + 1 + (header.get("BreaksPresent", "false") != "false")
    byte_order = {"01": "<", "10": ">"}.get(header.get("ByteOrder", ""))
    if header.get("DataType") == "ascii":
        frames = parse_text_frames(body, width, path, len(lines) + 2)
    elif header.get("DataType") == "binary" and byte_order:
        frames = np.frombuffer(body, byte_order + "f4", len(body) // (4 * width) * width).reshape(-1, width)
    else:
        raise InputError(f"{path}: DataType must be ascii, or binary with a ByteOrder of 01 or 10.")
    if len(frames) != frame_count:
        raise InputError(f"{path}: truncated or corrupt: NumFrames is {frame_count}, found {len(frames)}.")
    return build_sweep(frames, [header.get(f"Channel_{index}", "") for index in range(channel_count)], path)


def match_file(path: Path, index: FileIndex) -> CorpusEntry | None:
    is_est = path.suffix.lower() == ".ema" or MAGIC in read_prefix(path, 64)
    return index.create_entry(path, read_est, from_device=True) if is_est else None
