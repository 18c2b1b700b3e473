"""The ARKit mouth and jaw blendshape coefficients that midsagittal sensors can support. See docs/avatars.md."""

import numpy as np

from artzoo.trajectory.closures import apply_ramp, compute_closures, compute_weighted_sum

BLENDSHAPE_UNITS = "coefficient"
BLENDSHAPES = (
    *(
        "jawOpen",
        "mouthClose",
        "mouthFunnel",
        "mouthPucker",
        "mouthRollLower",
        "mouthPressLeft",
        "mouthPressRight",
    ),
    *("mouthLowerDownLeft", "mouthLowerDownRight", "mouthUpperUpLeft", "mouthUpperUpRight"),
)
# The lower lip's terms subtract the displacement that the jaw causes.
MOVEMENT_WEIGHTS = {
    "jaw_drop": {"Jawy": -1.0},
    "protrusion": {"ULx": 1.0, "LLx": 0.5, "Jawx": -0.35},
    "lower_lip_drop": {"LLy": -1.0, "Jawy": 0.7},
    "upper_lip_rise": {"ULy": 1.0},
}
# Percentiles of USC-TIMIT's training speech, printed by benchmarks/calibrate_closures.py.
MOVEMENT_RANGES = {
    "jaw_drop": (-1.4, 2.7),
    "protrusion": (-0.1, 2.1),
    "lower_lip_drop": (0.1, 1.1),
    "upper_lip_rise": (0.2, 1.4),
}
ACTIVITY_RANGE = (0.2, 0.4)  # RMS in z units: from a model's output in silence to nearly every vowel
MAX_COEFFICIENT = 0.6  # speech does not open the jaw or the lips fully


def compute_blendshapes(z: np.ndarray) -> np.ndarray:
    """Map `z`, shaped (frames, 12), to `BLENDSHAPES` from 0 to 1. Each frame is independent of the others."""
    jaw_drop, protrusion, lower_lip_drop, upper_lip_rise = (
        apply_ramp(compute_weighted_sum(z, weights), *MOVEMENT_RANGES[name])
        for name, weights in MOVEMENT_WEIGHTS.items()
    )
    closures = compute_closures(z)
    lip_closure, lip_roll = (apply_ramp(closures[name], 0.4, 0.9) for name in ("bilabial", "labiodental"))
    lip_roll *= 1 - lip_closure
    jaw_open = MAX_COEFFICIENT * jaw_drop
    lower_down = MAX_COEFFICIENT * lower_lip_drop * (1 - lip_closure - lip_roll)
    upper_up = MAX_COEFFICIENT * upper_lip_rise * (1 - lip_closure)
    funnel = protrusion * np.maximum(jaw_drop, upper_lip_rise) * (1 - lip_closure - lip_roll)
    press = MAX_COEFFICIENT * lip_closure
    columns = [
        jaw_open,
        jaw_open * (lip_closure + lip_roll / 2),
        funnel,
        protrusion,
        MAX_COEFFICIENT * lip_roll,
    ]
    columns += [press, press, lower_down, lower_down, upper_up, upper_up]
    activity = apply_ramp(np.sqrt(np.mean(np.nan_to_num(z) ** 2, axis=1, keepdims=True)), *ACTIVITY_RANGE)
    return (activity * np.column_stack(columns)).clip(0, 1).astype(np.float32)
