"""Plot of an autoregressive model's attention over phones."""

import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from artzoo.align.transcripts import Phones
from artzoo.core.constants import FRAME_RATE
from artzoo.core.errors import InputError
from artzoo.core.phones import Segment, remove_pauses
from artzoo.trajectory.base import Trajectory
from artzoo.viz.figures import NotebookFigure
from artzoo.viz.style import SENSOR_COLOURS

if TYPE_CHECKING:
    from artzoo.models import Model

MAX_PHONES = 200
PLOTTED_CHANNELS = ("LLy", "TTy")


def _draw_trajectory(axes: Axes, trajectory: Trajectory, label: str) -> None:
    times = trajectory.times
    for channel in PLOTTED_CHANNELS:
        if channel in trajectory.channels:
            axes.plot(times, trajectory[channel], SENSOR_COLOURS[channel[:-1]], label=channel)
    axes.set(ylabel=f"{label} (z)", xlabel="time (s)", xlim=(times[0], times[-1] + 1 / trajectory.rate))


def _draw_measured(axes: Axes, measured: Trajectory, boundaries: Sequence[Segment]) -> None:
    _draw_trajectory(axes, measured.in_z(), "estimated from audio" if measured.model else "measured")
    transform = axes.get_xaxis_transform()
    speech = remove_pauses(boundaries)
    axes.vlines([time for item in speech for time in item[:2]], 0, 1, "#cccccc", lw=0.6, transform=transform)
    for index, (start, end, phone) in enumerate(speech):
        y = 1.02 + 0.07 * (index % 2)  # alternate rows, so that labels of short phones do not overlap
        axes.text((start + end) / 2, y, phone, ha="center", size=7, transform=transform, parse_math=False)
    if speech:  # match the model, which generates only a short silence at each end
        axes.set_xlim(speech[0].start - 0.1, speech[-1].end + 0.1)


def _draw_weights(axes: Axes, names: list[str], weights: np.ndarray, times: np.ndarray) -> None:
    for name, profile in zip(names, weights.T, strict=True):
        (line,) = axes.plot(times, profile, lw=1.2, label=name)
        peak_time = np.average(times, weights=profile**4 + 1e-30)  # unlike argmax, centred on a plateau
        axes.text(peak_time, profile.max() + 0.02, name, ha="center", size=7, color=line.get_color())


def plot_attention(
    model: "Model",
    text: str | None = None,
    phones: Phones | None = None,
    *,
    measured: Trajectory | None = None,
    boundaries: Sequence[Segment] = (),
) -> Figure:
    """Return a figure of each phone's attention weight over time, above the generated LLy and TTy.

    Args:
        model: An autoregressive model, such as `phn`.
        text, phones: The model input, at most 200 phones.
        measured, boundaries: A recording of the same text and its timed phones, for an extra top panel.
    """
    from artzoo.models.autoregressive import TRANSITION_FRAMES, AutoregressiveModel

    if not isinstance(model, AutoregressiveModel):
        raise InputError(f"model must have attention over phones, as `phn` does, got {model.name}.")
    chunks, phone_count = [], 0
    for names, output in model.generate(text, phones):
        if (phone_count := phone_count + len(names)) > MAX_PHONES:
            raise InputError(f"text or phones exceeds the attention plot's limit of {MAX_PHONES} phones.")
        chunks.append((names, output.values.float().cpu().numpy(), output.attention.float().cpu().numpy()))

    row_count, width = 2 + (measured is not None), float(np.clip(0.28 * phone_count, 9, 40))
    figure = NotebookFigure((width, 2 * row_count + 0.6), layout="constrained")
    *_, attention_axes, estimate_axes = figure.subplots(row_count)
    if measured is not None:
        _draw_measured(figure.axes[0], measured, boundaries)
    blocks: list[np.ndarray] = []
    for names, values, weights in chunks:
        frames_per_step = len(values) / len(weights)
        frames = sum(map(len, blocks)) + (np.arange(len(weights)) + 0.5) * frames_per_step - 0.5
        _draw_weights(attention_axes, names, weights, frames / FRAME_RATE)
        blocks += [values, np.full((TRANSITION_FRAMES, values.shape[1]), np.nan, np.float32)]
    _draw_trajectory(estimate_axes, model.build_trajectory(np.concatenate(blocks[:-1])), "estimated")
    attention_axes.set(ylabel="attention weight", ylim=(0, 1.12), xlim=estimate_axes.get_xlim())
    estimate_axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    title = f"Attention of {model.name}" + (f": {text}" if text else "")
    figure.suptitle(textwrap.shorten(title, int(10 * width), placeholder="…"), size=10, parse_math=False)
    return figure
