"""Reference values transcribed from the two papers."""

from artzoo.studies.grid import FINE_TUNED, GENERIC, SUBJECT_DEPENDENT, Condition

SINGH_2020 = "Singh, Illa and Ghosh (2020)"
UDUPA_2022 = "Udupa, Illa and Ghosh (2022)"
TARGET_SD = 2  # the authors' code scales targets to this SD, which doubles their RMSE

# Singh 2020, table 2: (RMSE, CC).
REGIME_SCORES = {
    "phn": {SUBJECT_DEPENDENT: (2.04, 0.33), GENERIC: (1.48, 0.68), FINE_TUNED: (1.18, 0.806)},
    "tphn": {SUBJECT_DEPENDENT: (1.243, 0.808), GENERIC: (1.44, 0.74), FINE_TUNED: (1.239, 0.815)},
    "mfcc": {SUBJECT_DEPENDENT: (1.116, 0.844), GENERIC: (1.107, 0.849), FINE_TUNED: (1.090, 0.854)},
    "mfcc-tphn": {SUBJECT_DEPENDENT: (1.05, 0.87), GENERIC: (1.01, 0.877), FINE_TUNED: (0.99, 0.884)},
}
MNGU0_PHN_CC, MNGU0_HMM_CC = 0.78, 0.60  # section 5.1

# Udupa 2022, table 2: CC in CHANNELS order, then the mean, keyed by (model, chunk_ms).
CHANNEL_CC = {
    ("ul-aai", None): (0.64, 0.612, 0.688, 0.751, 0.746, 0.736, 0.792, 0.801, 0.801, 0.796, 0.802, 0.784, 0.745),
    ("sm-aai", 300): (0.693, 0.61, 0.736, 0.808, 0.794, 0.786, 0.852, 0.87, 0.862, 0.851, 0.86, 0.842, 0.797),
    ("sm-aai", 600): (0.701, 0.617, 0.754, 0.818, 0.812, 0.791, 0.863, 0.877, 0.873, 0.861, 0.87, 0.855, 0.807),
    ("sm-aai", 1000): (0.722, 0.666, 0.774, 0.838, 0.833, 0.813, 0.878, 0.893, 0.887, 0.878, 0.884, 0.873, 0.828),
    ("t-aai", None): (0.758, 0.708, 0.801, 0.863, 0.858, 0.842, 0.898, 0.909, 0.909, 0.897, 0.906, 0.892, 0.853),
}  # fmt: skip
REAL_TIME_FACTORS = dict(zip(CHANNEL_CC, (0.0028, 0.0294, 0.0157, 0.0103, 0.0051), strict=True))  # table 3


def get_regime_cc(condition: Condition) -> float | None:
    scores = REGIME_SCORES[condition.model].get(condition.regime)
    return scores[1] if scores else None


def get_streaming_cc(condition: Condition) -> float | None:
    values = CHANNEL_CC.get((condition.model, condition.chunk_ms))
    return values[-1] if values and condition.mask in (None, "rs-chunk") and not condition.variant else None
