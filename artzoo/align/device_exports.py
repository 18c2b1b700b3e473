"""Detection of articulograph text exports, which have the file name of a transcript."""

import re
from pathlib import Path

PREFIX_BYTES = 16_384
MIN_COLUMNS, MIN_CELLS = 6, 72  # a transcript may also consist of numbers, but not of a table of them
_NUMBER = re.compile(rb"[-+]?(\d+\.?\d*(e[-+]?\d+)?|nan|inf)", re.IGNORECASE)


def is_device_export(path: Path) -> bool:
    """Return whether the text file is an EST_Track, or a table of samples with or without a header."""
    with path.open("rb") as file:
        prefix = file.read(PREFIX_BYTES).replace(b"\0", b"")  # reduces UTF-16 digits to ASCII
    if re.match(rb"\W*(EST_File|Ch1_X)", prefix):
        return True
    rows = [cells for line in prefix.splitlines() if (cells := re.findall(rb"[^\s,;]+", line))]
    sizes = [len(row) for row in rows if len(row) >= MIN_COLUMNS and all(map(_NUMBER.fullmatch, row))]
    return len(sizes) > 1 and sum(sizes) >= max(MIN_CELLS, sum(map(len, rows)) / 2)
