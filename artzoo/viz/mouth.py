"""Vocal tract outlines from sensor positions. Input is standardised, so all speakers share one head."""

from typing import NamedTuple

import numpy as np

from artzoo.core.constants import CHANNELS, SENSORS
from artzoo.core.errors import InputError
from artzoo.core.geometry import TYPICAL_ADULT
from artzoo.trajectory.base import Trajectory
from artzoo.trajectory.closures import apply_ramp, compute_closures
from artzoo.viz import outlines, style
from artzoo.viz.outlines import LOWER_LIP_EDGE, PALATE_BOUNDARY, TOOTH_EDGE, UPPER_LIP_EDGE
from artzoo.viz.splines import interpolate_spline

MEAN = np.array(TYPICAL_ADULT.mean, np.float32).reshape(-1, 2)
SD = np.array(TYPICAL_ADULT.sd, np.float32).reshape(-1, 2)
UL, LL, JAW, TT, TB, TD = range(len(SENSORS))
MAX_Z = 3.5  # larger displacements would disconnect the outlines
JAW_LIP_COUPLING = 0.7  # predicts a missing Jawy from LLy, in z units
MIN_SENSOR_SPACING = 5.0  # mm along x, between adjacent tongue sensors
TIP_LENGTH = 10.0  # mm from TT to the tongue apex
MIN_GAP = 1.8  # mm between articulators that have no closure
GAP_PER_CLOSURE = 8.0  # mm: the maximum gap at a closure degree of 0. It falls linearly to 0 at contact.
OVERSHOOT = 1.5  # mm past the palate for a control point, since the spline passes inside it
RIDGE_X_RANGE = (-17.0, -7.5)

GROOVE_GAP = 1.2  # mm between the apex and the ridge in a sibilant
APEX_CLOSURES = ("dental", "alveolar", "lateral", "sibilant")
# A comparison overlays these shapes, anterior to these x coordinates: the tongue, lips and chin.
OVERLAY_SHAPES = {"tongue": outlines.LEFT, "lower face": 1.0, "upper outline": 2.5}

Closures = dict[str, np.ndarray]


class Shape(NamedTuple):
    corners: np.ndarray  # (frames, points, 2), or (1, points, 2) if static
    fill: str | None
    outlined: bool = True


class Mouth(NamedTuple):
    shapes: dict[str, Shape]  # in drawing order
    sensors: np.ndarray  # (frames, 6, 2); NaN where missing


def _sample_standardised(trajectory: Trajectory, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return z units at `times`, (frames, 6, 2), with gaps interpolated, and a (frames, 6) validity mask."""
    positions = trajectory.in_z().get_positions()
    if not np.isfinite(positions).any():
        raise InputError("trajectory has no finite values.")
    z, valid_mask = np.zeros((2, len(times), len(CHANNELS)), np.float32)
    for index, column in enumerate(positions.T):
        if (finite := np.isfinite(column)).any():
            z[:, index] = np.interp(times, trajectory.times[finite], column[finite])
            valid_mask[:, index] = np.interp(times, trajectory.times, finite)
        elif CHANNELS[index] == "Jawy":
            z[:, index] = JAW_LIP_COUPLING * z[:, CHANNELS.index("LLy")]
    valid_mask[(times < trajectory.times[0]) | (times > trajectory.times[-1] + 1 / trajectory.rate)] = 0
    shape = (len(times), len(SENSORS), 2)
    return z.clip(-MAX_Z, MAX_Z).reshape(shape), valid_mask.reshape(shape).min(-1) > 0.5


def _limit_gap(gap: np.ndarray | float, closure: np.ndarray) -> np.ndarray:
    """Return `gap` in mm, raised to `MIN_GAP`, then narrowed as `closure` approaches 1."""
    return np.minimum(np.maximum(gap, MIN_GAP), GAP_PER_CLOSURE * (1 - closure).clip(min=0))


def _compute_apex_closure(closures: Closures) -> np.ndarray:
    return np.max([closures[name] for name in APEX_CLOSURES], axis=0)


def _compute_margin(closures: Closures, name: str) -> np.ndarray:
    """Return by how much the closure `name` exceeds the other `APEX_CLOSURES`."""
    return closures[name] - np.max([closures[other] for other in APEX_CLOSURES if other != name], axis=0)


def _interpolate_points(start: np.ndarray, end: np.ndarray, weight: np.ndarray) -> np.ndarray:
    return start + weight[:, None] * (end - start)


def _locate_palate_target(x: np.ndarray) -> np.ndarray:
    return np.column_stack([x, np.interp(x, *PALATE_BOUNDARY.T) + OVERSHOOT])


def _clip_to_palate(points: np.ndarray, closures: Closures) -> np.ndarray:
    """Keep (frames, points, 2) under the palate. They touch only the velum or the front, during its closure."""
    x = points[..., 0].clip(PALATE_BOUNDARY[0, 0], PALATE_BOUNDARY[-1, 0])
    groove_gap = GROOVE_GAP * apply_ramp(_compute_margin(closures, "sibilant"), 0.1, 0.4)
    front_gap = np.maximum(_limit_gap(MIN_GAP, _compute_apex_closure(closures)), groove_gap)[:, None]
    back_gap = _limit_gap(MIN_GAP, closures["velar"])[:, None]
    gap = (
        MIN_GAP
        + apply_ramp(x, -28, -22) * (front_gap - MIN_GAP)
        + apply_ramp(x, -37, -43) * (back_gap - MIN_GAP)
    )
    return np.stack([x, np.minimum(points[..., 1], np.interp(x, *PALATE_BOUNDARY.T) - gap)], axis=-1)


def _denormalise_sensors(z: np.ndarray, closures: Closures) -> np.ndarray:
    positions = MEAN + z * SD
    x = positions[..., 0]  # a view
    for sensor in (TB, TD):
        x[:, sensor] = np.minimum(x[:, sensor], x[:, sensor - 1] - MIN_SENSOR_SPACING)
    positions[:, TT:] = _clip_to_palate(positions[:, TT:], closures)
    return positions


def _locate_apex(tip: np.ndarray, closures: Closures) -> np.ndarray:
    """Extrapolate from the TT positions `tip`, and move to the ridge or between the teeth during a closure."""
    angle = np.radians(np.interp(tip[:, 1] - MEAN[TT, 1], (-6, 0, 4), (-30, -16, -4)))
    relaxed = tip + TIP_LENGTH * np.column_stack([np.cos(angle), np.sin(angle)])
    ridge = _locate_palate_target((tip[:, 0] + 0.7 * TIP_LENGTH).clip(*RIDGE_X_RANGE))
    target = _interpolate_points(
        ridge, np.array(TOOTH_EDGE), apply_ramp(_compute_margin(closures, "dental"), -0.1, 0.1)
    )
    return _interpolate_points(relaxed, target, apply_ramp(_compute_apex_closure(closures), 0.3, 1))


def _build_tongue(positions: np.ndarray, closures: Closures) -> np.ndarray:
    """Interpolate the surface through the three sensors, and infer the apex, the back and the root."""
    offsets = positions - MEAN
    jaw, dorsum = offsets[:, JAW], offsets[:, TD]
    apex = _locate_apex(positions[:, TT], closures)
    blade = apex - positions[:, TT]
    angle = np.arctan2(blade[:, 1], blade[:, 0]).clip(-0.6, 0.4)
    tangent = np.column_stack([np.cos(angle), np.sin(angle)])
    normal = tangent[:, ::-1] * (1, -1)
    back = positions[:, TD] - (7, 3.5)
    back = _interpolate_points(back, _locate_palate_target(back[:, 0]), apply_ramp(closures["velar"], 0.6, 1))
    floor = (-17, -30) + jaw + (offsets[:, TT] - jaw).clip(max=0) * (0.4, 0.2)
    underside = apex - 4 * tangent + 9 * normal
    surface = [
        (-60, -56) + 0.2 * dorsum,
        (-64, -40) + dorsum * (0.5, 0.2),
        (-61, -16) + dorsum * (0.7, 0.6),
        back,
        *(positions[:, sensor] for sensor in (TD, TB, TT)),
        apex,
    ]
    base = [
        apex + 2 * tangent + 4.2 * normal,
        underside,
        (underside + floor) / 2 - (1.5, 0),
        floor,
        (-15, -42) + jaw,
        (-22, -51) + 0.9 * jaw,
        (-42, -56) + 0.4 * jaw,
        (-54, -59) + 0.1 * jaw,
    ]
    curve = interpolate_spline(np.stack(surface, 1), 5)
    return _clip_to_palate(np.concatenate([curve, np.stack(base, 1)], axis=1), closures)


def _build_lips(offsets: np.ndarray, closures: Closures) -> tuple[np.ndarray, np.ndarray]:
    """Return the upper jaw and lower face outlines. The lips follow their sensors, and their edges `closures`."""
    upper = outlines.UPPER_JAW[:, :2] + outlines.UPPER_JAW[:, 2:] * offsets[:, None, UL]
    lower = outlines.LOWER_FACE[:, :2] + outlines.LOWER_FACE[:, 2:] @ offsets[:, [LL, JAW]]
    upper_edge, lower_edge = offsets[:, UL] + UPPER_LIP_EDGE, offsets[:, LL] + LOWER_LIP_EDGE
    lip_roll = apply_ramp(closures["labiodental"], 0.5, 1) * apply_ramp(closures["bilabial"], 1, 0.85)
    rolled_edge = _interpolate_points(lower_edge, np.array(TOOTH_EDGE), lip_roll)
    gap = upper_edge[:, 1] - rolled_edge[:, 1]
    drawn_gap = _limit_gap(gap, closures["bilabial"])
    lower_y = rolled_edge[:, 1] + (1 - lip_roll) * (gap - drawn_gap) / 2
    upper_y = lower_y + drawn_gap
    lower_shift = np.column_stack([rolled_edge[:, 0], lower_y]) - lower_edge
    lower += outlines.LOWER_RIM_WEIGHTS[:, None] * lower_shift[:, None]
    upper[..., 1] += outlines.UPPER_RIM_WEIGHTS * (upper_y - upper_edge[:, 1])[:, None]
    is_lip = outlines.UPPER_JAW[:, 2] > 0
    upper[:, is_lip, 0] = np.maximum(upper[:, is_lip, 0], TOOTH_EDGE[0])
    upper[:, is_lip, 1] = np.maximum(upper[:, is_lip, 1], upper_y[:, None])
    lower[..., 1] = np.minimum(lower[..., 1], lower_y[:, None])
    return upper, lower


def build_mouth(trajectory: Trajectory, times: np.ndarray) -> Mouth:
    """Return the outlines and sensor positions in mm at `times`, in seconds."""
    z, valid_mask = _sample_standardised(trajectory, times)
    closures = compute_closures(z.reshape(-1, len(CHANNELS)))
    positions = _denormalise_sensors(z, closures)
    upper, lower = _build_lips(positions - MEAN, closures)
    jaw = (positions - MEAN)[:, None, JAW]
    shapes = {
        "skull": Shape(outlines.SKULL_BASE[None], style.SKIN),
        "lower face": Shape(lower, style.SKIN),
        "tongue": Shape(_build_tongue(positions, closures), style.TONGUE),
        "mandible": Shape(outlines.MANDIBLE + jaw, style.BONE, outlined=False),
        "lower tooth": Shape(outlines.LOWER_TOOTH + jaw, style.TOOTH),
        "upper jaw": Shape(upper, style.SKIN, outlined=False),
        "velum": Shape(outlines.VELUM[None], style.VELUM, outlined=False),
        "hard palate": Shape(outlines.HARD_PALATE[None], style.BONE, outlined=False),
        "upper outline": Shape(upper, None),
        "upper tooth": Shape(outlines.UPPER_TOOTH[None], style.TOOTH),
    }
    return Mouth(shapes, np.where(valid_mask[..., None], positions, np.nan))
