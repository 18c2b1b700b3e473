"""Vocal tract animations. The output suffix selects the format."""

from typing import Any

from artzoo.audio.io import Audio
from artzoo.core.errors import InputError
from artzoo.core.filesystem import PathLike
from artzoo.trajectory.base import Trajectory
from artzoo.viz.html_player import write_html
from artzoo.viz.provenance import check_output, write_with_digest
from artzoo.viz.scene import build_scene
from artzoo.viz.video import find_ffmpeg, write_gif, write_mp4

WRITERS = {".gif": write_gif, ".mp4": write_mp4, ".html": write_html}
MIN_WIDTH, MAX_WIDTH = 120, 2160  # pixels


def check_animation(path: PathLike, width: int, overwrite: bool) -> str:
    """Validate the output arguments before any rendering, and return the suffix of `path`."""
    suffix = check_output(path, WRITERS, overwrite)
    if not MIN_WIDTH <= width <= MAX_WIDTH:
        raise InputError(f"width must be {MIN_WIDTH} to {MAX_WIDTH} pixels, got {width}.")
    if suffix == ".mp4":
        find_ffmpeg()
    return suffix


def animate(
    trajectory: Trajectory,
    path: PathLike,
    audio: Audio = None,
    sample_rate: int | None = None,
    *,
    width: int = 480,
    overwrite: bool = False,
    **scene_options: Any,
) -> None:
    """Write a midsagittal animation of `trajectory`.

    Args:
        path: Output file: .gif, .mp4 or .html.
        width: Image width in pixels.
        overwrite: Replace any existing file. By default, only an unmodified artzoo output is replaced.
        audio, sample_rate, scene_options: Passed to `artzoo.viz.scene.build_scene`.
    """
    write_animation = WRITERS[check_animation(path, width, overwrite)]
    scene = build_scene(trajectory, audio, sample_rate, **scene_options)
    with write_with_digest(path) as temporary_path:
        write_animation(scene, temporary_path, width)
