"""WAV files: one float channel per trajectory channel, with the sidecar JSON in the comment field."""

import json
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import soundfile

from artzoo.core.errors import InputError
from artzoo.trajectory.sidecar import Sidecar, TrajectoryMetadata, build_sidecar, parse_sidecar


def write_wav(blocks: Iterable[np.ndarray], metadata: TrajectoryMetadata, path: Path) -> None:
    if metadata.rate % 1:
        raise InputError(f"rate must be an integer for WAV, got {metadata.rate:g} Hz. Save as CSV instead.")
    try:
        with soundfile.SoundFile(path, "w", int(metadata.rate), len(metadata.channels), "FLOAT") as file:
            file.comment = json.dumps(build_sidecar(metadata), separators=(",", ":"))
            for block in blocks:
                file.write(block)
    except soundfile.LibsndfileError as error:
        raise OSError(f"{path.parent}: cannot write a WAV file ({error.error_string})") from error


def read_wav(path: Path) -> tuple[np.ndarray, Sidecar | None]:
    with soundfile.SoundFile(path) as file:
        sidecar = parse_sidecar(file.comment)
        return file.read(-1 if sidecar else 0, dtype="float32", always_2d=True), sidecar
