"""GIF and MP4 writers for vocal tract animations."""

import subprocess
import tempfile
from contextlib import suppress
from itertools import chain, combinations, pairwise
from pathlib import Path

import numpy as np
import soundfile
from PIL import GifImagePlugin, Image, ImageChops, ImageColor

from artzoo.core.constants import SAMPLE_RATE
from artzoo.core.errors import import_optional
from artzoo.viz import style
from artzoo.viz.provenance import DIGEST_PLACEHOLDER
from artzoo.viz.rendering import compute_frame_size, render_frames
from artzoo.viz.scene import Scene

GIF_FPS = 25  # GIF frame delays are multiples of 10 ms
MP4_FPS = 50


def _build_palette() -> Image.Image:
    """Return the style colours and their anti-aliasing blends. A single palette prevents flicker."""
    background = style.BACKGROUND_COLOUR
    colours = (style.LINE_COLOUR, background, style.SKIN, style.TONGUE, style.VELUM, style.BONE, style.TOOTH)
    pairs = [*combinations(colours, 2), *((colour, background) for colour in style.SENSOR_COLOURS.values())]
    pairs.remove((background, style.TOOTH))  # Pillow's approximate quantiser would tint the background
    blends = np.concatenate([np.linspace(ImageColor.getrgb(a), ImageColor.getrgb(b), 6) for a, b in pairs])
    palette = Image.new("P", (1, 1))
    palette.putpalette(np.unique(blends.round().astype(np.uint8), axis=0).tobytes())
    return palette


def write_gif(scene: Scene, path: Path, width: int) -> None:
    """Write each frame's changed region incrementally, since Pillow's writer buffers all frames."""
    palette = _build_palette()
    frame_ms, remaining_ms, previous = 1000 // GIF_FPS, round(scene.duration * 100) * 10, None
    with path.open("wb") as file:
        for frame, next_frame in pairwise(chain(render_frames(scene, GIF_FPS, width), [None])):
            assert frame is not None
            changed = ImageChops.difference(frame, previous).getbbox() if previous else (0, 0, *frame.size)
            box = changed or (0, 0, 1, 1)
            indexed = frame.crop(box).quantize(palette=palette, dither=Image.Dither.NONE)
            if previous is None:
                info = {"loop": 0, "comment": DIGEST_PLACEHOLDER, "optimize": False}
                file.writelines(GifImagePlugin.getheader(indexed, info=info)[0])
            duration = frame_ms if next_frame else max(remaining_ms, 10)
            file.writelines(GifImagePlugin.getdata(indexed, box[:2], duration=duration, disposal=1))
            remaining_ms, previous = remaining_ms - frame_ms, frame
        file.write(b";")


def find_ffmpeg() -> str:
    return import_optional("imageio_ffmpeg", "video").get_ffmpeg_exe()


def write_mp4(scene: Scene, path: Path, width: int) -> None:
    """Encode with ffmpeg. `imageio_ffmpeg.write_frames` is unsuitable: it ignores the exit status."""
    size = "{}x{}".format(*compute_frame_size(width))
    command = [find_ffmpeg(), *f"-v error -f rawvideo -pix_fmt rgb24 -s {size} -r {MP4_FPS} -i -".split()]
    with tempfile.TemporaryDirectory() as directory, Path(directory, "log").open("w+") as log:
        if scene.samples is not None:
            soundfile.write(audio_path := f"{directory}/audio.wav", scene.get_playback_samples(), SAMPLE_RATE)
            command += ["-i", audio_path, "-c:a", "aac", "-ar", "48000"]
        command += ["-c:v", "libx264", "-preset", "veryfast", "-pix_fmt", "yuv420p"]
        command += ["-movflags", "+faststart", "-metadata", f"comment={DIGEST_PLACEHOLDER}", f"file:{path}"]
        encoder = subprocess.Popen(command, stdin=subprocess.PIPE, stderr=log)
        with suppress(BrokenPipeError), encoder:  # if ffmpeg exits early, its log has the cause
            assert encoder.stdin
            encoder.stdin.writelines(frame.tobytes() for frame in render_frames(scene, MP4_FPS, width))
        if status := encoder.wait():
            log.seek(0)
            raise OSError(f"ffmpeg exited with status {status}: {' '.join(log.read().split())}")
