"""Microphone input through PortAudio."""

import queue
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Self

import numpy as np

from artzoo.audio.io import check_sample_rate
from artzoo.core.constants import FRAME_RATE
from artzoo.core.errors import format_single_line, import_optional

BACKLOG_WARNING_BLOCKS = FRAME_RATE  # a block is 10 ms
MAX_QUEUED_BLOCKS = 60 * FRAME_RATE  # further audio is dropped, which bounds memory
READ_TIMEOUT_SECONDS = 5.0


class Microphone:
    """An AudioSource. The PortAudio callback only enqueues blocks, so a slow consumer cannot block it."""

    def __init__(
        self, device: str | None, sample_rate: int | None, warn: Callable[[str], None], audio_channel: int = 1
    ) -> None:
        try:
            sounddevice = import_optional("sounddevice", "live")
        except OSError as error:
            raise OSError("A microphone requires PortAudio. On Debian: apt install libportaudio2") from error
        self._warn, self._portaudio_error = warn, sounddevice.PortAudioError
        self._queue: queue.Queue[tuple[int, np.ndarray, bool]] = queue.Queue(MAX_QUEUED_BLOCKS)
        self._samples_recorded = self._samples_read = 0
        self._pending_blocks: Iterator[np.ndarray] = iter(())
        self._has_backlog = self.lost_audio = False
        device_id = int(device) if device and device.isdecimal() else device
        with self._translate_errors():
            info = sounddevice.query_devices(device_id, "input")
            self.name = info["name"]
            self.sample_rate = rate = check_sample_rate(sample_rate or info["default_samplerate"], self.name)
            self._stream = sounddevice.InputStream(
                rate,
                rate // FRAME_RATE,
                device_id,
                audio_channel,
                "float32",
                "low",
                callback=self._enqueue_block,
            )

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except (self._portaudio_error, ValueError) as error:
            cause = format_single_line(error).rstrip(".")
            message = f"Could not open a microphone ({cause}). `python -m sounddevice` lists the devices."
            raise OSError(message) from error

    def __enter__(self) -> Self:
        with self._translate_errors():
            self._stream.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stream.close()

    def _enqueue_block(self, samples: np.ndarray, sample_count: int, time: Any, status: Any) -> None:
        if not self._queue.full():
            self._queue.put((self._samples_recorded, samples[:, -1].copy(), status.input_overflow))
        self._samples_recorded += sample_count

    def _report_overrun(self, message: str, lost_audio: bool = True) -> None:
        self.lost_audio |= lost_audio
        self._warn(f"overrun at {self._samples_read / self.sample_rate:.2f} s: {message}")

    def _fill_gap(self, stop: int) -> Iterator[np.ndarray]:
        """Yield zeros for the dropped samples before index `stop`."""
        if (seconds := (stop - self._samples_read) / self.sample_rate) > 0:
            self._report_overrun(f"{seconds:.2f} s of audio dropped, and zero-filled to preserve timestamps.")
        for start in range(self._samples_read, stop, self.sample_rate):
            yield np.zeros(min(self.sample_rate, stop - start), np.float32)
        self._samples_read = stop

    def _unpack_block(self, start: int, samples: np.ndarray, has_overflowed: bool) -> Iterator[np.ndarray]:
        yield from self._fill_gap(start)
        if has_overflowed:
            self._report_overrun("input overflow in the audio driver; later timestamps are too early.")
        self._samples_read += len(samples)
        yield samples

    def read_block(self) -> np.ndarray:
        backlog = self._queue.qsize()
        if backlog >= BACKLOG_WARNING_BLOCKS and not self._has_backlog:
            self._report_overrun(f"the output is {backlog / FRAME_RATE:.1f} s behind.", lost_audio=False)
        self._has_backlog = backlog >= (1 if self._has_backlog else BACKLOG_WARNING_BLOCKS)
        while (samples := next(self._pending_blocks, None)) is None:
            try:
                self._pending_blocks = self._unpack_block(*self._queue.get(timeout=READ_TIMEOUT_SECONDS))
            except queue.Empty:
                raise OSError(f"{self.name}: no audio for {READ_TIMEOUT_SECONDS:g} s (timeout).") from None
        return samples

    def drain_buffer(self) -> Iterator[np.ndarray]:
        self._stream.stop()
        yield from self._pending_blocks
        while not self._queue.empty():
            yield from self._unpack_block(*self._queue.get())
        yield from self._fill_gap(self._samples_recorded)
