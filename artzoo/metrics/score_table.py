"""Per-utterance, per-channel scores and their aggregation."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from artzoo.metrics.dtw import warp_to_target
from artzoo.metrics.scores import bootstrap_interval, compute_correlation, compute_nanmean, compute_rmse

Summary = dict[str, Any]


def score_utterance(predicted: np.ndarray, target: np.ndarray, warp: bool = False) -> dict[str, Any]:
    """Return per-channel "cc" and "rmse", and "length_ratio", of (frames, channels) arrays. `warp` applies DTW."""
    aligned = warp_to_target(predicted, target) if warp else predicted
    return {
        "cc": compute_correlation(aligned, target),
        "rmse": compute_rmse(aligned, target),
        "length_ratio": len(predicted) / max(len(target), 1),
    }


def flatten_intervals(summary: Summary, metrics: Iterable[str]) -> Summary:
    """Return the entries "<metric>", "<metric>_low" and "<metric>_high" for each of `metrics`."""
    flat: Summary = {}
    for metric in metrics:
        low, high = summary[f"{metric}_interval"] or (None, None)
        flat |= {metric: summary[metric], f"{metric}_low": low, f"{metric}_high": high}
    return flat


@dataclass(frozen=True)
class ScoreTable:
    """Arrays by metric name, shaped (utterances, channels) or (utterances,). NaN marks a missing score."""

    metrics: Mapping[str, np.ndarray]

    @classmethod
    def from_rows(cls, rows: Iterable[Mapping[str, Any]]) -> Self:
        """Stack one mapping of scores per utterance."""
        rows = list(rows)
        return cls({metric: np.array([row[metric] for row in rows]) for metric in rows[0]})

    @classmethod
    def from_pairs(cls, pairs: Iterable[tuple[np.ndarray, np.ndarray]], warp: bool = False) -> Self:
        """Apply `score_utterance` to each (predicted, target) pair."""
        return cls.from_rows(score_utterance(*pair, warp) for pair in pairs)

    def __getitem__(self, metric: str) -> np.ndarray:
        return self.metrics[metric]

    def __len__(self) -> int:
        return len(next(iter(self.metrics.values())))

    def select_subset(self, rows: Any = slice(None), channels: Any = slice(None)) -> Self:
        """Return a subset. `rows` and `channels` are slices, index lists or masks."""
        arrays = ((metric, values[rows]) for metric, values in self.metrics.items())
        return type(self)({metric: v[:, channels] if v.ndim == 2 else v for metric, v in arrays})

    def compute_mean(self, metric: str) -> float:
        """Return the mean over utterances and channels, or NaN if every score is missing."""
        return float(compute_nanmean(self[metric]))

    def summarise_scores(self, sentences: Sequence[str] | None = None) -> Summary:
        """Return each per-channel metric's mean or None. Sentence IDs, one per row, add "<metric>_interval"."""
        summary: Summary = {}
        for metric in (metric for metric, values in self.metrics.items() if values.ndim == 2):
            summary[metric] = None if np.isnan(mean := self.compute_mean(metric)) else mean
            if sentences is not None:
                summary[f"{metric}_interval"] = bootstrap_interval(self[metric], sentences)
        return summary

    def summarise_channels(self, names: Sequence[str], sentences: Sequence[str] | None = None) -> Summary:
        """Return a summary per channel name."""
        return {
            name: self.select_subset(channels=[index]).summarise_scores(sentences)
            for index, name in enumerate(names)
        }
