"""Two recordings of one sentence, overlaid after dynamic time warping (DTW). No score is computed."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from artzoo.core.filesystem import PathLike
from artzoo.metrics.dtw import warp_to_target
from artzoo.metrics.scores import find_speech_span
from artzoo.trajectory.base import Trajectory
from artzoo.trajectory.sampling import convolve_runs
from artzoo.viz import outlines, style
from artzoo.viz.figures import METADATA_KEYS, save_figure
from artzoo.viz.html_player import Overlay, write_html
from artzoo.viz.mouth import OVERLAY_SHAPES, Mouth, build_mouth
from artzoo.viz.plot import plot_scene
from artzoo.viz.provenance import check_output, write_with_digest
from artzoo.viz.scene import Scene, find_label
from artzoo.viz.splines import round_corners

SUFFIXES = (*METADATA_KEYS, ".html")
DEFAULT_CHANNELS = ("ULy", "LLy", "Jawy", "TTx", "TTy", "TBx", "TBy", "TDy")
MAX_SECONDS = 60  # DTW is quadratic
SMOOTHING_KERNEL = np.hanning(9)  # removes the steps of the DTW path
MOUTH_COUNT, MOUTH_INCHES, PAGE_WIDTH = 5, 1.9, 480


def warp_recording(first: Scene, second: Scene) -> Trajectory:
    """Return the trajectory of `second` at the frame times of `first`. Both are in z units, from time 0.

    DTW matches the trajectories over the two speech spans. The silence around them is shifted, not warped.
    """
    spans = [find_speech_span(scene.get_playback_samples()) for scene in (first, second)]
    target, source = first.trajectory.values[spans[0]], second.trajectory.values[spans[1]]
    # A column that is NaN in the target does not affect the path, so the last one returns the path itself.
    target = np.column_stack([target, np.full(len(target), np.nan)])
    path = warp_to_target(np.column_stack([source, second.trajectory.times[spans[1]]]), target)[:, -1:]
    times = first.trajectory.times
    shifts = np.interp(times, times[spans[0]], convolve_runs(path, SMOOTHING_KERNEL)[:, 0] - times[spans[0]])
    values = second.trajectory.interpolate((times + shifts).clip(0, second.trajectory.times[-1]))
    return replace(second.trajectory, values=values)


def _select_mouth_times(scene: Scene) -> np.ndarray:
    """Return the midpoints of evenly chosen phones or, without phones, evenly spaced times of the speech."""
    candidates = np.array([(start + end) / 2 for start, end, _ in scene.phones])
    if not len(candidates):
        candidates = scene.trajectory.times[find_speech_span(scene.get_playback_samples())]
    return np.array([part[len(part) // 2] for part in np.array_split(candidates, MOUTH_COUNT) if len(part)])


def _draw_mouths(axes: Axes, mouth: Mouth, overlay: Mouth, frame_index: int) -> None:
    for corners, fill, outlined in mouth.shapes.values():
        edge_colour = style.LINE_COLOUR if outlined else "none"
        outline = round_corners(corners[frame_index % len(corners)])
        axes.fill(*outline.T, facecolor=fill or "none", edgecolor=edge_colour, linewidth=0.5)
    for name, min_x in OVERLAY_SHAPES.items():
        x, y = round_corners(overlay.shapes[name].corners[frame_index]).T
        axes.plot(
            x, np.where(x >= min_x, y, np.nan), color=style.OVERLAY_COLOUR, linewidth=0.9, linestyle="--"
        )
    axes.set(xlim=(outlines.LEFT + 14, outlines.RIGHT - 21), ylim=(-48, 20), aspect=1)
    axes.set_axis_off()


def plot_comparison(scene: Scene, warped: Trajectory, caption: str, channels: Sequence[str]) -> Figure:
    """Return the curves of both recordings, above their mouths at up to `MOUTH_COUNT` times."""
    figure = plot_scene(scene, channels, caption, warped, style.OVERLAY_COLOUR, footer_inches=MOUTH_INCHES)
    times = _select_mouth_times(scene)
    mouth, overlay = build_mouth(scene.trajectory, times), build_mouth(warped, times)
    top = (MOUTH_INCHES - 0.3) / figure.get_figheight()
    grid = figure.add_gridspec(1, len(times), left=0.02, right=0.98, bottom=0.01, top=top, wspace=0.05)
    for index, time in enumerate(times):
        _draw_mouths(axes := figure.add_subplot(grid[index]), mouth, overlay, index)
        axes.set_title(f"{time:.2f} s  {find_label(scene.phones, time)}".strip(), size=9, parse_math=False)
    return figure


def write_comparison(
    first: Scene,
    second: Scene,
    names: Sequence[str],
    path: PathLike,
    channels: Sequence[str] = DEFAULT_CHANNELS,
    overwrite: bool = False,
) -> None:
    """Write a picture or a page that overlays `second` on `first`, whose two `names` label the recordings."""
    suffix, warped = check_output(path, SUFFIXES, overwrite), warp_recording(first, second)
    caption = f"Solid: {names[0]}. Dashed: {names[1]}, time-warped"
    if suffix == ".html":
        with write_with_digest(path) as temporary_path:
            write_html(
                first, temporary_path, PAGE_WIDTH, Overlay(second, warped, names[1], caption, channels)
            )
    else:
        figure = plot_comparison(first, warped, f"{caption}. Both {warped.description}", channels)
        save_figure(figure, path, overwrite)
