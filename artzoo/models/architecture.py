"""A model's hyperparameters, as checkpoints and recipes store them."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Architecture:
    network: dict[str, Any]  # `kind` and the constructor arguments
    features: dict[str, Any] | None = None  # likewise; None if the model takes no audio
    phones: str | None = None  # "timed" or "untimed"
    window_seconds: int = 20  # a whole-utterance model splits longer audio into windows of this length
    zero_phase_hz: float | None = None  # cut-off of the papers' low-pass filter, which is non-causal

    def __post_init__(self) -> None:
        if self.phones not in (None, "timed", "untimed"):
            raise ValueError(f"phones must be 'timed' or 'untimed', not {self.phones!r}")
        if not self.features and not self.phones:
            raise ValueError("an architecture requires features, phones or both")
        if not self.window_seconds >= 4:
            raise ValueError(f"window_seconds must be at least 4, not {self.window_seconds}")
