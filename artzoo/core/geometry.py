"""Per-channel sensor statistics, which convert z-scores to millimetres."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from artzoo.core.constants import CHANNELS


@dataclass(frozen=True)
class Geometry:
    """Mean and SD in mm for each of `CHANNELS`."""

    mean: tuple[float, ...]
    sd: tuple[float, ...]
    adapted: tuple[str, ...] = ()  # channels whose statistics were measured on the target speaker
    untrained: tuple[str, ...] = ()  # channels that had no target in training, and are predicted as NaN

    def __post_init__(self) -> None:
        if not len(self.mean) == len(self.sd) == len(CHANNELS) or not set(self.adapted) <= set(CHANNELS):
            raise ValueError(f"geometry mean, sd and adapted must match the channels {' '.join(CHANNELS)}")
        if not set(self.untrained) <= set(CHANNELS):
            raise ValueError(f"geometry untrained must be among {' '.join(CHANNELS)}, got {self.untrained}")
        if not all(map(math.isfinite, (*self.mean, *self.sd))) or min(self.sd) < 0:
            raise ValueError(f"geometry mean and sd must be finite, and sd non-negative: {self}")

    @classmethod
    def from_speaker_statistics(cls, mean: Iterable[float], sd: Iterable[float]) -> "Geometry":
        """Build a geometry. Channels with NaN `sd` use `TYPICAL_ADULT`, translated to the speaker's origin."""
        mean, sd = list(map(float, mean)), list(map(float, sd))
        measured = [index for index, value in enumerate(sd) if math.isfinite(value)]
        for index in set(range(len(CHANNELS))) - set(measured):
            shifts = [mean[other] - TYPICAL_ADULT.mean[other] for other in measured if other % 2 == index % 2]
            mean[index] = TYPICAL_ADULT.mean[index] + sum(shifts) / max(len(shifts), 1)
            sd[index] = TYPICAL_ADULT.sd[index]
        return cls(tuple(mean), tuple(sd), tuple(CHANNELS[index] for index in measured))

    def fill_unadapted(self, mean: ArrayLike, sd: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """Return this geometry's mean and SD for adapted channels, and the arguments for the others."""
        adapted = np.isin(CHANNELS, self.adapted)
        return np.where(adapted, self.mean, mean), np.where(adapted, self.sd, sd)

    def mask_untrained(self, values: np.ndarray) -> np.ndarray:
        """Return `values`, shaped (frames, 12), with NaN in the `untrained` channels."""
        return np.where(np.isin(CHANNELS, self.untrained), np.nan, values) if self.untrained else values

    @property
    def anatomy(self) -> str:
        parts = ["own speaker" if self.adapted else "typical adult"]
        unadapted = [channel for channel in CHANNELS if channel not in (*self.adapted, *self.untrained)]
        if self.adapted and unadapted:
            parts.append(f"not adapted: {' '.join(unadapted)}")
        if self.untrained:
            parts.append(f"not trained: {' '.join(self.untrained)}")
        return "; ".join(parts)


# Rounded averages of the four USC-TIMIT speakers, with the origin at the upper incisors: scripts/typical_adult.py.
TYPICAL_ADULT = Geometry(
    mean=(11.0, 0.0, 10.0, -22.0, -2.0, -22.0, -20.0, -5.0, -32.0, -2.0, -45.0, -1.0),
    sd=(1.0, 1.5, 1.6, 3.2, 1.4, 2.3, 4.2, 3.8, 3.9, 4.2, 3.3, 3.8),
)
