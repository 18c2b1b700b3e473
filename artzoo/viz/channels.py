"""A grid of measured and predicted channels, for training logs and reports."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure

from artzoo.core.constants import FRAME_RATE
from artzoo.viz.style import LINE_COLOUR


def plot_channels(
    figure: Figure | SubFigure,
    channels: Sequence[str],
    measured: np.ndarray,
    predictions: Mapping[str, np.ndarray],
    colours: Sequence[str] = ("C1", "C0", "C2"),
    legend: bool = True,
) -> list[Axes]:
    """Add one axes per channel to `figure`, in two columns, and return them.

    `measured` and each of `predictions`, keyed by legend label, are shaped (frames, channels) at 100 Hz.
    """
    times, row_count = np.arange(len(measured)) / FRAME_RATE, math.ceil(len(channels) / 2)
    grid = [figure.add_subplot(row_count, 2, index + 1) for index in range(len(channels))]
    for index, axes in enumerate(grid):
        axes.plot(times, measured[:, index], color=LINE_COLOUR, lw=1, label="measured")
        for (label, values), colour in zip(predictions.items(), colours[: len(predictions)], strict=True):
            axes.plot(times, values[: len(times), index], color=colour, lw=1.3, label=label)
        axes.set(ylabel=channels[index], xmargin=0)
        axes.set(xlabel="time (s)") if index >= len(channels) - 2 else axes.set(xticks=[])
        axes.locator_params(axis="y", nbins=2)
        axes.spines[["top", "right"]].set_visible(False)
    if legend:
        figure.legend(handles=grid[0].lines, loc="outside lower center", ncols=3, frameon=False)
    return grid
