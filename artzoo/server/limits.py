"""The server's resource limits, and the accounting of shared resources."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

MEGABYTE = 2**20


@dataclass(frozen=True)
class Limits:
    upload_bytes: int = 100 * MEGABYTE
    total_upload_bytes: int = 400 * MEGABYTE  # held in memory for all clients
    audio_seconds: float = 300  # of one upload
    transcript_characters: int = 10_000
    job_count: int = 8  # uploads that are being processed or queued
    message_bytes: int = 4 * MEGABYTE
    stream_count: int = 16
    idle_seconds: float = 30
    upload_seconds: float = 300  # to transfer one upload, or its response


class CapacityError(Exception):
    """A shared resource is exhausted. The client may retry later."""


class Quota:
    """A non-blocking counting semaphore, for use from one event loop."""

    def __init__(self, capacity: int, description: str) -> None:
        self._available, self._description = capacity, description

    @contextmanager
    def reserve_capacity(self, amount: int = 1) -> Iterator[None]:
        """Hold `amount` units for the duration of the block, or raise CapacityError."""
        if amount > self._available:
            raise CapacityError(f"The server is at its limit of {self._description}. Retry later.")
        self._available -= amount
        try:
            yield
        finally:
            self._available += amount
