"""Self-contained HTML animations. html_player.js is their player."""

import base64
import html
import io
import json
import math
from collections.abc import Sequence
from pathlib import Path
from string import Template
from typing import NamedTuple

import numpy as np
import soundfile
from PIL import Image

from artzoo.core.constants import FRAME_RATE, SAMPLE_RATE
from artzoo.trajectory.base import Trajectory
from artzoo.viz.mouth import OVERLAY_SHAPES
from artzoo.viz.mouth_encoding import encode_mouth, format_sensor_legend
from artzoo.viz.provenance import DIGEST_PLACEHOLDER
from artzoo.viz.scene import Scene
from artzoo.viz.spectrogram import compute_spectrogram
from artzoo.viz.style import OVERLAY_COLOUR, SENSOR_COLOURS

SCRIPTS = ("mouth_canvas.js", "playback.js", "html_player.js")
MAX_IMAGE_WIDTH = 30_000  # pixels; near the limit of browsers


class Overlay(NamedTuple):
    """The second recording of a comparison."""

    scene: Scene
    warped: Trajectory  # on the time axis of the first recording
    name: str
    caption: str
    channels: Sequence[str]  # drawn as curves for both recordings


def _encode_audio(scene: Scene) -> str:
    soundfile.write(audio := io.BytesIO(), scene.get_playback_samples(), SAMPLE_RATE, "PCM_16", format="WAV")
    return f"data:audio/wav;base64,{base64.b64encode(audio.getvalue()).decode()}"


def _encode_overlay(overlay: Overlay, scene: Scene, times: np.ndarray) -> dict[str, object]:
    curves = [
        {
            "name": name,
            "colour": SENSOR_COLOURS[name[:-1]],
            "series": [
                item[name].astype(float).round(2).tolist() for item in (scene.trajectory, overlay.warped)
            ],
        }
        for name in overlay.channels
        if np.isfinite(overlay.warped[name]).all()
    ]
    mouth = encode_mouth(overlay.warped, times)
    return {"mouth": mouth, "minXByShape": OVERLAY_SHAPES, "colour": OVERLAY_COLOUR, "curves": curves}


def _format_overlay_controls(overlay: Overlay) -> str:
    return (
        f"<p>{html.escape(overlay.caption)}. Differences are not a pronunciation score.</p>"
        f'<p><label>{html.escape(overlay.name)}, at its own tempo <audio controls src="{_encode_audio(overlay.scene)}">'
        "</audio></label></p>"
    )


def write_html(scene: Scene, path: Path, width: int, overlay: Overlay | None = None) -> None:
    times = scene.start + np.arange(math.ceil(scene.duration * FRAME_RATE)) / FRAME_RATE
    data = {
        "start": scene.start,
        "duration": scene.duration,
        "rate": FRAME_RATE,
        "mouth": encode_mouth(scene.trajectory, times),
        "phones": scene.phones,
        "words": scene.words,
        "overlay": overlay and _encode_overlay(overlay, scene, times),
    }
    samples = scene.get_playback_samples()
    Image.fromarray(compute_spectrogram(samples, MAX_IMAGE_WIDTH)).save(image := io.BytesIO(), "JPEG")
    page = Template(Path(__file__).with_suffix(".html").read_text("utf-8")).substitute(
        digest=DIGEST_PLACEHOLDER,
        title=html.escape(scene.title or "Vocal tract animation"),
        caption=html.escape(scene.caption),
        width=width,
        legend=format_sensor_legend(),
        playback_controls=Path(__file__).with_name("playback.html").read_text("utf-8"),
        audio=_encode_audio(scene),
        overlay=_format_overlay_controls(overlay) if overlay else "",
        spectrogram=base64.b64encode(image.getvalue()).decode(),
        data=json.dumps(data).replace("<", "\\u003c"),
        script="\n".join(Path(__file__).with_name(name).read_text("utf-8") for name in SCRIPTS),
    )
    path.write_text(page, encoding="utf-8", errors="replace")
