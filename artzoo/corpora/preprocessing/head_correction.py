"""Head motion correction from reference sensors, and rotation to the bite plane."""

from dataclasses import dataclass

import numpy as np

from artzoo.core.errors import InputError
from artzoo.corpora.sensor_config import MM_PER_UNIT, SensorConfig
from artzoo.corpora.sweep import AXES, Sweep

MIN_EXTENT_MM = 3.0  # deviation from collinearity that points need to determine a rotation
MAX_RESIDUAL_MM = 3.0  # of a reference sensor after rigid alignment
VIRTUAL_POINT_OFFSET_MM = 20.0  # from a 6-DOF sensor to the points that represent its axes
MIN_MOTION_RATIO = 2.0  # between sensor SDs with and without correction, to show which is head-relative
MIN_MOTION_MM = 1.0  # of the larger SD; below it, the ratio reflects orientation noise


@dataclass(frozen=True)
class HeadFrame:
    """The coordinate frame shared by all sweeps of a speaker. Lengths are in device units."""

    reference_pose: np.ndarray | None  # (points, 3): target positions of the reference points
    origin: np.ndarray
    axes: np.ndarray  # one row per output axis


def _get_orientation(sweep: Sweep, name: str) -> np.ndarray | None:
    """Return the quaternions of a 6-DOF sensor. A 5-DOF sensor does not measure roll, and reports Qz = 0."""
    quaternions = sweep.orientations.get(sweep.find_sensor(name) or "")
    return quaternions if quaternions is not None and np.nan_to_num(quaternions[:, 3]).any() else None


def _get_reference_points(sweep: Sweep, config: SensorConfig) -> np.ndarray:
    """Return (samples, points, 3). A single 6-DOF sensor is expanded to three points."""
    points = [sweep.get_position(name) for name in config.reference]
    if len(points) == 1:
        if (quaternions := _get_orientation(sweep, config.reference[0])) is None:
            raise InputError(
                f"{sweep.path}: sensor {config.reference[0]} has no 6-DOF orientation, so it cannot be "
                "the only `reference`. Specify three or more sensors on the head."
            )
        with np.errstate(all="ignore"):
            unit = quaternions / np.linalg.norm(quaternions, axis=1, keepdims=True)
        for offset in np.eye(3)[:2] * VIRTUAL_POINT_OFFSET_MM / MM_PER_UNIT[config.units]:
            cross = 2 * np.cross(unit[:, 1:], offset)
            points.append(points[0] + offset + unit[:, :1] * cross + np.cross(unit[:, 1:], cross))
    return np.stack(points, axis=1)


def _apply_rigid_alignment(
    positions: np.ndarray, points: np.ndarray, pose: np.ndarray, max_residual: float
) -> np.ndarray:
    """Transform each sample of `positions` so that its reference `points` fit `pose` (Kabsch algorithm)."""
    valid_mask = (np.abs(points) < 1e9).all(axis=(1, 2))
    centroids = points[valid_mask].mean(axis=1, keepdims=True)
    centred, target = points[valid_mask] - centroids, pose - pose.mean(axis=0)
    left, _, right = np.linalg.svd(centred.transpose(0, 2, 1) @ target)
    left[:, :, 2] *= np.linalg.det(left @ right)[:, None]  # exclude reflections
    rotations = left @ right
    transformed = (positions[valid_mask] - centroids) @ rotations + pose.mean(axis=0)
    residuals = np.linalg.norm(centred @ rotations - target, axis=2).max(axis=1, initial=0)
    transformed[residuals > max_residual] = np.nan
    aligned = np.full(positions.shape, np.nan)
    aligned[valid_mask] = transformed
    return aligned


def _compute_median_pose(points: np.ndarray, sweep: Sweep, config_key: str) -> np.ndarray:
    """Return the median of (samples, points, 3) over the samples in which every point is finite."""
    complete = points[np.isfinite(points).all(axis=(1, 2))]
    if not len(complete):
        raise InputError(f"{sweep.path}: no sample has all three coordinates of every `{config_key}` sensor.")
    return np.median(complete, axis=0)


def _estimate_reference_pose(sweep: Sweep, config: SensorConfig) -> np.ndarray:
    points = _get_reference_points(sweep, config)
    # Start from a real sample: the coordinate-wise median of a rotating body does not preserve its shape.
    distances = np.abs(points - _compute_median_pose(points, sweep, "reference")).sum(axis=(1, 2))
    pose = points[np.nanargmin(distances)]
    if np.linalg.svd(pose - pose.mean(axis=0))[1][1] * MM_PER_UNIT[config.units] < MIN_EXTENT_MM:
        raise InputError(f"{sweep.path}: the `reference` sensors are collinear and determine no rotation.")
    return _compute_median_pose(_apply_rigid_alignment(points, points, pose, np.inf), sweep, "reference")


def _is_relative_to_reference(sweep: Sweep, config: SensorConfig, name: str) -> bool:
    """Detect an NDI recording in which the device already applied the 6-DOF sensor `name` to the others."""
    if _get_orientation(sweep, name) is None:
        return False
    config = config.model_copy(update={"reference": (name,)})
    points, reference = _get_reference_points(sweep, config), sweep.get_position(name)
    pose = _estimate_reference_pose(sweep, config)
    recorded = np.stack([p for p in sweep.positions.values() if p is not reference] or [reference], axis=1)
    corrected = _apply_rigid_alignment(recorded, points, pose, np.inf)
    is_measured = np.isfinite(corrected).all(axis=2).any(axis=0)
    if not is_measured.any():
        return False
    recorded, corrected = recorded[:, is_measured], corrected[:, is_measured]
    recorded_sd, corrected_sd = (np.median(np.nanstd(p, axis=0).sum(axis=1)) for p in (recorded, corrected))
    smaller_sd, larger_sd = sorted((recorded_sd, corrected_sd))
    if larger_sd > max(MIN_MOTION_RATIO * smaller_sd, MIN_MOTION_MM / MM_PER_UNIT[config.units]):
        return bool(recorded_sd < corrected_sd)
    # With a stationary head, sensors are near the origin only if the origin is the reference.
    centre = np.nanmedian(recorded, axis=(0, 1))
    return bool(np.linalg.norm(centre) < np.linalg.norm(centre - pose[0]))


def correct_head_motion(
    positions: np.ndarray, sweep: Sweep, config: SensorConfig, frame: HeadFrame
) -> np.ndarray:
    """Transform (samples, sensors, 3) to `frame`. A sample with a missing or displaced reference is NaN."""
    if frame.reference_pose is not None:
        points = _get_reference_points(sweep, config)
        max_residual = MAX_RESIDUAL_MM / MM_PER_UNIT[config.units]
        positions = _apply_rigid_alignment(positions, points, frame.reference_pose, max_residual)
    return (positions - frame.origin) @ frame.axes.T


def estimate_head_frame(sweep: Sweep, config: SensorConfig) -> HeadFrame:
    """With `config.bite_plane`: x forward, y up, origin at the plate's front sensor. Else the device axes."""
    for name in (*config.reference, *config.bite_sensors):
        if np.isnan(sweep.get_position(name)).all():
            raise InputError(f"{sweep.path}: sensor {name} has no valid sample for head correction.")
    is_relative = any(_is_relative_to_reference(sweep, config, name) for name in config.reference)
    pose = _estimate_reference_pose(sweep, config) if config.reference and not is_relative else None
    frame = HeadFrame(pose, np.zeros(3), np.eye(3))
    if not config.bite_plane:
        return frame
    plate = np.stack([sweep.get_position(name) for name in config.bite_sensors], axis=1)
    plate = correct_head_motion(plate, sweep, config, frame)
    front, *back = _compute_median_pose(plate, sweep, "bite_sensors")
    if is_relative:  # the reference is the origin
        upward = -front
    elif pose is not None:  # the usual reference sites (nasion, forehead, mastoids) are above the bite plane
        upward = (pose[0] if len(config.reference) == 1 else pose.mean(axis=0)) - front
    elif config.up:
        upward = np.eye(3)[AXES.index(config.up[-1])] * (-100 if config.up.startswith("-") else 100)
    else:
        raise InputError("`bite_plane` requires `reference` or `up`, to orient the plane's normal.")
    forward = front - np.mean(back, axis=0)
    lateral = back[0] - back[1] if len(back) == 2 else np.cross(forward, upward)
    with np.errstate(all="ignore"):
        up = np.cross(lateral, forward)
        axes = np.array([forward, up, np.cross(forward, up)])
        axes /= np.linalg.norm(axes, axis=1, keepdims=True)
    height = axes[1] @ upward
    extents = np.abs([axes[0] @ forward, axes[2] @ lateral, height]) * MM_PER_UNIT[config.units]
    if not (extents >= MIN_EXTENT_MM).all():
        raise InputError(
            f"{sweep.path}: `bite_sensors` {config.bite_sensors} determine no plane below the head. "
            "List the plate's front sensor first, then one or two rear sensors."
        )
    axes[1:] *= np.sign(height)
    return HeadFrame(frame.reference_pose, front, axes)
