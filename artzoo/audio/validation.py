"""Detection of truncated or corrupt files that libsndfile decodes partially without an error."""

import os
import re
from contextlib import suppress
from typing import IO

import soundfile

from artzoo.core.errors import InputError

PLACEHOLDER_SIZE = 0x7F00_0000  # recorders that write to a pipe declare about 2 or 4 GB in the header
PLACEHOLDER_SIZE_64 = 2**62
TOLERANCE_SECONDS = 0.1  # encoder padding, or a recorder's unflushed last buffer
# In libsndfile's log, for WAV, AIFF, AU, RF64 and Wave64.
SIZE_MISMATCH = re.compile(r"(?m)^ *(?:data|SSND|Data Size|Riff size|riff) +: (\d+) \(should be (\d+)\)")


def check_header(sound_file: soundfile.SoundFile, name: str) -> None:
    """Raise InputError for truncation that libsndfile reports only in its log."""
    log, rate = sound_file.extra_info, sound_file.samplerate
    if sizes := SIZE_MISMATCH.search(log):
        expected, actual = map(int, sizes.groups())
        tolerance = actual / max(sound_file.frames, 1) * TOLERANCE_SECONDS * rate
        limit = PLACEHOLDER_SIZE_64 if sound_file.format in ("RF64", "W64") else PLACEHOLDER_SIZE
        if actual + tolerance < expected < limit:
            raise InputError(f"{name}: damaged: truncated after {actual} of {expected} bytes of audio.")
    # Some recorders never set the Ogg end-of-stream bit, so a partial last page is also required.
    if "lacks an end-of-stream bit" in log and "Junk after the last page" in log:
        raise InputError(f"{name}: damaged: truncated after {sound_file.frames / rate:.2f} s.")


def skip_id3_tags(handle: IO[bytes]) -> None:
    """Seek to the first byte after the file's leading ID3v2 tags."""
    offset = handle.seek(0)
    while (header := handle.read(10)).startswith(b"ID3") and len(header) == 10:
        offset = handle.seek(sum(byte << 7 * index for index, byte in enumerate(header[:5:-1])), 1)
    handle.seek(offset)


def _read_sphere_length(handle: IO[bytes], channel_count: int, sample_count: int) -> int:
    handle.seek(0)
    match = re.search(rb"sample_count -i (\d+)", handle.read(1024))
    # Some headers give the total over all channels.
    return int(match[1]) if match and int(match[1]) != sample_count * channel_count else sample_count


def _has_mp3_length_header(handle: IO[bytes]) -> bool:
    skip_id3_tags(handle)
    return bool(re.search(b"Xing|Info", handle.read(64)))


def _has_undecoded_mp3_data(handle: IO[bytes]) -> bool:
    """Return whether data follows the length that libsndfile estimates from the first frame."""
    size = handle.seek(0, os.SEEK_END)
    handle.seek(0)
    with suppress(soundfile.LibsndfileError), soundfile.SoundFile(handle, "r") as sound_file:
        sound_file.seek(sound_file.frames - 1)
        return size - handle.tell() > 1024 + size / 100  # allow a trailing tag and 1% estimation error
    return False


def check_decoded_length(
    sound_file: soundfile.SoundFile, handle: IO[bytes], name: str, sample_count: int
) -> None:
    """Raise InputError if `sample_count` is below the file's length: dropped samples shift later timestamps."""
    expected, rate, is_mp3 = sample_count, sound_file.samplerate, sound_file.format == "MP3"
    decoded = f"{sample_count / rate:.2f} s can be decoded"
    if sound_file.format == "NIST":
        expected = _read_sphere_length(handle, sound_file.channels, sample_count)
    elif not is_mp3 or _has_mp3_length_header(handle):
        expected = sound_file.frames
    elif sample_count == sound_file.frames and _has_undecoded_mp3_data(handle):
        raise InputError(f"{name}: the MP3 has no length header, and only {decoded}. Convert it to WAV.")
    if sample_count + TOLERANCE_SECONDS * rate < expected < PLACEHOLDER_SIZE:
        raise InputError(f"{name}: damaged: its length is {expected / rate:.2f} s, but only {decoded}.")
