"""Decoding of audio files and arrays, to mono float32 at 16 kHz."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import numpy as np
import soundfile

from artzoo.audio.containers import CONTAINER_SUFFIXES, detect_container, read_container_blocks
from artzoo.audio.downmix import Downmixer
from artzoo.audio.resample import Resampler
from artzoo.audio.samples import MAX_CHANNELS, check_sample_rate
from artzoo.audio.source import Audio, AudioInput, is_path, resolve_audio
from artzoo.audio.validation import check_decoded_length, check_header
from artzoo.core.constants import SAMPLE_RATE
from artzoo.core.errors import InputError
from artzoo.core.filesystem import PathLike, atomic_write

__all__ = ["MAX_CHANNELS", "Audio", "AudioInput", "check_sample_rate", "is_path", "resolve_audio"]

SOUNDFILE_SUFFIXES = (".wav", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".sph", ".nist", ".aif", ".aiff")
# In order of preference, where files share a stem.
AUDIO_SUFFIXES = (*SOUNDFILE_SUFFIXES, ".aifc", ".w64", ".rf64", ".au", *CONTAINER_SUFFIXES)
BLOCK_SECONDS = 12

Blocks = Iterator[tuple[np.ndarray, int]]  # samples and their rate in Hz


def is_audio_file(path: Path) -> bool:
    return path.suffix.lower() in AUDIO_SUFFIXES and not path.name.startswith(".") and not path.is_dir()


class _SequentialSoundFile(soundfile.SoundFile):
    def seekable(self) -> bool:
        """Prevent soundfile's seek after each read, which discards the MP3 decoder's bit reservoir."""
        return False


def _read_soundfile_blocks(source: AudioInput, handle: IO[bytes]) -> Blocks:
    # soundfile cannot encode a non-UTF-8 file name, so pass bytes, except on Windows.
    file = handle if source.path is None else source.path if os.name == "nt" else os.fsencode(source.path)
    try:
        with _SequentialSoundFile(file, "r") as sound_file:
            rate, sample_count = check_sample_rate(sound_file.samplerate, source), 0
            check_header(sound_file, source.name)
            while len(block := sound_file.read(BLOCK_SECONDS * rate, dtype="float32", always_2d=True)):
                sample_count += len(block)
                yield block, rate
            check_decoded_length(sound_file, handle, source.name, sample_count)
    except (soundfile.LibsndfileError, TypeError) as error:
        cause = getattr(error, "error_string", str(error)).rstrip(".")
        raise InputError(f"{source}: damaged, or not a supported audio format ({cause}).") from error


def _read_source_blocks(source: AudioInput) -> Blocks:
    if isinstance(source.data, np.ndarray):
        rate = check_sample_rate(source.sample_rate)
        for start in range(0, len(source.data), BLOCK_SECONDS * rate):
            yield source.data[start : start + BLOCK_SECONDS * rate], rate
    else:
        with source.open_file() as handle:  # Python's error names the cause; libsndfile's is "System error"
            if not handle.read(1):
                raise InputError(f"{source}: the file is empty.")
            if demuxer := detect_container(handle):
                yield from read_container_blocks(handle, demuxer, source.name, BLOCK_SECONDS)
            else:
                yield from _read_soundfile_blocks(source, handle)


def _read_mono_blocks(source: AudioInput) -> Blocks:
    downmixer = None
    for block, rate in _read_source_blocks(source):
        downmixer = downmixer or Downmixer(rate, source.audio_channel, source)
        mono = downmixer.push(block)
        if len(block) < BLOCK_SECONDS * rate:  # the last block: the caller may not exhaust this generator
            downmixer.check_channels()
        yield mono, rate
    if downmixer is None:
        raise InputError(f"{source}: the audio is empty.")
    downmixer.check_channels()


def read_blocks(
    audio: Audio, sample_rate: int | None = None, audio_channel: int | None = None
) -> Iterator[np.ndarray]:
    """Yield the result of `read_audio` in blocks of about BLOCK_SECONDS."""
    resampler = None
    for block, rate in _read_mono_blocks(resolve_audio(audio, sample_rate, audio_channel)):
        resampler = resampler or Resampler(rate)
        yield resampler.push(block)
    if resampler:
        yield resampler.flush()


def read_audio(audio: Audio, sample_rate: int | None = None, audio_channel: int | None = None) -> np.ndarray:
    """Decode audio to mono float32 at 16 kHz, shaped (samples,).

    Args:
        audio: A path, a binary file object, a Hugging Face audio dict, or an array, tensor or list shaped
            (samples,) or (samples, channels).
        sample_rate: In Hz. Required for samples and ignored otherwise.
        audio_channel: 1-based index of the channel to read. Required if the channels carry different signals.
    """
    return np.concatenate(list(read_blocks(audio, sample_rate, audio_channel)))


def read_range(audio: Audio, sample_rate: int | None, start: float, end: float) -> np.ndarray:
    """Return the part of `read_audio` from `start` to `end` seconds. Later audio is not decoded."""
    first, last = round(start * SAMPLE_RATE), round(end * SAMPLE_RATE)
    blocks, offset = [np.empty(0, np.float32)], 0
    for block in read_blocks(audio, sample_rate):
        if offset + len(block) > first:
            blocks.append(block[max(first - offset, 0) : last - offset])
        if (offset := offset + len(block)) >= last:
            break
    return np.concatenate(blocks)


def read_mono(
    audio: Audio, sample_rate: int | None = None, audio_channel: int | None = None
) -> tuple[np.ndarray, int]:
    """Like `read_audio`, without resampling. Returns the samples and their rate in Hz."""
    blocks, rates = zip(*_read_mono_blocks(resolve_audio(audio, sample_rate, audio_channel)), strict=True)
    return np.concatenate(blocks), rates[0]


def write_audio(path: PathLike, samples: np.ndarray, sample_rate: int) -> None:
    with atomic_write(path) as temporary:
        soundfile.write(temporary, samples, sample_rate)
