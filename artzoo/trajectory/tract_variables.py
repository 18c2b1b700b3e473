"""Apertures and constrictions from sensor positions, by the geometric definitions of APTAI."""

import numpy as np

from artzoo.core.constants import SENSORS
from artzoo.core.errors import InputError

TRACT_VARIABLES = {
    "LA": "lip aperture: the distance from UL to LL",
    "LP": "lip protrusion: LLx minus its median",
    "JA": "jaw aperture: the distance from UL to Jaw",
    "TTCL": "tongue tip constriction location: how far TT is behind its median",
    "TTCD": "tongue tip constriction degree: the least distance from TT to the palate",
    "TMCL": "tongue middle constriction location: how far TB is behind its median",
    "TMCD": "tongue middle constriction degree: the least distance from TB to the palate",
    "TBCL": "tongue back constriction location: how far TD is behind its median",
    "TBCD": "tongue back constriction degree: the least distance from TD to the palate",
}
MAX_PALATE_MM = 300.0  # mm


def _resample_palate(palate: np.ndarray) -> np.ndarray:
    palate = np.asarray(palate, np.float64)
    is_trace = palate.shape[1:] == (2,) and len(palate) >= 2 and np.isfinite(palate).all()
    if not is_trace or not 10 <= np.ptp(palate[:, 0]) <= MAX_PALATE_MM:
        raise InputError(f"palate must be finite, shaped (points, 2) and 10 to {MAX_PALATE_MM:g} mm long.")
    x, y = palate[np.argsort(palate[:, 0])].T
    grid = np.linspace(x[0], x[-1], round(x[-1] - x[0]) + 1)
    return np.column_stack([grid, np.interp(grid, x, y)])


def _compute_clearance(sensor: np.ndarray, palate: np.ndarray) -> np.ndarray:
    """Return the minimum distance to `palate` per frame; 0 if the sensor is above it."""
    x, y = sensor.T
    distance = np.full(len(x), np.inf)
    for point in palate:
        distance = np.minimum(distance, np.hypot(x - point[0], y - point[1]))
    return np.where(y > np.interp(x, palate[:, 0], palate[:, 1], left=np.inf, right=np.inf), 0, distance)


def compute_tract_variables(positions: np.ndarray, reference: np.ndarray, palate: np.ndarray) -> np.ndarray:
    """Map (frames, 12) `positions` to (frames, 9) tract variables in mm, using the medians of `reference`."""
    medians = np.ma.median(np.ma.masked_invalid(reference), axis=0).filled(np.nan)
    xy = dict(zip(SENSORS, np.split(positions, len(SENSORS), axis=1), strict=True))
    offset_x = dict(zip(SENSORS, (positions - medians)[:, ::2].T, strict=True))
    columns = [np.hypot(*(xy["UL"] - xy["LL"]).T), offset_x["LL"], np.hypot(*(xy["UL"] - xy["Jaw"]).T)]
    for sensor in ("TT", "TB", "TD"):
        columns += [-offset_x[sensor], _compute_clearance(xy[sensor], _resample_palate(palate))]
    return np.column_stack(columns).astype(np.float32)
