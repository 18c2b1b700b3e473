"""Loading utterances into memory, with forced alignment, validation and filtering."""

import logging
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from artzoo.core.constants import FRAME_RATE
from artzoo.core.errors import InputError
from artzoo.core.exit_status import log_failure
from artzoo.corpora.preprocessing.validation import compute_channel_statistics, validate_channel_statistics
from artzoo.corpora.utterance import ExcludedError, Recording, Utterance
from artzoo.metrics.scores import find_speech_span

Item = TypeVar("Item")
Result = TypeVar("Result")

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class LoadedUtterance:
    """An utterance with its recording in memory. `utterance.load` returns `recording` without file access."""

    utterance: Utterance
    recording: Recording
    span: slice  # frames from speech onset to offset

    @classmethod
    def from_recording(cls, utterance: Utterance, recording: Recording) -> "LoadedUtterance":
        span = find_speech_span(recording.audio, recording.phones)
        return cls(replace(utterance, load=lambda: recording), recording, span)

    @property
    def speech_values(self) -> np.ndarray:
        """The trajectory within `span`, shaped (frames, 12), in `utterance.units`."""
        return self.recording.track[self.span]


def read_each(items: Iterable[Item], read: Callable[[Item], Result]) -> Iterator[tuple[Item, Result]]:
    """Yield each item with `read(item)`. Unreadable items are logged as failures, unless all are unreadable.

    Raises:
        InputError, OSError: On exhaustion, the first item's error, if no item could be read.
    """
    errors: list[Exception] = []
    has_result = False
    for item in items:
        try:
            result = read(item)
        except ExcludedError:  # reported by the code that excluded it
            continue
        except (InputError, OSError) as error:
            errors.append(error.with_traceback(None))  # the frames hold the file's contents
            continue
        has_result = True
        yield item, result
    if errors and not has_result:
        raise errors[0]
    for failure in errors:
        log_failure(failure)


def _align_phones(utterance: Utterance, recording: Recording) -> Recording:
    if not utterance.text:
        raise InputError("the model requires phones or a transcript: add a .txt or .TextGrid of that stem.")
    from artzoo.align.aligner import align

    return replace(recording, phones=align(recording.audio, utterance.text).phones)


def load_utterances(
    utterances: Iterable[Utterance],
    *,
    require_phones: bool = False,
    min_speech_frames: int = 0,
    validate: bool = True,
) -> Iterator[LoadedUtterance]:
    """Load utterances one at a time. Those that are unreadable or fail a requirement are skipped and logged.

    Args:
        utterances: From `read_corpus`, of any number of speakers.
        require_phones: Force-align the transcript of an utterance that has no timed phones.
        min_speech_frames: Minimum number of 10 ms speech frames in which some sensor has a value.
        validate: Check that each speaker's trajectories are measured EMA in the standard frame.

    Raises:
        InputError: On exhaustion, validation failed or nothing was usable.
    """
    statistics, skip_reasons, loaded_count = [], [], 0
    for utterance, recording in read_each(utterances, lambda utterance: utterance.load()):
        if validate:
            statistics.append(compute_channel_statistics(utterance, recording.track))
        try:
            if require_phones and not recording.phones:
                recording = _align_phones(utterance, recording)
            loaded = LoadedUtterance.from_recording(utterance, recording)
            if np.isfinite(loaded.speech_values).any(axis=1).sum() < min_speech_frames:
                raise InputError(f"under {min_speech_frames / FRAME_RATE} s of speech with sensor data.")
        except InputError as error:
            skip_reasons.append(f"{utterance.name}: {error}")
            continue
        loaded_count += 1
        yield loaded
    validate_channel_statistics(statistics)
    if not loaded_count:
        raise InputError(f"No utterance can be used. {''.join(skip_reasons[:1])}".strip())
    for reason in skip_reasons:
        logger.warning("Skipped %s", reason)
