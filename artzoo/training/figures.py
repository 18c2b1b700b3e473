"""Figures of one validation utterance: trajectories and attention weights."""

from contextlib import nullcontext
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from torch import Tensor

from artzoo.core.constants import CHANNELS
from artzoo.metrics.scores import compute_correlation, compute_nanmean
from artzoo.networks.attention import Attention
from artzoo.training.batches import Batch
from artzoo.training.module import ArticulatoryModule
from artzoo.training.phn import PHN, extract_phone_sequences
from artzoo.viz import plot_channels


def _plot_attention(weights: Tensor, key_label: str) -> Figure:
    axes = (figure := Figure(figsize=(5, 4), dpi=80)).subplots()
    axes.imshow(weights.float().cpu().numpy().T, origin="lower", aspect="auto", interpolation="nearest")
    axes.set(xlabel="output step", ylabel=key_label)
    return figure


def plot_batch(module: ArticulatoryModule, batch: Batch, name: str) -> dict[str, Figure]:
    """Plot a batch of one, titled `name`. A transformer's attention is its last layer's in the middle chunk."""
    figures = {"trajectories": Figure(figsize=(9, 6), dpi=80, layout="constrained")}

    def capture_attention(layer: Attention, inputs: tuple[Any, ...], _: Tensor) -> None:
        x, bias, queries = inputs
        middle = slice(len(x) // 2, len(x) // 2 + 1)
        bias = bias[middle] if bias is not None and len(bias) > 1 else bias
        figures["attention"] = _plot_attention(layer.compute_weights(x[middle], bias, queries), "key step")

    layers = [layer for layer in module.modules() if isinstance(layer, Attention)]
    with layers[-1].register_forward_hook(capture_attention) if layers else nullcontext():
        predicted, target = next(module.predict_aligned(batch))
    limit = max(np.ceil(np.abs(np.nan_to_num([predicted, target])).max()), 2)
    for axes in plot_channels(figures["trajectories"], CHANNELS, target, {"predicted": predicted}):
        axes.set(ylim=(-limit, limit), yticks=(-2, 0, 2))
    figures["trajectories"].supylabel("position (z units: 1 is one SD)", fontsize="medium")
    if isinstance(module, PHN):
        ids, _ = next(extract_phone_sequences(batch))
        figures["attention"] = _plot_attention(module.model.network.generate(ids).attention, "phone")
    cc = compute_nanmean(compute_correlation(predicted, target))
    for figure in figures.values():
        figure.suptitle(f"{name}, CC {cc:.3f}", parse_math=False)
    return figures
