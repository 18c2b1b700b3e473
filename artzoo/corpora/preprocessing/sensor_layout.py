"""Diagnosis of wrong units, axes or sensor assignment from mean sensor positions.

A position is a complex number x + iy. The constraints are translation invariant and tolerate 20 degrees of tilt.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import combinations

import numpy as np

from artzoo.core.constants import SENSORS
from artzoo.core.geometry import TYPICAL_ADULT
from artzoo.corpora.sensor_config import SENSOR_CONFIG_FILE

UL, LL, JAW, TT, TB, TD = range(6)
TONGUE = (TT, TB, TD)
FORWARD, UP = 1, 1j
TONGUE_AXIS = np.exp(-1j * np.radians(15))  # the tongue surface typically slopes down towards the tip
# (first, second, direction, minimum): `first` is at least `minimum` mm from `second` along `direction`.
CONSTRAINTS = (
    *((front, back, FORWARD, 0) for front in (UL, LL, JAW) for back in TONGUE),
    *((front, back, TONGUE_AXIS, 0) for front, back in combinations(TONGUE, 2)),
    (UL, LL, UP, 5),
    (UL, JAW, UP, 5),
    (LL, JAW, UP, -10),
    *((upper, lower, UP, mm) for lower in (LL, JAW) for upper, mm in ((TT, -5), (TB, -8), (TD, -12))),
)
MAX_TILT = np.radians(30)
# (upper bound of the size relative to a typical adult, unit name, value of `units`)
UNIT_CANDIDATES = (
    (0.008, "metres", "m"),
    (1, "centimetres", "cm"),
    (30, "tenths of a millimetre", "0.1mm"),
    (300, "hundredths of a millimetre", "0.01mm"),
    (np.inf, "micrometres", "um"),
)


def to_complex(channels: np.ndarray) -> np.ndarray:
    return channels[::2] + 1j * channels[1::2]


TYPICAL_POSITIONS = to_complex(np.array(TYPICAL_ADULT.mean))


@dataclass(frozen=True)
class Diagnosis:
    description: str
    remedy: str
    corrected_positions: np.ndarray | None = field(default=None, compare=False)  # for an axis error or swap
    is_explained: bool = True


def _find_violation(positions: np.ndarray) -> str | None:
    for first, second, direction, minimum in CONSTRAINTS:
        if ((positions[first] - positions[second]) / direction).real < minimum:
            relation = "above" if direction == UP else "in front of"
            return f"{SENSORS[first]} is not {relation} {SENSORS[second]}"
    jaw = positions[JAW] - positions[LL]
    # A jaw sensor is either on the lower incisors (behind LL) or on the chin (over 8 mm below LL).
    return "Jaw is in front of LL" if jaw.real > 3 and jaw.imag > -8 else None


def compute_shape_distance(positions: np.ndarray, target: np.ndarray) -> float:
    """Return the RMS distance in mm after the optimal translation, and rotation of up to `MAX_TILT`."""
    if not (valid_mask := np.isfinite(positions + target)).any():
        return np.nan
    positions, target = (shape[valid_mask] - shape[valid_mask].mean() for shape in (positions, target))
    tilt = np.clip(np.angle(np.vdot(positions, target)), -MAX_TILT, MAX_TILT)
    return float(np.sqrt(np.mean(np.abs(positions * np.exp(1j * tilt) - target) ** 2)))


def _format_remedy(key: str, flag: str, action: str) -> str:
    return f"Pass {flag}; or, if `{key}` is already set by a flag or in {SENSOR_CONFIG_FILE}, {action}."


def _generate_candidates(
    positions: np.ndarray, amplitudes: np.ndarray
) -> Iterator[tuple[Diagnosis, np.ndarray]]:
    """Yield each single configuration error, with the sensor amplitudes after its correction."""
    for description, key, flag, corrected in (
        ("the x axis is flipped: it must increase forward", "forward", "--forward=-x", -positions.conj()),
        ("the y axis is flipped: it must increase upward", "up", "--up=-y", positions.conj()),
        ("the x and y axes are both flipped", "forward` or `up", "--forward=-x --up=-y", -positions),
    ):
        yield Diagnosis(description, _format_remedy(key, flag, "reverse its sign"), corrected), amplitudes
    remedy = _format_remedy("forward", "--forward=y --up=x", "exchange it with `up`")
    yield Diagnosis("the x and y axes are exchanged", remedy, 1j * positions.conj()), amplitudes
    for indices in combinations(np.flatnonzero(np.isfinite(positions)), 2):
        order = np.arange(len(SENSORS))
        order[list(indices)] = indices[::-1]
        first, second = (SENSORS[index] for index in indices)
        remedy = _format_remedy("sensors", f"--sensors {first}={second},{second}={first}", "swap them there")
        description = f"the sensors {first} and {second} are swapped"
        yield Diagnosis(description, remedy, positions[order]), amplitudes[order]


def _diagnose_units(positions: np.ndarray, amplitudes: np.ndarray) -> Diagnosis | None:
    present = np.flatnonzero(np.isfinite(positions))
    if len(present) > 1:
        scale = float(np.std(positions[present]) / np.std(TYPICAL_POSITIONS[present]))
    elif len(present) and present[0] in TONGUE:
        scale = float(amplitudes[present[0]] / np.abs(to_complex(np.array(TYPICAL_ADULT.sd)))[present[0]])
    else:
        return None
    if 0.22 <= scale <= 4 or scale == 0:
        return None
    name, unit = next((name, unit) for upper_bound, name, unit in UNIT_CANDIDATES if scale < upper_bound)
    remedy = _format_remedy("units", f"--units {unit}", "correct it")
    return Diagnosis(f"the positions appear to be in {name}, not millimetres", remedy)


def diagnose_layout(means: np.ndarray, sds: np.ndarray) -> Diagnosis | None:
    """Return the most plausible error given the (12,) channel means and SDs, or None for a valid layout."""
    positions, amplitudes = to_complex(means), np.abs(to_complex(sds))
    if diagnosis := _diagnose_units(positions, amplitudes):
        return diagnosis
    if not (violation := _find_violation(positions)):
        return None
    costs = {}
    for diagnosis, corrected_amplitudes in _generate_candidates(positions, amplitudes):
        if (corrected := diagnosis.corrected_positions) is not None and not _find_violation(corrected):
            lip_penalty = 4.0 * (corrected_amplitudes[UL] > corrected_amplitudes[LL])  # LL should move more
            costs[diagnosis] = round(compute_shape_distance(corrected, TYPICAL_POSITIONS) + lip_penalty, 3)
    if not costs:
        remedy = "Check `sensors`, `forward` and `up`. Raw data requires `reference` and `bite_plane`."
        return Diagnosis(f"the layout is anatomically implausible: {violation}", remedy, is_explained=False)
    best, *alternatives = sorted(costs, key=costs.__getitem__)
    if alternatives and np.isfinite(positions).sum() < 4:
        alternative = f"With fewer than 4 sensors, it is also possible that {alternatives[0].description}."
        return replace(best, remedy=f"{best.remedy} {alternative}")
    return best
