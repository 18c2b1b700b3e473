"""Real-time inference on audio from a pipe or a microphone."""

import json
import signal
from collections.abc import Generator, Iterable, Iterator
from typing import TYPE_CHECKING, Protocol

import numpy as np

from artzoo.core.errors import InputError
from artzoo.trajectory.base import Trajectory

if TYPE_CHECKING:
    from artzoo.models.stream import Stream


class AudioSource(Protocol):
    def read_block(self) -> np.ndarray | None:
        """Block until samples are available. Returns None at the end of the input."""

    def drain_buffer(self) -> Iterator[np.ndarray]:
        """Stop recording, and yield the unread samples."""


def _read_until_signal(source: AudioSource) -> Iterator[np.ndarray]:
    """A first SIGINT or SIGTERM interrupts a blocking read, but is deferred while a block is processed."""
    is_reading = stop_requested = False

    def handle_signal(*_: object) -> None:
        nonlocal stop_requested
        if is_reading or stop_requested:
            raise KeyboardInterrupt
        stop_requested = True

    handlers = {number: signal.signal(number, handle_signal) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        while True:
            is_reading = True
            block = None if stop_requested else source.read_block()
            is_reading = False
            if block is None:
                break
            yield block
    except KeyboardInterrupt:
        pass
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    yield from source.drain_buffer()


def stream_source(source: AudioSource, stream: "Stream") -> Generator[Trajectory, None, None]:
    """Push each block of `source` to `stream`, and flush at the end of input, on a signal or on an error."""
    try:
        for block in _read_until_signal(source):
            yield stream.push(block)
    except (InputError, OSError):
        yield stream.flush()
        raise
    yield stream.flush()


def format_json_lines(chunks: Iterable[Trajectory]) -> Iterator[str]:
    """Yield each chunk as JSON Lines: one object per frame, keyed by `time` and the channel names. NaN is null."""
    for chunk in chunks:
        names, table = ("time", *chunk.channels), np.column_stack([chunk.times, chunk.values]).round(5)
        rows = np.ma.masked_invalid(table).tolist()
        yield "".join(json.dumps(dict(zip(names, row, strict=True))) + "\n" for row in rows)
