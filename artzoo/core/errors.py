"""The input error type and helpers for error messages."""

import difflib
import importlib
from collections.abc import Iterable, Sequence
from types import ModuleType


class InputError(ValueError):
    """Invalid input. The message names the file or parameter and the cause."""


def format_single_line(error: object) -> str:
    """Return the message of `error`, with each run of whitespace replaced by one space."""
    return " ".join(str(error).split())


def format_suggestion(name: str, candidates: Iterable[str]) -> str:
    """Return " Did you mean ...?" with the closest of `candidates`, or "" if none is similar to `name`."""
    by_lower_case = {candidate.lower(): candidate for candidate in candidates}
    matches = difflib.get_close_matches(name.lower(), by_lower_case, n=1, cutoff=0.5)
    return f" Did you mean {by_lower_case[matches[0]]!r}?" if matches else ""


def format_truncated_list(items: Sequence[object], limit: int) -> str:
    """Join the first `limit` items with commas and count the remainder: "a, b and 3 more"."""
    suffix = f" and {len(items) - limit} more" if len(items) > limit else ""
    return ", ".join(map(str, items[:limit])) + suffix


def import_optional(module: str, extra: str) -> ModuleType:
    """Import `module`, or raise ModuleNotFoundError naming the `extra` that installs it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        message = f'{module} is not installed. In the artzoo repository, run: pip install ".[{extra}]"'
        raise ModuleNotFoundError(message, name=module) from error
