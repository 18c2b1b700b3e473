"""One representation for the accepted audio inputs: paths, file objects, samples and dataset items."""

import io
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any

import numpy as np

from artzoo.audio.samples import check_sample_rate, convert_to_array
from artzoo.core.errors import InputError

MAX_SPOOL_BYTES = 2**24  # of a pipe's contents in memory; more goes to an anonymous temporary file

Audio = Any  # any `audio` argument of `resolve_audio`


@dataclass(frozen=True, eq=False)
class AudioInput:
    """Audio that can be read repeatedly. Every function that takes `Audio` accepts it."""

    data: Path | IO[bytes] | np.ndarray
    name: str  # for error messages
    sample_rate: int | None = None  # of an array
    audio_channel: int | None = None  # 1-based; None downmixes

    def __str__(self) -> str:
        return self.name

    @property
    def path(self) -> Path | None:
        return self.data if isinstance(self.data, Path) else None

    @contextmanager
    def open_file(self) -> Iterator[IO[bytes]]:
        """Yield the encoded file at offset 0. A caller's file object stays open."""
        assert not isinstance(self.data, np.ndarray)
        if isinstance(self.data, Path):
            with self.data.open("rb") as handle:
                yield handle
        else:
            self.data.seek(0)
            yield self.data


class _Spool(tempfile.SpooledTemporaryFile):
    def __del__(self) -> None:
        self.close()  # its lifetime is that of the AudioInput, so no ResourceWarning is due


def is_path(audio: Audio) -> bool:
    return isinstance(audio, str | os.PathLike)


def describe_audio(audio: Audio) -> str:
    """Return the name of `audio` for error messages."""
    return str(audio) if is_path(audio) or isinstance(audio, AudioInput) else "audio"


def _resolve_file_object(handle: IO[bytes]) -> AudioInput:
    name = handle.name if isinstance(getattr(handle, "name", None), str) else "file object"
    if isinstance(handle, io.TextIOBase):
        raise InputError(f'{name}: the file is open in text mode. Open it with mode "rb".')
    if hasattr(handle, "seekable") and handle.seekable():
        return AudioInput(handle, name)
    spool = _Spool(MAX_SPOOL_BYTES)
    shutil.copyfileobj(handle, spool)
    return AudioInput(spool, name)


def _resolve_dataset_item(item: Mapping[str, Any], sample_rate: int | None) -> AudioInput:
    """Resolve a Hugging Face audio dict, decoded or not."""
    if item.get("array") is not None:
        array = item["array"]
        if np.ndim(array) == 2 and len(array) < len(array[0]):  # datasets puts channels first
            array = array.T if hasattr(array, "T") else np.transpose(array)
        return resolve_audio(array, item.get("sampling_rate", sample_rate))
    if item.get("bytes") is not None:
        return AudioInput(io.BytesIO(item["bytes"]), str(item.get("path") or "audio dict"))
    if item.get("path") is not None:
        return resolve_audio(item["path"])
    raise InputError(f"An audio dict needs array and sampling_rate, bytes or path, got keys {list(item)}.")


def resolve_audio(
    audio: Audio, sample_rate: int | None = None, audio_channel: int | None = None
) -> AudioInput:
    """Validate `audio` and bind it to its sample rate and channel. Nothing is decoded.

    Args:
        audio: A path; a binary file object, read from its start; a Hugging Face audio dict or decoder;
            an array, tensor or list shaped (samples,) or (samples, channels); or an AudioInput.
        sample_rate: In Hz. Required for samples and ignored otherwise.
        audio_channel: 1-based index of the channel to read. By default, channels are downmixed.
    """
    if isinstance(audio, AudioInput):
        source = audio
    elif is_path(audio) and Path(audio).is_fifo():
        with Path(audio).open("rb") as handle:
            source = _resolve_file_object(handle)
    elif is_path(audio):
        source = AudioInput(Path(audio), os.fspath(audio))
    elif isinstance(audio, Mapping):
        source = _resolve_dataset_item(audio, sample_rate)
    elif hasattr(audio, "get_all_samples"):  # torchcodec's AudioDecoder, which datasets 4 returns
        decoded = audio.get_all_samples()
        source = resolve_audio(decoded.data.T, decoded.sample_rate)
    elif hasattr(audio, "read"):
        source = _resolve_file_object(audio)
    else:
        source = AudioInput(convert_to_array(audio, "samples"), "samples", check_sample_rate(sample_rate))
    return source if audio_channel is None else replace(source, audio_channel=audio_channel)
