"""Raw PCM input from a pipe or a file."""

import io
from collections.abc import Iterator

import numpy as np

from artzoo.audio.samples import MAX_CHANNELS, check_sample_rate, scale_samples
from artzoo.core.errors import InputError

NAME = "standard input"
READ_SIZE = 2**16  # bytes
CONTAINER_SIGNATURES = (b"RIFF", b"fLaC", b"OggS", b"NIST", b"FORM", b"ID3\x03", b"ID3\x04")


class PcmReader:
    """An AudioSource. A full pipe blocks its writer, so no audio is dropped."""

    def __init__(self, file: io.BufferedIOBase, sample_rate: int, dtype: str, channels: int) -> None:
        if not 1 <= channels <= MAX_CHANNELS:
            raise InputError(f"--channels must be from 1 to {MAX_CHANNELS}, not {channels}.")
        self.sample_rate = check_sample_rate(sample_rate, NAME)
        self._file, self._sample_dtype = file, np.dtype((dtype, (channels,)))
        self._remainder = self._signature = b""

    def read_block(self) -> np.ndarray | None:
        data = self._file.read1(READ_SIZE)
        self._signature += data[: 4 - len(self._signature)]
        if self._signature in CONTAINER_SIGNATURES:
            raise InputError(f"{NAME} is an audio file, not raw samples. Pass it to `artzoo predict`.")
        if not self._signature:
            raise InputError(f"{NAME} contains no audio. To record, add --microphone.")
        if not data and self._remainder:
            raise InputError(f"{NAME} ends with an incomplete sample. Check --encoding and --channels.")
        if not data:
            return None
        data = self._remainder + data
        samples = np.frombuffer(data, self._sample_dtype, len(data) // self._sample_dtype.itemsize)
        self._remainder = data[samples.nbytes :]
        return scale_samples(samples, NAME)

    def drain_buffer(self) -> Iterator[np.ndarray]:
        return iter(())
