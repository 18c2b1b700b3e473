"""Resampling from a device's sample times to the 100 Hz frame grid."""

import numpy as np

from artzoo.core.constants import FRAME_RATE
from artzoo.core.errors import InputError
from artzoo.core.masks import find_runs
from artzoo.trajectory.timing import GAP_STEP_RATIO, ROUNDING_TOLERANCE, check_times_increase

CUTOFF_HZ = 25.0
MAX_UNFILTERED_HZ = 110.0  # a clock slightly above 100 Hz causes no aliasing
MIN_RATE_HZ, MAX_RATE_HZ = 10.0, 5000.0
MAX_DURATION_SECONDS = 4 * 3600.0
MAX_GAP_SECONDS = 60.0  # allowed in addition to ten times the sampled duration
TIME_TOLERANCE = 1e-5  # rounding error of a timestamp, in seconds


def validate_times(times: np.ndarray, source: object) -> tuple[np.ndarray, float]:
    """Return `times` (with rounding error removed if the rate is constant) and the step, in seconds."""
    if not len(times):
        raise InputError(f"{source}: the trajectory has no samples.")
    times = np.asarray(times, np.float64)
    if not (valid_mask := np.abs(times) <= MAX_DURATION_SECONDS).all():
        raise InputError(
            f"{source}: the time of sample {valid_mask.argmin() + 1} is missing or exceeds "
            f"{MAX_DURATION_SECONDS / 3600:.0f} hours. Times are seconds from the start of the audio."
        )
    if len(times) == 1:
        return times, 1 / FRAME_RATE
    uniform_times, step = np.linspace(times[0], times[-1], len(times), retstep=True)
    if step > 0 and np.abs(times - uniform_times).max() <= ROUNDING_TOLERANCE * step:
        times = uniform_times
    else:
        check_times_increase(times, source)
        step = np.median(np.diff(times))
    if not MIN_RATE_HZ * 0.99 <= 1 / step <= MAX_RATE_HZ:
        raise InputError(
            f"{source}: the time step is {step:g} s, but the rate must be {MIN_RATE_HZ:g} to {MAX_RATE_HZ:g} Hz. "
            "Times are in seconds, not milliseconds or frames."
        )
    if times[-1] > MAX_GAP_SECONDS + 10 * len(times) * step:
        raise InputError(
            f"{source}: {len(times)} samples end at {times[-1]:g} s, so the trajectory is mostly empty. "
            "Times are seconds from the start of the audio."
        )
    return times, float(step)


def _apply_low_pass(values: np.ndarray, step: float) -> np.ndarray:
    from scipy.signal import butter, sosfiltfilt  # slow to import, and not needed at 100 Hz

    sections = butter(4, CUTOFF_HZ, fs=1 / step, output="sos")
    return sosfiltfilt(sections, values, padlen=min(len(values) - 1, round(0.1 / step)))


def is_on_frame_grid(times: np.ndarray) -> bool:
    return bool((np.abs(np.arange(len(times)) / FRAME_RATE - times) <= TIME_TOLERANCE).all())


def resample_to_frames(times: np.ndarray, step: float, values: np.ndarray) -> np.ndarray:
    """Sample `values` at the start of each complete 10 ms frame. No filter or interpolation crosses a gap."""
    if is_on_frame_grid(times):
        return values.astype(np.float32)
    end = times[-1] + min(step, 1 / FRAME_RATE)
    grid = np.arange(max(0, int((end + TIME_TOLERANCE) * FRAME_RATE))) / FRAME_RATE
    frames = np.full((len(grid), values.shape[1]), np.nan, np.float32)
    gap_indices = np.flatnonzero(np.diff(times) > GAP_STEP_RATIO * step) + 1
    times, values = np.insert(times, gap_indices, np.nan), np.insert(values, gap_indices, np.nan, axis=0)
    needs_filter = 1 / step > MAX_UNFILTERED_HZ
    for channel, column in zip(frames.T, values.T, strict=True):
        for start, stop in find_runs(np.isfinite(column)):
            segment = column[start:stop].astype(np.float64)
            if needs_filter and np.ptp(segment):
                segment = _apply_low_pass(segment, step)
            # Some devices timestamp their first sample one step after time 0.
            lead = step if start == 0 and needs_filter else 0
            bounds = [times[start] - lead - TIME_TOLERANCE, times[stop - 1] + TIME_TOLERANCE]
            first, last = np.searchsorted(grid, bounds)
            channel[first:last] = np.interp(grid[first:last], times[start:stop], segment)
    return frames


def count_unsampled_frames(times: np.ndarray, step: float) -> int:
    """Count the frames that precede the first sample or fall among dropped samples."""
    return int(np.isnan(resample_to_frames(times, step, np.zeros((len(times), 1)))).sum())
