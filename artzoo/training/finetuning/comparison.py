"""Scores of a model before and after fine-tuning, on the held-out utterances."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from artzoo.core.constants import CHANNELS
from artzoo.core.geometry import Geometry
from artzoo.corpora.loading import LoadedUtterance
from artzoo.metrics import ScoreTable
from artzoo.metrics.scores import compute_correlation
from artzoo.models import Model
from artzoo.training.finetuning.samples import predict_speech

STAGES = ("before", "after")


def _predict_mm(model: Model, item: LoadedUtterance, speaker: Geometry) -> np.ndarray:
    """Channels that `model` is not adapted in are denormalised with the speaker's mean and SD."""
    mean, sd = model.geometry.fill_unadapted(speaker.mean, speaker.sd)
    return predict_speech(model, item, replace(speaker, mean=tuple(mean), sd=tuple(sd))) * sd + mean


def _summarise_table(table: ScoreTable) -> dict[str, Any]:
    return {"cc": table.compute_mean("cc"), "rmse_mm": table.compute_mean("rmse")}


@dataclass(frozen=True)
class Comparison:
    channels: tuple[str, ...]  # measured in both the training and the held-out utterances
    targets: list[np.ndarray]  # per utterance, (speech frames, channels) in mm
    predictions: dict[str, list[np.ndarray]]  # by stage, shaped like `targets`

    @classmethod
    def from_models(cls, before: Model, after: Model, items: Sequence[LoadedUtterance]) -> "Comparison":
        targets = [item.speech_values for item in items]
        scorable = np.isfinite([compute_correlation(target, target) for target in targets]).any(axis=0)
        indices = np.flatnonzero(scorable & np.isin(CHANNELS, after.geometry.adapted))
        predictions = {
            stage: [_predict_mm(model, item, after.geometry)[:, indices] for item in items]
            for stage, model in zip(STAGES, (before, after), strict=True)
        }
        return cls(
            tuple(CHANNELS[i] for i in indices), [target[:, indices] for target in targets], predictions
        )

    @property
    def has_improved(self) -> bool:
        """Whether neither CC nor RMSE got worse. False if a score is NaN."""
        before, after = map(self.compute_scores, STAGES)
        return after["cc"] >= before["cc"] and after["rmse_mm"] <= before["rmse_mm"]

    def compute_scores(self, stage: str) -> dict[str, Any]:
        table = ScoreTable.from_pairs(zip(self.predictions[stage], self.targets, strict=True))
        channels = {
            name: _summarise_table(table.select_subset(channels=[i])) for i, name in enumerate(self.channels)
        }
        return _summarise_table(table) | {"channels": channels}
