"""Numeric tables in delimited text, including spreadsheet exports."""

import csv
import re
from array import array
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from artzoo.core.errors import InputError

DELIMITERS = ",;\t| "
MAX_PREAMBLE_LINES = 50
MISSING_VALUES = frozenset({"", "nan", "na", "n/a", "#n/a", "null", "none", "--undefined--"})
FORMULA_PREFIXES = tuple("=+-@\t\r")  # a spreadsheet evaluates a cell that starts with one of these


def escape_formula(cell: str) -> str:
    """Prefix an apostrophe if a spreadsheet would evaluate `cell`."""
    return f"'{cell}" if cell.startswith(FORMULA_PREFIXES) else cell


def normalise_name(name: str) -> str:
    """Return `name` in lower case, without whitespace or punctuation."""
    return re.sub(r"[\W_]+", "", name).lower()


def parse_number(cell: str, source: object, line_number: int) -> float:
    """Parse `cell`, accepting a decimal comma. `source` and `line_number` locate it in errors."""
    text = cell.strip()
    try:
        return (
            np.nan if text.lower() in MISSING_VALUES else float(text.replace(",", ".").replace("\u2212", "-"))
        )
    except ValueError:
        message = f"{text[:40]!r} is not a number. Write a missing value as an empty cell or nan."
        raise InputError(f"{source}, line {line_number}: {message}") from None


def _split_lines(lines: Sequence[str], delimiter: str, path: Path) -> Iterator[list[str]]:
    try:
        yield from csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    except csv.Error as error:
        raise InputError(f"{path}: not a table ({error}). Check for an unmatched quotation mark.") from error


@dataclass(frozen=True)
class Table:
    """A parsed header row and the unparsed lines below it."""

    path: Path
    headings: list[str]
    body: Sequence[str]
    first_line: int
    delimiter: str

    def iter_rows(self, min_cell_count: int) -> Iterator[tuple[int, list[str]]]:
        """Yield (line number, cells) for each non-empty row. A row of the wrong length raises InputError."""
        for line_number, row in enumerate(
            _split_lines(self.body, self.delimiter, self.path), self.first_line
        ):
            if not "".join(row).strip():
                continue
            if len(row) < min_cell_count or "".join(row[len(self.headings) :]).strip():
                raise InputError(
                    f"{self.path}, line {line_number}: {len(row)} cells under {len(self.headings)} headings. "
                    "The file is truncated, a decimal comma is unquoted, or this row is not data."
                )
            yield line_number, row

    def merge_unit_row(self, is_heading: Callable[[str], bool]) -> "Table":
        """Append the first row to the headings if `is_heading` accepts the same columns with it as units."""
        row = next(_split_lines(self.body[:1], self.delimiter, self.path), [])
        headings = [f"{heading} {unit}" for heading, unit in zip(self.headings, row, strict=False)]
        if [*map(is_heading, headings)] != [*map(is_heading, self.headings)]:
            return self
        return replace(self, headings=headings, body=self.body[1:], first_line=self.first_line + 1)

    def parse_columns(self, columns: Sequence[int]) -> np.ndarray:
        """Parse the columns at the indices `columns` into an array shaped (rows, len(columns))."""
        if any(self.body):
            with suppress(ValueError):  # fast path (10x) for tables of plain numbers
                cells = np.loadtxt(self.body, delimiter=self.delimiter, comments=None, ndmin=2)
                if cells.shape[1] == len(self.headings):
                    return cells[:, columns]
        values = array("d")
        for line_number, row in self.iter_rows(max(columns) + 1):
            values.extend(parse_number(row[column], self.path, line_number) for column in columns)
        return np.array(values).reshape(-1, len(columns))


def find_table(lines: Sequence[str], is_header: Callable[[list[str]], bool], path: Path) -> Table | None:
    """Return the table below the last preamble line whose normalised cells satisfy `is_header`, or None."""
    table = None
    for line_number, line in enumerate(lines[:MAX_PREAMBLE_LINES], start=1):
        if table and sum(map(str.isdigit, line)) > sum(map(str.isalpha, line)):
            break
        for delimiter in DELIMITERS:
            headings = next(_split_lines([line], delimiter, path), [])
            if is_header([normalise_name(heading) for heading in headings]):
                if not table or headings != table.headings:
                    table = Table(path, headings, lines[line_number:], line_number + 1, delimiter)
                break
    return table
