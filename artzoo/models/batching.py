"""Grouping of windows and short clips into batches."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from artzoo.core.constants import FRAME_RATE, count_frames
from artzoo.core.filesystem import PathLike
from artzoo.core.phones import Segment

CPU_BATCH_FRAMES = 15 * FRAME_RATE  # larger batches exceed the CPU cache
GPU_BATCH_FRAMES = 300 * FRAME_RATE
MAX_PADDING_RATIO = 2  # of a batch's longest row to its shortest

Phones = PathLike | Sequence[str] | Sequence[Segment] | None  # a label file, phone names or timed phones


class Clip(NamedTuple):
    """The inputs of one `predict` call."""

    samples: np.ndarray | None  # mono float32 at 16 kHz
    text: str | None = None
    phones: Phones = None


class Window(NamedTuple):
    """One row of a batch."""

    samples: np.ndarray  # mono float32 at 16 kHz
    phone_ids: np.ndarray | None = None  # one per frame


def run_in_batches(
    run_windows: Callable[[Sequence[Window]], list[np.ndarray]], windows: Sequence[Window], batch_frames: int
) -> list[np.ndarray]:
    """Call `run_windows` on batches of similar length, and return the outputs in the order of `windows`."""
    lengths = [count_frames(len(window.samples)) for window in windows]
    pending, outputs = sorted(range(len(windows)), key=lambda index: -lengths[index]), dict[int, np.ndarray]()
    while pending:
        longest = lengths[pending[0]]
        batch = [
            i for i in pending[: batch_frames // longest or 1] if lengths[i] * MAX_PADDING_RATIO >= longest
        ]
        outputs.update(zip(batch, run_windows([windows[index] for index in batch]), strict=True))
        pending = pending[len(batch) :]
    return [outputs[index] for index in range(len(windows))]
