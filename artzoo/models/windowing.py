"""Splitting of long recordings into overlapping windows, in NumPy. A subclass runs the windows."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

import numpy as np

from artzoo.audio.io import Audio, read_blocks
from artzoo.core.constants import FRAME_RATE, HOP_LENGTH, SAMPLE_RATE, count_frames
from artzoo.core.phones import encode_frame_phones
from artzoo.models.batching import Clip, Phones, Window, run_in_batches
from artzoo.models.predictor import Predictor
from artzoo.trajectory.base import Trajectory

OVERLAP_FRAMES = 2 * FRAME_RATE
# The weight of the later window across the overlap. The outermost 0.5 s of each window has weight 0.
_RAMP = np.linspace(-0.5, 1.5, OVERLAP_FRAMES).clip(0, 1)
CROSSFADE = np.sin(_RAMP * np.pi / 2).astype(np.float32)[:, None] ** 2


def _split_blocks(blocks: Iterable[np.ndarray], size: int, overlap: int) -> Iterator[np.ndarray]:
    """Yield `size` samples at a time. The last window may be shorter; it exceeds `overlap` unless it is first."""
    pending, pending_count = [], 0
    for block in blocks:
        pending.append(block)
        pending_count += len(block)
        if pending_count > size:
            buffer = np.concatenate(pending)
            while len(buffer) > size:
                yield buffer[:size]
                buffer = buffer[size - overlap :]
            pending, pending_count = [buffer], len(buffer)
    yield np.concatenate(pending)


class WindowedPredictor(Predictor):
    @property
    def window_frames(self) -> int:
        return math.ceil(self.architecture.window_seconds * FRAME_RATE)

    def run_windows(self, windows: Sequence[Window]) -> list[np.ndarray]:
        """Return (frames, 12) in z units for each window."""
        raise NotImplementedError

    def _iter_windows(
        self, audio: Audio, sample_rate: int | None, text: str | None, phones: Phones
    ) -> Iterator[Window]:
        size, phone_ids = self.window_frames, None
        if self.architecture.phones:
            from artzoo.align.transcripts import resolve_timed_phones  # audio-only models skip this import

            segments, frame_count = resolve_timed_phones(audio, sample_rate, text, phones)
            phone_ids = encode_frame_phones(segments, frame_count)
        if self.architecture.features:
            blocks: Iterable[np.ndarray] = read_blocks(audio, sample_rate)
        else:  # dummy audio lets phone-only models share the loop below
            block_sizes = (min(size, frame_count - start) for start in range(0, frame_count, size))
            blocks = (np.zeros(block_size * HOP_LENGTH, np.float32) for block_size in block_sizes)
        for index, samples in enumerate(
            _split_blocks(blocks, size * HOP_LENGTH, OVERLAP_FRAMES * HOP_LENGTH)
        ):
            start = index * (size - OVERLAP_FRAMES)
            span = slice(start, start + count_frames(len(samples)))
            yield Window(samples, None if phone_ids is None else phone_ids[span])

    def _crossfade_outputs(self, outputs: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        stride, tail = self.window_frames - OVERLAP_FRAMES, np.empty(0)
        for index, values in enumerate(outputs):
            if index:
                values[:OVERLAP_FRAMES] = tail + CROSSFADE * (values[:OVERLAP_FRAMES] - tail)
            yield values[:stride]
            tail = values[stride:]
        yield tail

    def iter_value_blocks(
        self, audio: Audio, sample_rate: int | None, text: str | None, phones: Phones
    ) -> Iterator[np.ndarray]:
        windows = self._iter_windows(audio, sample_rate, text, phones)
        batch_size = max(self.batch_frames // self.window_frames, 1)
        batches = iter(lambda: list(islice(windows, batch_size)), [])
        return self._crossfade_outputs(values for batch in batches for values in self.run_windows(batch))

    def predict_batch(self, clips: Sequence[Clip]) -> list[Trajectory]:
        groups = [
            list(self._iter_windows(samples, SAMPLE_RATE, text, phones)) for samples, text, phones in clips
        ]
        windows = [window for group in groups for window in group]
        outputs = iter(run_in_batches(self.run_windows, windows, self.batch_frames))
        blocks = (list(self._crossfade_outputs(islice(outputs, len(group)))) for group in groups)
        return [self.build_trajectory(np.concatenate(values)) for values in blocks]
