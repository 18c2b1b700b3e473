"""Batched prediction and scoring of test examples, and the score file of a finished run."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from artzoo.core.filesystem import atomic_write
from artzoo.metrics import ScoreTable
from artzoo.models import Model
from artzoo.models.autoregressive import AutoregressiveModel
from artzoo.studies.dataset import UtteranceKey
from artzoo.training.batches import Batch, BucketedBatches
from artzoo.training.examples import Example
from artzoo.training.phn import extract_phone_sequences

PREDICTION_BATCH_SIZE = 8
METRICS = ("cc", "rmse", "length_ratio")


@dataclass(frozen=True)
class RunResult:
    keys: list[UtteranceKey]
    tables: list[ScoreTable]  # one per condition of the run, with one row per key
    step_count: int
    seconds: float
    cpu_seconds: float

    def save(self, path: Path) -> None:
        arrays = {metric: np.stack([table[metric] for table in self.tables]) for metric in METRICS}
        arrays["effort"] = np.array([self.step_count, self.seconds, self.cpu_seconds])
        with atomic_write(path) as temporary:
            np.savez(temporary, allow_pickle=False, keys=np.array(self.keys), **arrays)

    @classmethod
    def load(cls, path: Path) -> "RunResult":
        with np.load(path) as arrays:
            keys = [(speaker, name) for speaker, name in arrays["keys"].tolist()]
            tables = [
                ScoreTable({m: arrays[m][index] for m in METRICS}) for index in range(len(arrays["cc"]))
            ]
            step_count, seconds, cpu_seconds = arrays["effort"].tolist()
        return cls(keys, tables, int(step_count), seconds, cpu_seconds)


def _predict_batch(model: Model, batch: Batch) -> Iterator[torch.Tensor]:
    if isinstance(model, AutoregressiveModel):
        return (model.network.generate(phone_ids).values for phone_ids, _ in extract_phone_sequences(batch))
    features, phones = (x if x is None else x.to(model.device) for x in (batch.raw_features, batch.phones))
    padded = model.forward_features(features, phones, batch.target.shape[1], batch.lengths.to(model.device))
    return (values[:length] for values, length in zip(padded, batch.lengths.tolist(), strict=True))


@torch.no_grad()
def predict_examples(model: Model, examples: Sequence[Example]) -> list[np.ndarray]:
    """Return a (frames, 12) array of z-scores per example, in the order of `examples`."""
    batches = BucketedBatches(
        examples, PREDICTION_BATCH_SIZE, model.features.silence if model.features else 0.0
    )
    predictions: dict[int, torch.Tensor] = {}
    for batch in (batches[index] for index in range(len(batches))):
        predictions.update(zip(batch.indices, _predict_batch(model, batch), strict=True))
    return [predictions[index].float().cpu().numpy() for index in range(len(examples))]


def score_examples(model: Model, examples: Sequence[Example]) -> ScoreTable:
    pairs = zip(predict_examples(model, examples), (example.target for example in examples), strict=True)
    return ScoreTable.from_pairs(pairs, warp=model.is_autoregressive)
