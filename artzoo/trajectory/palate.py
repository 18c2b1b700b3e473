"""A schematic palate: constructed around the typical adult's sensor positions, not measured."""

import numpy as np

from artzoo.core.constants import CHANNELS
from artzoo.core.geometry import TYPICAL_ADULT, Geometry

# In mm: the soft palate, the palatal vault, the alveolar ridge, then the gingiva behind the upper incisors.
PALATE_OUTLINE = np.array(
    [
        *((-65, -3.6), (-61, 0), (-57, 2.6), (-53, 4.4), (-49, 5.6)),
        *((-45, 6.4), (-41.286, 7.586), (-37.571, 8.471), (-33.857, 9.057), (-30.154, 9.115)),
        *((-26.462, 8.346), (-23.692, 7.169), (-20.923, 5.292), (-19, 3.9), (-17, 2.8)),
        *((-15, 2.1), (-13, 1.7), (-11, 1.3), (-9, 0.6)),
    ]
)
CONTACT_SDS = 2.0  # approximate height of palate contact above a tongue sensor's mean


def _compute_contacts(geometry: Geometry) -> np.ndarray:
    """Return the positions of TD, TB and TT at palate contact, shaped (3, 2)."""
    indices = [[CHANNELS.index(sensor + axis) for axis in "xy"] for sensor in ("TD", "TB", "TT")]
    return np.array(geometry.mean)[indices] + np.array(geometry.sd)[indices] * (0, CONTACT_SDS)


def build_schematic_palate(geometry: Geometry = TYPICAL_ADULT) -> np.ndarray:
    """Return `PALATE_OUTLINE` warped to the tongue sensors of `geometry`: (points, 2) in mm, back to front."""
    typical = _compute_contacts(TYPICAL_ADULT)
    shifts = _compute_contacts(geometry) - typical
    offsets = [np.interp(PALATE_OUTLINE[:, 0], typical[:, 0], shift) for shift in shifts.T]
    return PALATE_OUTLINE + np.column_stack(offsets)
