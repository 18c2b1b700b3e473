"""Conversion of a table's time column to frames at a constant rate."""

import numpy as np

from artzoo.core.constants import FRAME_RATE
from artzoo.core.errors import InputError
from artzoo.trajectory.sampling import interpolate_frames, round_up_frame

ROUNDING_TOLERANCE = 0.3  # of a timestamp, in frames
GAP_STEP_RATIO = 1.6  # a step this many frames long indicates dropped rows
MAX_GAP_SECONDS, MAX_RATE = 60, 5000  # these limit the frames that a few rows can expand to


def check_times_increase(times: np.ndarray, source: object) -> None:
    """Raise InputError, naming `source`, unless `times` in seconds are strictly increasing."""
    if len(invalid := np.flatnonzero(np.diff(times) <= 0)):
        raise InputError(
            f"{source}: time goes from {times[invalid[0]]:g} to {times[invalid[0] + 1]:g} s, but must be "
            "strictly increasing. Sort the rows, remove duplicates, or save times with more decimals."
        )


def _infer_rate(times: np.ndarray, stored_rate: float | None, source: object) -> float:
    if len(times) == 1:
        return stored_rate or FRAME_RATE
    uniform_times, step = np.linspace(times[0], times[-1], len(times), retstep=True)
    if not (step > 0 and np.abs(times - uniform_times).max() <= ROUNDING_TOLERANCE * step):
        check_times_increase(times, source)
        steps = np.diff(times)
        step = steps[steps < GAP_STEP_RATIO * np.median(steps)].mean()
    rate = 1 / float(step)
    for candidate in (stored_rate, round(rate)):
        if candidate and abs(candidate / rate - 1) * len(times) < 0.25:  # the drift, in frames
            rate = candidate
            break
    if not 1 < rate <= MAX_RATE and rate != stored_rate:
        raise InputError(
            f"{source}: the time step is {step:g} s. Times are in seconds, not milliseconds or frames."
        )
    return rate


def convert_to_frames(
    times: np.ndarray, values: np.ndarray, stored_rate: float | None, source: object
) -> tuple[np.ndarray, float, int]:
    """Return (frames, channels) at the table's own rate, that rate in Hz, and the index of the first frame.

    Rows between frame times are interpolated linearly, and dropped rows become NaN.
    """
    if not np.isfinite(times).all():
        raise InputError(f"{source}: the time of data row {np.isfinite(times).argmin() + 1} is missing.")
    rate = _infer_rate(times, stored_rate, source)
    positions = times * rate
    if positions[-1] - positions[0] > MAX_GAP_SECONDS * rate + 10 * len(times):
        raise InputError(f"{source}: {len(times)} rows end at {times[-1]:g} s, so the table is mostly gaps.")
    if (
        np.abs(positions - np.rint(positions)).max() < ROUNDING_TOLERANCE
        and np.diff(np.rint(positions)).all()
    ):
        positions = np.rint(positions)
    first_frame = round_up_frame(positions[0])
    frames = np.arange(first_frame, max(1 - round_up_frame(-positions[-1]), first_frame + 1))
    row_indices = np.interp(frames, positions, np.arange(len(times)))
    follows_gap = np.diff(positions, prepend=positions[0]) > GAP_STEP_RATIO
    is_in_gap = follows_gap[np.ceil(row_indices).astype(int)] & (row_indices % 1 > 0)
    return interpolate_frames(values, np.where(is_in_gap, -1, row_indices)), rate, first_frame
