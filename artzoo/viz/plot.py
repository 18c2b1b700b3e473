"""Plot of trajectory channels under a spectrogram."""

import textwrap
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from artzoo.audio.io import Audio
from artzoo.core.constants import CHANNELS, SAMPLE_RATE
from artzoo.core.errors import InputError, format_suggestion
from artzoo.core.filesystem import PathLike
from artzoo.core.phones import Segment, Word
from artzoo.trajectory.base import Trajectory
from artzoo.viz.figures import NotebookFigure
from artzoo.viz.scene import Scene, build_scene
from artzoo.viz.spectrogram import compute_spectrogram
from artzoo.viz.style import LINE_COLOUR, SENSOR_COLOURS

MAX_LABELS = 250  # more labels would be illegible
CHARACTER_INCHES, SPECTROGRAM_INCHES, TIER_INCHES, CHANNEL_INCHES, MARGIN_INCHES = 0.08, 1.5, 0.3, 0.55, 1.2


def _match_units(measured: Trajectory, trajectory: Trajectory) -> tuple[Trajectory, str]:
    """Return `measured` on the scale of `trajectory`, and its label. Only adapted models share its origin."""
    label = f"estimated by {measured.model}" if measured.model else "measured"
    if not set(trajectory.channels) <= set(CHANNELS):
        return measured.tract_variables() if set(measured.channels) <= set(CHANNELS) else measured, label
    if trajectory.units == "z":
        return measured.in_z(), f"{label}, standardised"
    if trajectory.geometry.adapted or not trajectory.model:
        return measured.in_mm(), label
    rescaled = replace(measured.in_z(), geometry=trajectory.geometry).in_mm()
    return rescaled, f"{label}, scaled to the typical adult"


def _draw_channel(axes: Axes, scene: Scene, source: Trajectory, channel: str, **line_options: Any) -> None:
    visible = np.abs(source.times - scene.start - scene.duration / 2) <= scene.duration / 2 + 1 / source.rate
    axes.plot(source.times[visible], source[channel][visible], **line_options)


def _draw_tier(axes: Axes, tier: Sequence[Segment | Word], scene: Scene, width_inches: float) -> None:
    character_seconds = CHARACTER_INCHES * scene.duration / (width_inches - 1)
    label_end, is_raised = -np.inf, False
    for start, end, label in tier:
        x = (max(start, scene.start) + min(end, scene.start + scene.duration)) / 2
        is_raised = not is_raised and x - character_seconds * len(label) / 2 < label_end  # avoid overlap
        label_end, y = x + character_seconds * len(label) / 2, 0.55 if is_raised else 0.1
        axes.text(x, y, label, ha="center", va="baseline", size=8, parse_math=False, in_layout=False)
    axes.set(ylim=(0, 1), yticks=[])


def _draw_boundaries(axes: Axes, tier: Sequence[Segment | Word]) -> None:
    edges = sorted({time for interval in tier for time in interval[:2]})
    axes.vlines(edges, 0, 1, "#dddddd", linewidth=0.6, transform=axes.get_xaxis_transform(), zorder=0)


def check_channels(channels: Sequence[str], available: Sequence[str]) -> None:
    """Raise InputError unless each of `channels` is in `available`."""
    for name in channels:
        if name not in available:
            raise InputError(f"Unknown channel {name!r}.{format_suggestion(name, available)}")


def plot_trajectory(
    trajectory: Trajectory,
    audio: Audio = None,
    sample_rate: int | None = None,
    *,
    measured: Trajectory | PathLike | None = None,
    channels: Sequence[str] | None = None,
    figure: Figure | None = None,
    **scene_options: Any,
) -> Figure:
    """Return a figure with a spectrogram, word and phone tiers, and one row per channel.

    Args:
        measured: A reference trajectory or its path, drawn dashed.
        channels: Channels to plot. Default: all.
        figure: Figure to draw in. Pass `pyplot.figure()` for a window.
        audio, sample_rate, scene_options: Passed to `artzoo.viz.scene.build_scene`.
    """
    scene = build_scene(trajectory, audio, sample_rate, **scene_options)
    channels = list(channels or trajectory.channels)
    check_channels(channels, trajectory.channels)
    caption, reference = trajectory.description[0].upper() + trajectory.description[1:], None
    if measured is not None:
        measured = measured if isinstance(measured, Trajectory) else Trajectory.read(measured)
        reference, label = _match_units(measured, trajectory)
        caption += f". Dashed: {label}"
    return plot_scene(scene, channels, caption, reference, figure=figure)


def plot_scene(
    scene: Scene,
    channels: Sequence[str],
    caption: str,
    reference: Trajectory | None,
    reference_colour: str = LINE_COLOUR,
    *,
    figure: Figure | None = None,
    footer_inches: float = 0,
) -> Figure:
    """Draw `channels` of `scene`, and of `reference` dashed, above an empty area of `footer_inches`."""
    tiers = [tier for tier in (scene.words, scene.phones) if 0 < len(tier) <= MAX_LABELS]
    heights = [SPECTROGRAM_INCHES] * (scene.samples is not None) + [TIER_INCHES] * len(tiers)
    heights += [CHANNEL_INCHES] * len(channels)
    width = float(np.clip(2.5 * scene.duration, 9, 30))
    figure = figure or NotebookFigure((width, sum(heights) + MARGIN_INCHES + footer_inches))
    panels = list(figure.subplots(len(heights), sharex=True, squeeze=False, height_ratios=heights)[:, 0])
    rows, time_range = panels[-len(channels) :], (scene.start, scene.start + scene.duration)

    if scene.samples is not None:
        image, extent = compute_spectrogram(scene.samples, 4000), (*time_range, 0, SAMPLE_RATE / 2000)
        panels[0].imshow(image, "gray", aspect="auto", extent=extent, vmin=0, vmax=255)
        panels[0].set_ylabel("kHz", rotation=0, ha="right", va="center")
    for axes, channel in zip(rows, channels, strict=True):
        colour = SENSOR_COLOURS.get(channel[:-1], SENSOR_COLOURS["UL"])
        _draw_channel(axes, scene, scene.trajectory, channel, color=colour, linewidth=1.5)
        if reference is not None and channel in reference.channels:
            _draw_channel(
                axes, scene, reference, channel, color=reference_colour, linewidth=0.9, linestyle="--"
            )
        if tiers:
            _draw_boundaries(axes, tiers[-1])
        axes.set_ylabel(channel, rotation=0, ha="right", va="center")
        axes.locator_params("y", nbins=3)
    for axes, tier in zip(panels[scene.samples is not None :], tiers, strict=False):
        _draw_boundaries(axes, tier)
        _draw_tier(axes, tier, scene, width)

    for axes in panels:
        axes.spines[["top", "right"]].set_visible(False)
        axes.tick_params(labelsize=7)
        axes.tick_params("x", bottom=axes is rows[-1], labelsize=9)
        axes.yaxis.set_label_coords(-0.4 / width, 0.5)
    rows[-1].set(xlim=time_range, xlabel="time (s)")
    title = textwrap.shorten(scene.title, int(10 * width), placeholder="…")
    panels[0].set_title(f"{title}\n{caption}".strip(), loc="left", size=10, parse_math=False)
    height = figure.get_figheight()  # fixed margins in inches: a layout engine is slower than the drawing
    figure.subplots_adjust(
        0.9 / width, (0.55 + footer_inches) / height, 1 - 0.2 / width, 1 - 0.55 / height, hspace=0.14
    )
    return figure
