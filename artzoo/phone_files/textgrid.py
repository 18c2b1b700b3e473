"""Praat TextGrid parser and writer. praatio's parser is not used, since it accepts truncated files."""

import re
from collections.abc import Iterator, Mapping, Sequence

from praatio import textgrid

from artzoo.core.errors import InputError, format_suggestion
from artzoo.core.filesystem import PathLike, atomic_write
from artzoo.core.phones import SILENCE, Alignment, Segment
from artzoo.phone_files.lab import NUMBER_PATTERN, normalise_times

# Quoted strings and free-standing numbers: the token sequence is the same in the long and short formats.
_TOKEN = re.compile(rf'"((?:[^"]++|"")*+)"|(?<![^\s=])({NUMBER_PATTERN})(?!\S)|![^\n]*')
PHONE_TIER = re.compile(r"(.* - )?(phones?|phonemes?|phonetic|phon|mau)", re.IGNORECASE)


def parse_interval_tiers(text: str) -> Iterator[tuple[str, list[Segment]]]:
    if not re.match(r'\s*(File type = )?"ooTextFile[^"]*"\s+(Object class = )?"TextGrid"', text):
        raise InputError("not a TextGrid in text format. In Praat, choose Save as text file.")
    tokens = (match for match in _TOKEN.finditer(text) if match.lastindex)

    def read_token(kind: str) -> str:
        if (match := next(tokens, None)) is None:
            raise InputError("the TextGrid is truncated.")
        token = match[1 if kind == "string" else 2]
        if token is None or (kind == "count" and not re.fullmatch(r"\d{1,9}", token)):
            line = text.count("\n", 0, match.start()) + 1
            raise InputError(f"malformed TextGrid: expected a {kind} on line {line}, got {match[0][:40]!r}.")
        return token.replace('""', '"')

    def read_tokens(*kinds: str) -> list[str]:
        return [read_token(kind) for kind in kinds]

    header = ("string", "string", "number", "number", "count")  # of the file and of each tier
    for _ in range(int(read_tokens(*header)[-1])):
        tier_class, name, _, _, count = read_tokens(*header)
        time_fields = ["number"] * (2 if tier_class == "IntervalTier" else 1)
        rows = [read_tokens(*time_fields, "string") for _ in range(int(count))]
        if tier_class == "IntervalTier":
            yield name.strip(), [Segment(float(start), float(end), label) for start, end, label in rows]
    if next(tokens, None):
        raise InputError("malformed TextGrid: it contains more labels than it declares.")


def parse_phone_tier(text: str, tier: str | None) -> tuple[str, list[Segment]]:
    """Return the name and labels of the interval tier `tier` or, for None, of the only phone tier."""
    tiers = list(parse_interval_tiers(text))
    pattern = PHONE_TIER if tier is None else re.compile(re.escape(tier.strip()), re.IGNORECASE)
    matches = [(name, labels) for name, labels in tiers if pattern.fullmatch(name)]
    if len(matches) == 1:
        return matches[0]
    names = [name for name, _ in tiers]
    raise InputError(
        f"{len(matches)} interval tiers match {tier or 'phones'!r}.{format_suggestion(tier or '', names)} "
        f"Keep one named 'phones', or pass read_phones a tier from: {', '.join(map(repr, names[:20]))}."
    )


def write_textgrid(path: PathLike, labels: Alignment | Sequence[Segment]) -> None:
    """Write a long-format UTF-8 TextGrid atomically.

    Args:
        path: The output file.
        labels: Times in seconds for the tier `phones` and, from an alignment, `words`. Pauses are left empty.
    """
    phones, words = (labels.phones, labels.words) if isinstance(labels, Alignment) else (labels, [])
    tiers = {"words": normalise_times(words)} if words else {}
    tiers["phones"] = normalise_times(
        (start, end, "" if name == SILENCE else name) for start, end, name in phones
    )
    write_tiers(path, tiers)


def write_tiers(path: PathLike, tiers: Mapping[str, Sequence[Segment]], min_seconds: float = 0) -> None:
    """Write non-empty interval `tiers` atomically, as a TextGrid that lasts at least `min_seconds`."""
    end = max(min_seconds, *(entries[-1].end for entries in tiers.values()))
    grid = textgrid.Textgrid()
    for name, entries in tiers.items():
        grid.addTier(textgrid.IntervalTier(name, entries, 0, end))
    with atomic_write(path) as temporary_path:
        grid.save(str(temporary_path), format="long_textgrid", includeBlankSpaces=True)
