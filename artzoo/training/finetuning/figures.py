"""The fine-tuning figure: scores by channel, above the trajectories of one held-out utterance."""

import numpy as np
from matplotlib.figure import Figure

from artzoo.core.constants import FRAME_RATE
from artzoo.training.finetuning.comparison import STAGES, Comparison
from artzoo.viz import plot_channels
from artzoo.viz.figures import NotebookFigure

STAGE_COLOURS = ("#a9a9a9", "#d55e00")
MAX_FRAMES = 5 * FRAME_RATE


def plot_comparison(comparison: Comparison) -> Figure:
    figure = NotebookFigure(figsize=(10, 8), layout="constrained")
    top, bottom = figure.subfigures(2, 1, squeeze=False, height_ratios=(1, 2.6))[:, 0]
    positions = np.arange(len(comparison.channels))
    for axes, metric, title in zip(top.subplots(1, 2), ("cc", "rmse_mm"), ("CC", "RMSE (mm)"), strict=True):
        for stage, offset, colour in zip(STAGES, (-0.2, 0.2), STAGE_COLOURS, strict=True):
            heights = [scores[metric] for scores in comparison.compute_scores(stage)["channels"].values()]
            axes.bar(positions + offset, heights, 0.4, color=colour)
        axes.set_xticks(positions, comparison.channels, fontsize=8)
        axes.set_title(f"{title} on held-out sentences", fontsize=10)
        axes.spines[["top", "right"]].set_visible(False)
    predictions = {stage: comparison.predictions[stage][0] for stage in STAGES}
    plot_channels(bottom, comparison.channels, comparison.targets[0][:MAX_FRAMES], predictions, STAGE_COLOURS)
    bottom.suptitle("The first held-out utterance, in mm", fontsize=10)
    return figure
