"""Detection and masking of sensor artefacts: gaps, constant values and jumps."""

import numpy as np

from artzoo.core.constants import CHANNELS, FRAME_RATE, SENSORS
from artzoo.core.masks import find_runs

# Displacement per 10 ms. The maxima observed in speech are 5.8 (tongue), 4.6 (lower lip) and 2.5 (others).
MAX_STEP_MM = {"UL": 6.0, "LL": 9.0, "Jaw": 6.0, "TT": 10.0, "TB": 10.0, "TD": 10.0}
MAX_DEVIATION_MM = 50.0  # from a sensor's median position
JUMP_MARGIN_SECONDS = 0.02  # masked on each side of a jump, because devices smooth their output
MIN_SEGMENT_SECONDS = 0.5  # needed to estimate a sensor's position, or to classify it as constant
MAX_SENSOR_DISTANCE_MM = 150.0  # a larger median distance implies wrong units, which validation reports


def _compute_median_position(position: np.ndarray) -> np.ndarray:
    valid = position[np.isfinite(position).all(axis=1)]
    return np.median(valid, axis=0) if len(valid) else np.full(position.shape[1], np.nan)


def _detect_jumps(position: np.ndarray, times: np.ndarray, max_step: float) -> np.ndarray:
    """Return a mask of the samples from each jump until the sensor returns to its baseline."""
    median = _compute_median_position(position)
    mask = np.linalg.norm(position - median, axis=1) > MAX_DEVIATION_MM
    valid_indices = np.flatnonzero(np.isfinite(position).all(axis=1) & ~mask)
    position, times = position[valid_indices], times[valid_indices]
    steps, elapsed_frames = np.diff(position, axis=0), np.diff(times) * FRAME_RATE
    is_jump = np.linalg.norm(steps, axis=1) > max_step * np.maximum(elapsed_frames, 0.6)
    if not is_jump.any():
        return mask
    boundaries = np.flatnonzero(is_jump | (np.diff(valid_indices) > 1))
    segments = np.split(np.arange(len(valid_indices)), boundaries + 1)
    medians = np.array([np.median(position[segment], axis=0) for segment in segments])
    is_near_median = np.linalg.norm(medians - median, axis=1) < max_step
    baseline = max(range(len(segments)), key=lambda index: (is_near_median[index], len(segments[index])))
    is_at_baseline = np.linalg.norm(medians - medians[baseline], axis=1) < 0.6 * max_step
    for indices in (range(baseline + 1, len(segments)), range(baseline - 1, -1, -1)):
        offset = np.zeros(position.shape[1])
        for index in indices:
            segment, boundary = segments[index], boundaries[index - (index > baseline)]
            offset += steps[boundary] * is_jump[boundary]
            is_reliable = np.ptp(times[segment]) >= MIN_SEGMENT_SECONDS or not is_jump[boundary]
            if np.linalg.norm(offset) < 0.6 * max_step or (is_reliable and is_at_baseline[index]):
                offset[:] = 0
            else:
                mask[valid_indices[segment]] = True
    return mask


def _detect_constant_runs(position: np.ndarray, step: float) -> np.ndarray:
    mask = np.zeros(len(position), bool)
    for start, stop in find_runs((position[1:] == position[:-1]).all(axis=1)):
        mask[start : stop + 1] = (stop - start) * step >= MIN_SEGMENT_SECONDS
    return mask


def _format_event(sensor: str, artefact: str, mask: np.ndarray, times: np.ndarray, step: float) -> str:
    run_count = len(find_runs(mask))
    location = f"in {run_count} places from" if run_count > 1 else "at"  # appears in stored reports
    return f"{sensor}: {artefact} {location} {times[mask.argmax()]:.2f} s, {mask.sum() * step:.2f} s masked"


def _is_in_millimetres(values: np.ndarray) -> bool:
    medians = np.array([_compute_median_position(sensor) for sensor in np.hsplit(values, len(SENSORS))])
    distances = np.linalg.norm(medians[:, None] - medians, axis=2)
    return not (distances > 0).any() or np.median(distances[distances > 0]) < MAX_SENSOR_DISTANCE_MM


def mask_artefacts(
    times: np.ndarray, step: float, values: np.ndarray, is_measured: bool
) -> tuple[np.ndarray, list[str]]:
    """Return (samples, 12) `values` with artefacts set to NaN, and the events. Predictions have only gaps."""
    values = np.where(np.abs(values) < 1e9, values, np.nan)
    events = []
    check_jumps = is_measured and _is_in_millimetres(values)
    for index, sensor in enumerate(SENSORS):
        position = values[:, 2 * index : 2 * index + 2]
        present = np.isfinite(position).any(axis=0)
        if not present.any():
            events.append(f"{sensor}: missing")
            continue
        if (gaps := np.isnan(position[:, present]).any(axis=1)).any():
            events.append(_format_event(sensor, "gap", gaps, times, step))
        flat = (np.fmax.reduce(position) == np.fmin.reduce(position)) & (is_measured and len(position) >= 10)
        position[:, flat] = np.nan
        if flat.all():
            events.append(f"{sensor}: flat")
        else:
            for axis in np.flatnonzero(flat | ~present):
                events.append(f"{CHANNELS[2 * index + axis]}: {'flat' if flat[axis] else 'missing'}")
        if not is_measured or not (usable := present & ~flat).any():
            continue
        if (constant := _detect_constant_runs(position[:, usable], step)).any():
            events.append(_format_event(sensor, "flat", constant, times, step))
            position[constant] = np.nan
        if check_jumps and (jumps := _detect_jumps(position[:, usable], times, MAX_STEP_MM[sensor])).any():
            margin = round(JUMP_MARGIN_SECONDS / step)
            for start, stop in find_runs(jumps):
                jumps[max(0, start - margin) : stop + margin] = True
            events.append(_format_event(sensor, "jump", jumps, times, step))
            position[jumps] = np.nan
    return values, events
