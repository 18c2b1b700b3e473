"""Aggregation of per-utterance scores into logged metrics."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import distributed

from artzoo.core.constants import CHANNELS
from artzoo.metrics import ScoreTable

ScoreRows = Mapping[int, tuple[str, Mapping[str, Any]]]  # index in the split: (speaker, scores)


def gather_rows(rows: ScoreRows) -> ScoreRows:
    """Merge the rows of all processes. Keying by index drops the duplicates that pad DDP shards."""
    if not (distributed.is_available() and distributed.is_initialized()):
        return rows
    shards: list[Any] = [None] * distributed.get_world_size()
    distributed.all_gather_object(shards, rows)
    return {index: row for shard in shards for index, row in shard.items()}


def _build_table(rows: ScoreRows) -> tuple[ScoreTable, dict[str, np.ndarray]]:
    """Return the table, and the row mask of each named speaker."""
    speakers, scores = zip(*(rows[index] for index in sorted(rows)), strict=True)
    table = ScoreTable({m: np.array([row[m] for row in scores], np.float32) for m in ("cc", "rmse")})
    return table, {speaker: np.array(speakers) == speaker for speaker in sorted(set(speakers)) if speaker}


def list_speaker_channel_scores(rows: ScoreRows) -> list[tuple[str, str, float, float, int]]:
    """Return (speaker, channel, CC, RMSE, utterance count) for each scored pair. "all" pools either."""
    table, masks = _build_table(rows)
    speakers = [("all", table), *((speaker, table.select_subset(mask)) for speaker, mask in masks.items())]
    channels = {"all": list(range(len(CHANNELS)))} | {name: [index] for index, name in enumerate(CHANNELS)}
    return [
        (speaker, channel, cc, cell.compute_mean("rmse"), len(cell))
        for speaker, subset in speakers
        for channel, indices in channels.items()
        if not np.isnan(cc := (cell := subset.select_subset(channels=indices)).compute_mean("cc"))
    ]


def aggregate_scores(split: str, rows: ScoreRows) -> dict[str, float]:
    """Return mean CC and RMSE overall, by channel and by speaker, and the loss. Missing scores are omitted."""
    table, masks = _build_table(rows)
    subsets = {"": table} | {
        f"/channel/{c}": table.select_subset(channels=[i]) for i, c in enumerate(CHANNELS)
    }
    subsets |= {f"/speaker/{s}": table.select_subset(mask) for s, mask in masks.items()}
    means = {f"{split}/{m}{key}": t.compute_mean(m) for m in table.metrics for key, t in subsets.items()}
    loss = torch.from_numpy(table["rmse"]).square().nanmean().item()
    return {key: mean for key, mean in means.items() if not np.isnan(mean)} | {f"{split}/loss": loss}
