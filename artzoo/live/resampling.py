"""Frame rate conversion of a stream, by linear interpolation. An anti-aliasing filter would add latency."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from artzoo.trajectory.base import Trajectory
from artzoo.trajectory.sampling import FRAME_TOLERANCE, round_up_frame


def _sample_frames(source: Trajectory, start: int, stop: int, rate: float) -> Trajectory:
    return replace(
        source, values=source.interpolate(np.arange(start, stop) / rate), rate=rate, first_frame=start
    )


def resample_chunks(chunks: Iterable[Trajectory], rate: float) -> Iterator[Trajectory]:
    """Yield the frames at times i / `rate`, each as soon as `chunks` has reached its time. Chunks may be empty."""
    last_frame, start = None, 0
    for chunk in filter(len, chunks):
        source = chunk if last_frame is None else last_frame.followed_by(chunk)
        last_frame = source.crop(source.times[-1])
        stop = math.floor(source.times[-1] * rate + FRAME_TOLERANCE) + 1
        yield _sample_frames(source, start, stop, rate)
        start = stop
    if last_frame is not None:  # held to the end of its period
        yield _sample_frames(
            last_frame, start, round_up_frame((last_frame.first_frame + 1) * rate / last_frame.rate), rate
        )
