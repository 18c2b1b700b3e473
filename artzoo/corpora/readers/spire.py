"""The SPIRE EMA corpus (Bandekar, Udupa and Ghosh 2024)."""

import re
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from artzoo.audio.io import AUDIO_SUFFIXES, read_audio
from artzoo.core.constants import FRAME_RATE, HOP_LENGTH, SAMPLE_RATE, SENSORS
from artzoo.core.errors import InputError
from artzoo.core.phones import Segment
from artzoo.corpora.array_pickle import read_pickled_values
from artzoo.corpora.entry import CorpusEntry
from artzoo.corpora.file_index import FileIndex
from artzoo.corpora.sweep import Sweep, pad_to_xyz

SUFFIXES = (".pt",)
KEYS = ("ema_trimmed", "begin_end", "phonemes", "durations")
X_COLUMNS = dict(zip(SENSORS, (0, 2, 8, 12, 14, 16), strict=True))  # of 18 columns; y is the next one


def read_spire(audio_path: Path | None, path: Path) -> Sweep:
    """The trajectory and phones are trimmed to the speech, so the audio is trimmed to match."""
    ema, span, phones, durations = read_pickled_values(path, KEYS)
    try:
        if not all(np.isscalar(value) for values in (span, phones, durations) for value in values):
            raise ValueError("begin_end, phonemes and durations must be flat lists")
        begin, end = map(int, span)
        if ema.shape != (end - begin, 18) or ema.dtype.kind != "f" or begin < 0:
            raise ValueError(f"ema_trimmed has shape {ema.shape} for frames {begin} to {end}")
        edges = (np.cumsum([0, *map(int, durations)]) / FRAME_RATE).tolist()
        segments = [Segment(*row) for row in zip(edges[:-1], edges[1:], map(str, phones), strict=True)]
    except (ValueError, TypeError, AttributeError, OverflowError) as error:
        raise InputError(f"{path}: not a processed SPIRE file ({error}).") from error
    positions = {sensor: pad_to_xyz(ema[:, column : column + 2]) for sensor, column in X_COLUMNS.items()}
    audio = (
        (read_audio(audio_path)[HOP_LENGTH * begin : HOP_LENGTH * end], SAMPLE_RATE) if audio_path else None
    )
    segments = [segment for segment in segments if segment.end > segment.start]
    return Sweep(path, np.arange(len(ema)) / FRAME_RATE, positions, audio=audio, phones=segments)


def match_file(path: Path, index: FileIndex) -> CorpusEntry | None:
    speaker, sentence = path.parent.name, re.search(r"\d{4}$", path.stem)
    if not sentence or not re.fullmatch(r"spk\d+", speaker):
        return None
    candidates = (file for file in index.by_stem[path.stem] if file.suffix.lower() in AUDIO_SUFFIXES)
    audio_path = next((file for file in candidates if file.parent.name == speaker), None)
    entry = index.create_entry(path, partial(read_spire, audio_path), sentence=str(int(sentence[0])))
    return replace(entry, speaker=speaker, audio_path=audio_path)
