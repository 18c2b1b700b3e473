"""Decoding of the containers that phones and browsers record, with PyAV."""

import logging
import re
from collections.abc import Iterator
from typing import IO, TYPE_CHECKING

import numpy as np

from artzoo.audio.samples import check_sample_rate
from artzoo.audio.validation import skip_id3_tags
from artzoo.core.errors import InputError

if TYPE_CHECKING:
    from av import AudioFrame
    from av.container import InputContainer

VIDEO_SUFFIXES = (".webm", ".3gp", ".3g2", ".mp4", ".m4v", ".mov", ".mkv")
CONTAINER_SUFFIXES = (".m4a", ".m4b", ".aac", ".caf", ".amr", ".mka", *VIDEO_SUFFIXES)
# By FFmpeg demuxer. Its own detection also accepts playlists, which would open other files and URLs.
SIGNATURES = {
    "mov": rb"....(ftyp|moov|mdat|wide|free|skip)",
    "matroska": rb"\x1a\x45\xdf\xa3",
    "caf": rb"caff",
    "aac": rb"\xff[\xf0\xf1\xf8\xf9]",
    "amr": rb"#!AMR",
}
TOLERANCE_SECONDS = 0.3  # between the header's duration and the last packet: priming and a video frame
JITTER_SECONDS = 0.1  # of a browser's timestamps
MAX_GAP_SECONDS = 60

logger = logging.getLogger(__name__)


def detect_container(handle: IO[bytes]) -> str | None:
    """Return the FFmpeg demuxer for the file, or None if it is not in `SIGNATURES`, and rewind it."""
    skip_id3_tags(handle)
    header = handle.read(8)
    handle.seek(0)
    return next((name for name, pattern in SIGNATURES.items() if re.match(pattern, header, re.DOTALL)), None)


def _find_origin(container: "InputContainer", frame: "AudioFrame", first_pts: int | None) -> float:
    """Return the timestamp of time 0 in seconds, from the first decoded frame and the first packet's pts."""
    time = frame.time or 0
    origin = max(min((container.start_time or 0) / 1e6, time), 0)  # a video track may start earlier
    is_aac = container.streams.audio[0].codec_context.name == "aac"
    # Raw AAC and fragmented MP4 do not signal the encoder's priming, which is at least one frame.
    has_priming = is_aac and frame.pts == first_pts and abs(time - origin) < 1e-3
    return origin + has_priming * frame.samples / frame.sample_rate


def _decode_frames(container: "InputContainer", name: str) -> Iterator[tuple[np.ndarray, int, float | None]]:
    """Yield (samples, channels), the rate and the presentation time of each frame of the first audio track."""
    import av

    if not container.streams.audio:
        raise InputError(f"{name}: the file has no audio track.")
    stream, converter = container.streams.audio[0], av.AudioResampler("flt")
    if stream.codec_context is None:
        raise InputError(f"{name}: the audio codec is not supported. Convert the file to WAV.")
    if stream.codec_context.name == "alac" and container.format.name == "caf":
        stream.codec_context.options = {"flags2": "+skip_manual"}  # FFmpeg trims the last packet twice
    origin, first_pts, end = None, None, 0.0
    for packet in container.demux():
        if packet.pts is not None:
            end = max(end, float((packet.pts + (packet.duration or 0)) * packet.time_base))
        if packet.stream is not stream:
            continue
        if packet.is_corrupt:
            raise InputError(f"{name}: damaged: truncated near {end:.2f} s.")
        first_pts = packet.pts if first_pts is None else first_pts
        for frame in stream.decode(packet):
            origin = _find_origin(container, frame, first_pts) if origin is None else origin
            time = None if frame.time is None else frame.time - origin
            for converted in converter.resample(frame):
                yield converted.to_ndarray().reshape(converted.samples, -1), frame.sample_rate, time
    duration = (container.duration or 0) / av.time_base
    # Without a duration in the header, FFmpeg estimates one from the bit rate, and counts container overhead.
    tolerance = TOLERANCE_SECONDS + 0.02 * duration * stream.codec_context.name.startswith("pcm")
    if end + tolerance < duration and container.format.name not in ("aac", "amr"):
        raise InputError(f"{name}: damaged: its length is {duration:.2f} s, but it ends at {end:.2f} s.")


def _iter_contiguous_frames(container: "InputContainer", name: str) -> Iterator[tuple[np.ndarray, int]]:
    """Yield contiguous audio on the container's timeline: priming is dropped, and gaps become silence."""
    position, gap_seconds = 0, 0.0
    for samples, rate, time in _decode_frames(container, name):
        if not position:
            check_sample_rate(rate, name)
        gap = 0 if time is None else round(time * rate) - position
        if gap > MAX_GAP_SECONDS * rate:
            raise InputError(
                f"{name}: damaged: {gap / rate:.0f} s of audio is missing at {position / rate:.2f} s."
            )
        if gap > (JITTER_SECONDS if position else 1e-3) * rate:
            gap_seconds += gap / rate if position else 0
            samples = np.pad(samples, ((gap, 0), (0, 0)))
        elif not position and gap < -1e-3 * rate:
            samples = samples[-gap:]
        position += len(samples)
        yield samples, rate
    if gap_seconds:
        logger.warning("%s: gaps of %.2f s in all have no audio, and are read as silence.", name, gap_seconds)


def read_container_blocks(
    handle: IO[bytes], demuxer: str, name: str, block_seconds: int
) -> Iterator[tuple[np.ndarray, int]]:
    """Yield float32 (samples, channels) blocks of at least `block_seconds`, except the last, with their rate."""
    import av

    frames, sample_count, rate = [], 0, 0
    try:
        with av.open(handle, "r", format=demuxer) as container:
            for samples, rate in _iter_contiguous_frames(container, name):
                frames.append(samples)
                if (sample_count := sample_count + len(samples)) >= block_seconds * rate:
                    yield np.concatenate(frames), rate
                    frames, sample_count = [], 0
    except InputError:
        raise
    except (av.FFmpegError, ValueError, OSError) as error:
        cause = str(getattr(error, "strerror", None) or error).rstrip(".")
        raise InputError(f"{name}: damaged, or its audio codec is not supported ({cause}).") from error
    if sample_count:
        yield np.concatenate(frames), rate
