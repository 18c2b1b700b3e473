"""The records that every corpus reader produces."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from artzoo.core.errors import InputError
from artzoo.core.phones import Segment


class ExcludedError(InputError):
    """Raised by `Utterance.load` for data that is readable but must not be used."""


@dataclass(frozen=True)
class Recording:
    """An utterance's data. Audio and trajectory both start at time 0 and cover the same frames."""

    audio: np.ndarray  # float32, mono, 16 kHz
    track: np.ndarray  # the trajectory: float32, (frames, 12) at 100 Hz; NaN is a gap or a missing sensor
    phones: list[Segment] | None = None
    notes: tuple[str, ...] = ()  # one message per masking event


@dataclass(frozen=True)
class Utterance:
    """An utterance's metadata. Its data is read when `load` is called."""

    speaker: str
    name: str
    files: tuple[Path, ...]  # every file that `load` reads, the trajectory first
    load: Callable[[], Recording]
    text: str | None = None
    sentence: str | None = None  # sentence ID, if the corpus or a pattern defines one
    units: str = "mm"  # or "z"
    labelled_by: str | None = None  # the model that predicted the trajectory; None for measured EMA
    settings: str = ""  # the other inputs of `load` (sensor configuration, head frame), for cache keys
    trusted: bool = False  # skip sensor layout validation
    offset_ms: float | None = None  # the stated or estimated EMA offset that `load` corrects; None if unknown
