"""Buffering and resampling for streaming inference, in NumPy. The model is an injected step function."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from artzoo.audio.downmix import Downmixer
from artzoo.audio.io import Audio
from artzoo.audio.resample import Resampler
from artzoo.core.constants import CHANNELS, HOP_LENGTH, SAMPLE_RATE, count_frames
from artzoo.core.errors import InputError
from artzoo.models.batching import CPU_BATCH_FRAMES
from artzoo.trajectory.base import Trajectory

# (samples, state) -> ((frames, 12), next state). The samples cover whole chunks. The initial state is {}.
StepFunction = Callable[[np.ndarray, Any], tuple[np.ndarray, Any]]


class StreamSizes(NamedTuple):
    chunk_frames: int
    delay_frames: int
    window_samples: int
    left_context_samples: int

    @property
    def latency(self) -> float:
        look_ahead_samples = self.window_samples - self.left_context_samples
        return ((self.chunk_frames - 1 + self.delay_frames) * HOP_LENGTH + look_ahead_samples) / SAMPLE_RATE


class ChunkBuffer:
    """Buffers 16 kHz samples into whole chunks, and passes them to `step`."""

    def __init__(self, step: StepFunction, sizes: StreamSizes, batch_frames: int = CPU_BATCH_FRAMES) -> None:
        self._step, self._chunk = step, sizes.chunk_frames
        self._batch_frames = max(batch_frames // self._chunk, 1) * self._chunk
        self._overlap = sizes.window_samples - HOP_LENGTH
        self._buffer = np.zeros(sizes.left_context_samples, np.float32)
        self._sample_count, self._next_frame = 0, -sizes.delay_frames
        self._state: Any = {}

    def push_samples(self, samples: np.ndarray, min_frames: int = 0) -> np.ndarray:
        """Append `samples`, and return the finalised frames once at least `min_frames` are buffered."""
        self._sample_count += len(samples)
        self._buffer = np.concatenate([self._buffer, samples])
        frame_count = (len(self._buffer) - self._overlap) // HOP_LENGTH
        return self._run_steps(frame_count - frame_count % self._chunk if frame_count >= min_frames else 0)

    def flush(self) -> np.ndarray:
        """Zero-pad the last chunk, and return the remaining frames within the audio's duration."""
        total_frames = count_frames(self._sample_count)
        pending_frame_count = total_frames - max(self._next_frame, 0)
        frame_count = total_frames - self._next_frame
        frame_count += -frame_count % self._chunk
        padding = np.zeros(frame_count * HOP_LENGTH + self._overlap - len(self._buffer), np.float32)
        self._buffer = np.concatenate([self._buffer, padding])
        return self._run_steps(frame_count)[:pending_frame_count]

    def _run_steps(self, frame_count: int) -> np.ndarray:
        values = np.empty((max(frame_count, 0), len(CHANNELS)), np.float32)
        for start in range(0, frame_count, self._batch_frames):
            stop = min(start + self._batch_frames, frame_count)
            samples = self._buffer[start * HOP_LENGTH : stop * HOP_LENGTH + self._overlap]
            values[start:stop], self._state = self._step(samples, self._state)
        delay_frames = max(-self._next_frame, 0)
        self._buffer = self._buffer[len(values) * HOP_LENGTH :]
        self._next_frame += len(values)
        return values[delay_frames:]


class Stream:
    """The state of one live recording. One model can serve many streams and threads."""

    def __init__(
        self,
        step: StepFunction,
        sizes: StreamSizes,
        sample_rate: int,
        build_trajectory: Callable[..., Trajectory],
        audio_channel: int | None = None,
    ) -> None:
        self._downmixer = Downmixer(sample_rate, audio_channel)
        self._resampler, self._buffer = Resampler(sample_rate), ChunkBuffer(step, sizes)
        self._build_trajectory, self._frame_count, self._is_flushed = build_trajectory, 0, False
        self.latency = sizes.latency + self._resampler.delay  # seconds

    def push(self, block: Audio) -> Trajectory:
        """Append `block`, shaped (samples,) or (samples, channels). Returns the finalised frames, possibly none."""
        if self._is_flushed:
            raise InputError("This stream was flushed. Open another with model.stream().")
        return self._emit_frames(self._buffer.push_samples(self._resampler.push(self._downmixer.push(block))))

    def flush(self) -> Trajectory:
        """End the stream, and return its remaining frames."""
        if self._is_flushed:
            return self._emit_frames(np.empty((0, len(CHANNELS)), np.float32))
        self._is_flushed = True
        self._downmixer.check_channels()
        values = self._buffer.push_samples(self._resampler.flush())
        return self._emit_frames(np.concatenate([values, self._buffer.flush()]))

    def _emit_frames(self, values: np.ndarray) -> Trajectory:
        trajectory = self._build_trajectory(values, self._frame_count)
        self._frame_count += len(values)
        return trajectory
