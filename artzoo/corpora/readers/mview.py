"""mview .mat files: a struct array of signals, each with the fields NAME, SRATE and SIGNAL."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from artzoo.core.errors import InputError
from artzoo.core.matlab import read_variables
from artzoo.core.phones import Segment
from artzoo.corpora.entry import CorpusEntry
from artzoo.corpora.file_index import FileIndex
from artzoo.corpora.sweep import Sweep, pad_to_xyz

SUFFIXES = (".mat",)


def _is_signal(element: dict[str, Any]) -> bool:
    name, rate, signal = (element.get(key) for key in ("NAME", "SRATE", "SIGNAL"))
    if not (isinstance(name, str) and isinstance(rate, np.ndarray) and isinstance(signal, np.ndarray)):
        return False
    return rate.size == 1 and 1 <= rate.item() < 1e6 and signal.ndim == 2 and signal.size > 0


def _parse_segments(structs: Any) -> list[Segment]:
    segments = []
    for struct in structs if isinstance(structs, list) else ():
        times, label = struct.get("OFFS"), struct.get("LABEL")
        if isinstance(label, str) and isinstance(times, np.ndarray) and times.size == 2:
            start, end = times.ravel().tolist()
            if 0 <= start < end < np.inf:
                segments.append(Segment(start, end, label))
    return segments


def read_mview(path: Path) -> Sweep:
    structs = (variable for variable in read_variables(path).values() if isinstance(variable, list))
    signals = next(filter(None, (list(filter(_is_signal, struct)) for struct in structs)), [])
    audio: dict = next((signal for signal in signals if signal["NAME"].strip().lower() == "audio"), {})
    sensors = [signal for signal in signals if signal is not audio and signal["SIGNAL"].shape[1] >= 2]
    if not sensors:
        raise InputError(f"{path}: not an mview file: it has no sensors with NAME, SRATE and SIGNAL.")
    rates = {float(sensor["SRATE"].item()) for sensor in sensors}
    if max(rates) > 1.0001 * min(rates):
        raise InputError(f"{path}: SRATE differs between sensors, from {min(rates):g} to {max(rates):g} Hz.")
    sample_count = min(len(sensor["SIGNAL"]) for sensor in sensors)
    return Sweep(
        path,
        np.arange(sample_count) / min(rates),
        {sensor["NAME"].strip(): pad_to_xyz(sensor["SIGNAL"][:sample_count]) for sensor in sensors},
        audio=(audio["SIGNAL"].squeeze(), round(audio["SRATE"].item())) if audio else None,
        phones=_parse_segments(audio.get("PHONES")),
        words=_parse_segments(audio.get("WORDS")),
        text=" ".join(text.split()) if isinstance(text := audio.get("SENTENCE"), str) else None,
    )


def attach_embedded_data(entry: CorpusEntry) -> CorpusEntry:
    """Add the file's text, and prefer its embedded audio, which is synchronous with the sensors."""
    sweep = entry.read_sweep()
    audio_path = entry.path if sweep.audio else entry.audio_path
    return replace(entry, audio_path=audio_path, text=entry.text or sweep.text)


def match_file(path: Path, index: FileIndex) -> CorpusEntry:
    entry = index.create_entry(path, read_mview, from_device=True)
    try:
        return attach_embedded_data(entry)
    except InputError as error:  # corpus directories often contain unrelated .mat files
        if entry.audio_path or error.__cause__:  # an utterance's trajectory, or a damaged file
            raise
        return replace(entry, exclusion_reason=str(error).removeprefix(f"{path}: ").rstrip("."))
