"""Vocal tract outlines as JSON, for web pages that draw them with mouth_canvas.js."""

import base64
from typing import Any

import numpy as np

from artzoo.trajectory.base import Trajectory
from artzoo.viz import style
from artzoo.viz.mouth import build_mouth
from artzoo.viz.outlines import BOTTOM, LEFT, RIGHT, TOP

UNITS_PER_MM = 100  # coordinates are quantised to int16
MISSING_VALUE = -(2**15)


def _encode_points(points: np.ndarray) -> dict[str, Any]:
    coordinates = np.nan_to_num(points * UNITS_PER_MM, nan=MISSING_VALUE).round().astype("<i2")
    return {"pointCount": points.shape[1], "coordinates": base64.b64encode(coordinates.tobytes()).decode()}


def encode_mouth(trajectory: Trajectory, times: np.ndarray | None = None) -> dict[str, Any]:
    """Return the JSON-serialisable argument of `decodeMouth` in mouth_canvas.js.

    Each frame in z units is drawn independently of the others, so `trajectory` may be a stream chunk.

    Args:
        trajectory: At least one frame of sensor positions.
        times: Times to draw, in seconds. Default: `trajectory.times`.
    """
    mouth = build_mouth(trajectory, trajectory.times if times is None else times)
    return {
        "frameCount": len(mouth.sensors),
        "view": {"left": LEFT, "right": RIGHT, "bottom": BOTTOM, "top": TOP},
        "style": {
            "colour": style.LINE_COLOUR,
            "background": style.BACKGROUND_COLOUR,
            "lineWidth": style.LINE_WIDTH_MM,
        },
        "unitsPerMm": UNITS_PER_MM,
        "shapes": [
            _encode_points(corners) | {"name": name, "fill": fill, "outlined": outlined}
            for name, (corners, fill, outlined) in mouth.shapes.items()
        ],
        "sensors": _encode_points(mouth.sensors)
        | {"colours": [*style.SENSOR_COLOURS.values()], "radius": style.MARKER_RADIUS_MM},
    }


def format_sensor_legend() -> str:
    """Return an HTML list of the markers, with each one's colour, name and position on the articulator."""
    items = (
        f'<li><svg width="10" height="10" aria-hidden="true"><circle cx="5" cy="5" r="5" fill="{colour}"/></svg>'
        f" <b>{name}</b> {style.SENSOR_DESCRIPTIONS[name]}</li>"
        for name, colour in style.SENSOR_COLOURS.items()
    )
    return f'<ul class="sensor-legend">{"".join(items)}</ul>'
