"""Rasterisation of a scene to animation frames."""

import math
from collections.abc import Iterator
from pathlib import Path

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from artzoo.viz.mouth import Mouth, build_mouth
from artzoo.viz.outlines import BOTTOM, LEFT, RIGHT, TOP
from artzoo.viz.scene import Scene, find_label
from artzoo.viz.splines import round_corners
from artzoo.viz.style import (
    BACKGROUND_COLOUR,
    CAPTION_COLOUR,
    LINE_COLOUR,
    LINE_WIDTH_MM,
    MARKER_RADIUS_MM,
    SENSOR_COLOURS,
)

OVERSAMPLING = 3  # supersampling factor, since Pillow does not anti-alias polygons
CAPTION_HEIGHT_MM = 15.0
WIDTH_MM, HEIGHT_MM = RIGHT - LEFT, TOP - BOTTOM
FONT_PATH = Path(matplotlib.get_data_path()) / "fonts" / "ttf" / "DejaVuSans.ttf"
MAX_WORD_CHARACTERS = 24
MAX_CAPTION_CHARACTERS = 200  # applied before truncation to the image width


def compute_frame_size(width: int) -> tuple[int, int]:
    """Return (width, height) in pixels. Both are even, as H.264 requires."""
    return width // 2 * 2, round(width * (HEIGHT_MM + CAPTION_HEIGHT_MM) / WIDTH_MM / 2) * 2


def render_head(mouth: Mouth, frame_index: int, width: int) -> Image.Image:
    scale = width * OVERSAMPLING / WIDTH_MM
    image = Image.new("RGB", (width * OVERSAMPLING, round(HEIGHT_MM * scale)), BACKGROUND_COLOUR)
    canvas, line_width = ImageDraw.Draw(image), round(LINE_WIDTH_MM * scale)

    def to_pixels(points: np.ndarray) -> list[float]:
        return ((points - (LEFT, TOP)) * (scale, -scale)).ravel().tolist()

    for corners, fill, outlined in mouth.shapes.values():
        outline = to_pixels(round_corners(corners[frame_index % len(corners)]))
        if fill:
            canvas.polygon(outline, fill)
        if outlined:
            canvas.line(outline + outline[:2], LINE_COLOUR, line_width)
    for sensor, colour in zip(mouth.sensors[frame_index], SENSOR_COLOURS.values(), strict=True):
        if np.isfinite(sensor).all():
            canvas.circle(to_pixels(sensor), MARKER_RADIUS_MM * scale, colour, BACKGROUND_COLOUR, line_width)
    return image.reduce(OVERSAMPLING)


def _render_background(scene: Scene, width: int) -> Image.Image:
    image, scale = Image.new("RGB", compute_frame_size(width), BACKGROUND_COLOUR), width / WIDTH_MM
    lines = ((scene.title, 3.8, 5.5, LINE_COLOUR), (scene.caption, 3.2, 11.5, CAPTION_COLOUR))
    for text, size_mm, offset_mm, colour in lines:
        font, text = ImageFont.truetype(FONT_PATH, size_mm * scale), text[:MAX_CAPTION_CHARACTERS]
        while font.getlength(text) > 0.96 * width:
            text = text[:-2] + "…"
        ImageDraw.Draw(image).text((width / 2, (HEIGHT_MM + offset_mm) * scale), text, colour, font, "mm")
    return image


def render_frames(scene: Scene, fps: int, width: int) -> Iterator[Image.Image]:
    """Yield the frames, each sampled at the midpoint of its display interval."""
    width = compute_frame_size(width)[0]
    frame_count = max(math.floor(scene.duration * fps + 0.5), 1)
    times = scene.start + np.minimum((np.arange(frame_count) + 0.5) / fps, scene.duration)
    mouth, background = build_mouth(scene.trajectory, times), _render_background(scene, width)
    font, word_font = (ImageFont.truetype(FONT_PATH, size * width) for size in (0.07, 0.04))
    for frame_index, time in enumerate(times):
        image = background.copy()
        image.paste(render_head(mouth, frame_index, width))
        canvas, word = ImageDraw.Draw(image), find_label(scene.words, time)[:MAX_WORD_CHARACTERS]
        canvas.text((0.97 * width, 0.76 * width), find_label(scene.phones, time), LINE_COLOUR, font, "rm")
        canvas.text((0.97 * width, 0.85 * width), word, LINE_COLOUR, word_font, "rm")
        yield image
