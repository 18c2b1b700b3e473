"""Batched spline curves. Points are shaped (..., points, 2)."""

import numpy as np


def interpolate_spline(points: np.ndarray, step_count: int) -> np.ndarray:
    """Sample an open cubic Hermite spline through `points`, with tangents scaled by chord length."""
    chords = np.diff(points, axis=-2)
    lengths = np.linalg.norm(chords, axis=-1, keepdims=True) + 1e-6
    directions = chords / lengths
    padded = np.concatenate([directions[..., :1, :], directions, directions[..., -1:, :]], axis=-2)
    tangents = (padded[..., :-1, :] + padded[..., 1:, :]) / 2
    t = np.arange(step_count, dtype=np.float32)[:, None] / step_count
    curve = (
        points[..., :-1, None, :]
        + chords[..., None, :] * t**2 * (3 - 2 * t)
        + (lengths * tangents[..., :-1, :])[..., None, :] * t * (1 - t) ** 2
        - (lengths * tangents[..., 1:, :])[..., None, :] * t**2 * (1 - t)
    )
    return np.concatenate([curve.reshape(*points.shape[:-2], -1, 2), points[..., -1:, :]], axis=-2)


def round_corners(corners: np.ndarray, step_count: int = 6) -> np.ndarray:
    """Sample the closed quadratic B-spline of a polygon. A repeated corner stays sharp."""
    before, after = ((corners + np.roll(corners, shift, axis=-2))[..., None, :] / 2 for shift in (1, -1))
    t = np.arange(step_count)[:, None] / step_count
    curve = before * (1 - t) ** 2 + corners[..., None, :] * 2 * t * (1 - t) + after * t**2
    return curve.reshape(*corners.shape[:-2], -1, 2)
