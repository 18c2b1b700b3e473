"""A disk cache for small results that are slow to compute."""

import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from artzoo.core.filesystem import write_json


def load_or_compute_json(path: Path, compute: Callable[[], Any]) -> Any:
    """Return the value stored at `path`. If it is absent or damaged, store and return `compute()`."""
    with suppress(OSError, ValueError):
        return json.loads(path.read_bytes())
    value = compute()
    with suppress(OSError):  # a read-only cache costs only time
        write_json(path, value)
    return value
