"""Carstens AG500 and AG501 position files."""

import re
from pathlib import Path

import numpy as np

from artzoo.core.errors import InputError
from artzoo.corpora.entry import CorpusEntry
from artzoo.corpora.file_index import FileIndex
from artzoo.corpora.sweep import Sweep, pad_to_xyz

SUFFIXES = (".pos",)
VALUES_PER_CHANNEL = 7  # x, y, z, two angles, the fit residual and one unused
AG500_CHANNELS, AG500_RATE = 12, 200.0
MAX_CHANNELS = 256


def _parse_header(data: bytes, path: Path) -> tuple[int, int, float]:
    """Return the header size in bytes, the channel count and the rate. An AG500 file has no header."""
    if not data.startswith(b"AG50x") and b"NumberOfChannels" not in data[:256]:
        return 0, AG500_CHANNELS, AG500_RATE
    signature = re.match(rb"AG50xDATA_V00[23]\n(\d{8})\n", data)
    size = int(signature[1]) if signature else 0
    channels = re.search(rb"\nNumberOfChannels=(\d{1,3})\n", data[:size])
    rate = re.search(rb"\nSamplingFrequencyHz=([1-9]\d{0,4}(\.\d+)?)\n", data[:size])
    if not (channels and rate and size <= len(data) and 0 < int(channels[1]) <= MAX_CHANNELS):
        raise InputError(f"{path}: the AG501 header is corrupt, or its version is not 2 or 3.")
    return size, int(channels[1]), float(rate[1])


def read_pos(path: Path) -> Sweep:
    data = path.read_bytes()
    header_size, channel_count, rate = _parse_header(data, path)
    if (len(data) - header_size) % (4 * VALUES_PER_CHANNEL * channel_count):
        raise InputError(f"{path}: truncated, or not a Carstens .pos file of {channel_count} channels.")
    samples = np.frombuffer(data, "<f4", offset=header_size).reshape(-1, channel_count, VALUES_PER_CHANNEL)
    positions = {str(channel + 1): pad_to_xyz(samples[:, channel]) for channel in range(channel_count)}
    for position in positions.values():
        position[(position == 0).all(axis=1)] = np.nan  # the device writes zeros for an unused channel
    return Sweep(path, np.arange(len(samples)) / rate, positions, {f"Ch{name}": name for name in positions})


def match_file(path: Path, index: FileIndex) -> CorpusEntry:
    return index.create_entry(path, read_pos, from_device=True)
