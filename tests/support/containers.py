"""Writers of phone and browser recordings, with the FFmpeg program, which is independent of PyAV."""

import subprocess

import imageio_ffmpeg
import soundfile


def encode_container(path, samples, options="", inputs=""):
    """Encode 16 kHz `samples` to `path`. `inputs` are FFmpeg arguments that precede the audio input."""
    soundfile.write(source := path.with_name(".source.wav"), samples, 16_000, "FLOAT")
    command = [imageio_ffmpeg.get_ffmpeg_exe(), "-v", "error", "-y", *inputs.split(), "-i", source]
    subprocess.run([*command, *options.split(), path], check=True)
    source.unlink()
    return path
