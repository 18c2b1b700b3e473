"""Parser for line-based label files (.lab in seconds, HTK, ESPS and TIMIT .phn), and time validation."""

import re
from collections.abc import Iterable, Iterator

from artzoo.core.errors import InputError
from artzoo.core.phones import Segment

MAX_SECONDS = 24 * 3600
TIMIT_RATE, HTK_RATE = 16_000, 10_000_000
OVERLAP_TOLERANCE_SECONDS = 1e-3
NUMBER_PATTERN = r"(?>[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?)"
_ROW = re.compile(rf"\s*({NUMBER_PATTERN})\s+({NUMBER_PATTERN})\s+(\S+)")  # ignores HTK's extra columns


def _parse_rows(text: str, first_line_number: int, layout: str) -> Iterator[tuple[str, ...]]:
    for line_number, line in enumerate(text.split("\n"), first_line_number):
        if row := _ROW.match(re.sub(r"(?<=\d),(?=\d)", ".", line)):
            yield row.groups()
        elif line.strip():
            raise InputError(
                f"line {line_number} should be '{layout}', but is {line.strip()[:40]!r}. "
                "If this is a transcript without times, pass it as text."
            )


def parse_lab(text: str, suffix: str) -> list[Segment]:
    """Return the labels with times in seconds. `suffix` selects the unit of integer times."""
    if header := re.search(r"^#[ \t]*$", text, re.MULTILINE):  # ESPS
        rows = list(
            _parse_rows(text[header.end() :], text.count("\n", 0, header.end()) + 1, "end colour label")
        )
        times = [0.0, *(float(end) for end, _, _ in rows)]
        return list(map(Segment, times, times[1:], (label for _, _, label in rows)))
    rows = list(_parse_rows(text, 1, "start end label"))
    is_integer = all(start.isdecimal() and end.isdecimal() for start, end, _ in rows)
    rate = 1 if not is_integer else TIMIT_RATE if suffix == ".phn" else HTK_RATE
    labels = [Segment(float(start) / rate, float(end) / rate, label) for start, end, label in rows]
    if is_integer and labels and labels[-1].end < 0.01 * len(labels):
        raise InputError(
            "the mean phone duration is under 10 ms. Integer times are 16 kHz samples in a .phn, and units "
            "of 100 ns in a .lab. Write other times in seconds, with a decimal point."
        )
    return labels


def normalise_times(labels: Iterable[tuple[float, float, str]]) -> list[Segment]:
    """Validate the order of `labels`, trim rounding overlaps and drop zero-length labels."""
    segments, previous_end = [], 0.0
    for start, end, label in labels:
        if not previous_end - OVERLAP_TOLERANCE_SECONDS <= start <= end <= MAX_SECONDS:
            raise InputError(
                f"{label[:40]!r} spans {start:g} to {end:g} s, after a label ending at {previous_end:g} s. "
                "Times must increase, from 0 to at most 24 hours."
            )
        if end > (start := max(start, previous_end)):
            segments.append(Segment(float(start), float(end), label))
            previous_end = end
    if not segments:
        raise InputError("there are no labels.")
    return segments
