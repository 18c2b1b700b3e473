"""Schematic midsagittal head in mm, facing right, fitted around the typical adult's mean sensor positions.

Each outline lists control points for `splines.round_corners`. The optional third and fourth columns are
the weights, from 0 to 1, of the lip and jaw displacements.
"""

import numpy as np

from artzoo.trajectory.palate import PALATE_OUTLINE

LEFT, RIGHT, BOTTOM, TOP = -92.0, 40.0, -76.0, 40.0
_UPPER_Y, _LOWER_Y = -8.6, -13.0
UPPER_LIP_EDGE, LOWER_LIP_EDGE = (5.0, _UPPER_Y), (4.6, _LOWER_Y)  # the inner end of each lip's edge at rest
TOOTH_EDGE = (1.0, -9.9)  # of the upper incisors
RIM_DEPTH = 9.0  # from a lip's edge to its sensor

# Upper bound of the tongue, from back to front: uvula, palate, and the back of the upper incisors.
UVULA_FRONT = [(-69.5, -17.0), (-68.2, -11.0)]
GUM = [(-7.2, -0.8), (-5.8, -3.2)]
PALATE_BOUNDARY = np.array([*UVULA_FRONT, *PALATE_OUTLINE, *GUM, (-3.4, -6.0), (0.2, -9.7), TOOTH_EDGE])

SKULL_BASE = np.array(
    [
        *((-100, 60), (-100, 60), (-100, -90), (-100, -90), (-79, -90), (-78, -70), (-80, -45), (-79, -15)),
        *((-79, 8), (-77, 22), (-64, 29), (-50, 31), (-38, 37), (-20, 39), (-2, 36), (12, 29), (20, 22)),
        *((20.5, 18), (25, 18), (31, 21), (32, 28), (24, 38), (14, 52), (10, 60)),
    ]
)
_SOFT_PALATE = [
    *((-58, 15), (-68, 14.5), (-78, 11), (-79.5, 5), (-75.5, -2), (-74, -11), (-73.5, -19.5), (-70, -19.5)),
    *UVULA_FRONT[1:],
]
_JUNCTION_X = -41  # of the hard and the soft palate
_VELUM_UNDERSIDE = PALATE_OUTLINE[PALATE_OUTLINE[:, 0] <= _JUNCTION_X]
VELUM = np.array([(-46, 15.6), (-46, 15.6), *_SOFT_PALATE, *_VELUM_UNDERSIDE, (_JUNCTION_X, 7.8), (-43, 12)])
UPPER_JAW = np.array(
    [(x, y, 0) for x, y in [(-10, 17), (-30, 16.4), (-46, 15.6), *_SOFT_PALATE, *PALATE_OUTLINE, *GUM]]
    + [(-2, -2, 0), (0.8, 1, 0), (0.2, 6, 0), (1.8, 6, 0.1), (2.4, -1, 0.5), (2.8, -6.5, 0.8)]
    + [(5, _UPPER_Y, 1), (8.5, _UPPER_Y, 1), (12.3, _UPPER_Y + 0.6, 1), (14, -4, 1)]
    + [(11.2, 0.5, 1), (10, 6, 0.7), (10.6, 12, 0.2), (15, 16, 0), (13, 19.5, 0), (4, 18.6, 0)]
)
HARD_PALATE = np.array(
    [
        *((-49, 13), (-44, 14.2), (-30, 14.8), (-10, 15.4), (2, 16.6), (5, 16), (-1, 11), (-1.5, 3)),
        *((-6, 1), (-12, 3.8), (-18, 5.8), (-25, 10.4), (-34, 11.4), (-44, 10.6)),
    ]
)
UPPER_TOOTH = np.array(
    [(-7, 9.2), (-4.6, 9.2), (-0.4, 1.7), (1.8, -3.8), (1.8, -10)]
    + [(0.4, -10), (-3.2, -6), (-6.2, -3.4), (-6.6, 1.2)]
)

LOWER_FACE = np.array(
    [
        *((-8, -22, 0, 1), (-2, -22, 0, 1), (-1.6, -28, 0, 1), (0, -28, 0.1, 0.9), (0.6, -21, 0.5, 0.5)),
        *((1.4, -15.5, 0.85, 0.15), (4, _LOWER_Y, 1, 0), (7.5, _LOWER_Y, 1, 0)),
        *((11.5, _LOWER_Y - 0.6, 1, 0), (13.4, -18, 1, 0), (9.8, -22.6, 1, 0), (6, -28, 0.6, 0.4)),
        *((6.5, -36, 0.2, 0.8), (9.5, -46, 0, 1), (5, -58, 0, 1), (-10, -61.5, 0, 1), (-30, -62, 0, 0.6)),
        *((-44, -67, 0, 0.2), (-48, -80, 0, 0), (-48, -90, 0, 0), (-68, -90, 0, 0), (-66, -74, 0, 0)),
        *((-67, -64, 0, 0), (-72, -54, 0, 0), (-71.5, -47.5, 0, 0), (-68.5, -52, 0, 0), (-64, -59, 0, 0)),
        *((-58, -56, 0, 0), (-45, -40, 0, 0.4), (-24, -33, 0, 1), (-13, -31, 0, 1)),
    ]
)
# How far each point follows a lip's edge, relative to the lip's sensor.
UPPER_RIM_WEIGHTS = (1 - np.abs(UPPER_JAW[:, 1] - _UPPER_Y) / RIM_DEPTH).clip(min=0) * (UPPER_JAW[:, 2] > 0)
LOWER_RIM_WEIGHTS = (1 - np.abs(LOWER_FACE[:, 1] - _LOWER_Y) / RIM_DEPTH).clip(min=0) * (LOWER_FACE[:, 2] > 0)
MANDIBLE = np.array(
    [(-3, -24), (-3.6, -32), (0, -42), (2, -51), (-5, -56), (-13, -52), (-15, -42), (-11.5, -32), (-8.4, -24)]
)
LOWER_TOOTH = np.array(
    [(-3.4, -12.6), (-2.2, -12.6), (-1.4, -18), (-2.6, -24), (-6, -34)]
    + [(-8, -34), (-8, -24), (-7.2, -20), (-5, -16.5)]
)
