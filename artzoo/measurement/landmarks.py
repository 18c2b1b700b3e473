"""Gesture landmarks from the tangential velocity of one sensor, after mview's `lp_findgest`."""

from dataclasses import replace
from itertools import pairwise
from math import nan
from typing import NamedTuple

import numpy as np
from scipy.signal import find_peaks

from artzoo.core.constants import CHANNELS
from artzoo.core.masks import find_runs
from artzoo.core.phones import Segment
from artzoo.trajectory import Trajectory
from artzoo.trajectory.sampling import apply_low_pass

_PHONES_BY_SENSOR = {"LL": "P B M F V W", "TT": "T D N S Z TH DH L R SH ZH CH JH", "TB": "Y", "TD": "K G NG"}
ARTICULATORS = {phone: sensor for sensor, phones in _PHONES_BY_SENSOR.items() for phone in phones.split()}
ANTERIOR_PHONES = ("T", "D", "N", "S", "Z", "TH", "DH", "L")
DIRECTIONS = {
    phone: (0.5 * (phone in ANTERIOR_PHONES), 1.0) for phone in ARTICULATORS
}  # of constriction: (x, y)

THRESHOLD = 0.2  # of the rise in speed from a minimum to the adjacent peak
CUTOFF_HZ = 15.0
SEARCH_RATE = 1000  # Hz
CONTEXT_SECONDS = 0.3  # searched for movement on each side of the phone
MARGIN_SECONDS = 0.03  # by which the maximum constriction may lie outside the phone
MIN_PROMINENCE = 5.0  # mm/s; a smaller speed peak is noise
MIN_RELATIVE_PROMINENCE = 0.08  # of the highest speed in the context


class Gesture(NamedTuple):
    """Times in seconds, and the closing movement's peak speed (mm/s) and displacement (mm). NaN if not found."""

    onset_time: float = nan
    target_time: float = nan
    max_constriction_time: float = nan
    release_time: float = nan
    offset_time: float = nan
    peak_velocity: float = nan
    amplitude: float = nan


class _Minimum(NamedTuple):
    sample: int
    speed: float
    is_truncated: bool  # the speed is still falling where the data ends


def _find_minimum(speed: np.ndarray, start: int, stop: int, tolerance: float) -> _Minimum:
    """Locate the minimum of `speed[start:stop]` at the median of the samples within `tolerance` of it."""
    lowest = speed[start:stop].min()
    samples = start + np.flatnonzero(speed[start:stop] <= lowest + tolerance)
    is_truncated = lowest > tolerance and (samples[0] == 0 or samples[-1] == len(speed) - 1)
    return _Minimum(int(samples[len(samples) // 2]), 0.0 if is_truncated else lowest, is_truncated)


def _find_crossing(times: np.ndarray, speed: np.ndarray, peak: int, minimum: _Minimum) -> float:
    """Return the time at which `speed` first falls to the threshold from `peak` towards `minimum`, or NaN."""
    step = 1 if minimum.sample > peak else -1
    samples = np.arange(peak, minimum.sample + step, step)
    below = samples[speed[samples] <= minimum.speed + THRESHOLD * (speed[peak] - minimum.speed)]
    if len(below):
        return float(times[below[0]])
    return nan if minimum.is_truncated else float(times[minimum.sample])


def _delimit_gesture(
    times: np.ndarray, positions: np.ndarray, speed: np.ndarray, segment: Segment
) -> Gesture:
    prominence = max(MIN_PROMINENCE, MIN_RELATIVE_PROMINENCE * speed.max())
    peaks, _ = find_peaks(speed, prominence=prominence)  # peak i lies between minima i and i + 1
    minima = [_find_minimum(speed, *bounds, prominence / 2) for bounds in pairwise([0, *peaks, len(speed)])]
    constrictions = positions[[minimum.sample for minimum in minima]] @ DIRECTIONS[segment.phone]
    candidates = [
        index
        for index, minimum in enumerate(minima)
        if not minimum.is_truncated
        and segment.start - MARGIN_SECONDS <= times[minimum.sample] <= segment.end + MARGIN_SECONDS
        and constrictions[index]
        > constrictions[max(index - 1, 0) : index + 2].min()  # excludes a maximum opening
    ]
    if not candidates:
        return Gesture()
    index = max(candidates, key=constrictions.__getitem__)
    constriction = minima[index]
    gesture = Gesture(max_constriction_time=float(times[constriction.sample]))
    if index > 0:
        peak = peaks[index - 1]
        onset, target = (_find_crossing(times, speed, peak, item) for item in minima[index - 1 : index + 1])
        displacement = positions[constriction.sample] - [
            np.interp(onset, times, axis) for axis in positions.T
        ]
        amplitude = float(np.hypot(*displacement))
        gesture = gesture._replace(
            onset_time=onset, target_time=target, peak_velocity=float(speed[peak]), amplitude=amplitude
        )
    if index < len(peaks):
        release, offset = (
            _find_crossing(times, speed, peaks[index], item) for item in minima[index : index + 2]
        )
        gesture = gesture._replace(release_time=release, offset_time=offset)
    return gesture


class GestureFinder:
    """Finds consonant gestures in one trajectory of sensor positions."""

    def __init__(self, trajectory: Trajectory) -> None:
        values = trajectory.in_mm().get_positions()
        if trajectory.rate > 2 * CUTOFF_HZ:
            values = apply_low_pass(values, CUTOFF_HZ / trajectory.rate)
        self._positions = replace(trajectory, values=values, channels=CHANNELS, units="mm")
        self._velocities = self._positions.differentiate() if len(values) > 1 else self._positions.crop(0, 0)

    def find_gesture(self, segment: Segment) -> Gesture:
        """Return the gesture of the most constricted speed minimum in `segment`, a phone of `ARTICULATORS`."""
        columns = [CHANNELS.index(ARTICULATORS[segment.phone] + axis) for axis in "xy"]
        bounds = (segment.start - CONTEXT_SECONDS, segment.end + CONTEXT_SECONDS)
        times = np.arange(*(round(time * SEARCH_RATE) for time in bounds)) / SEARCH_RATE
        speed = np.hypot(*self._velocities.interpolate(times)[:, columns].T)
        for start, stop in find_runs(np.isfinite(speed)):
            if start <= len(times) // 2 < stop:  # no landmark lies across a gap from the phone's midpoint
                positions = self._positions.interpolate(times[start:stop])[:, columns]
                return _delimit_gesture(times[start:stop], positions, speed[start:stop], segment)
        return Gesture()
