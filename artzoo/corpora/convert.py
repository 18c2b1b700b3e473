"""Conversion of any supported corpus to the plain layout."""

import logging
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile
import yaml
from tqdm import tqdm

from artzoo.core.constants import CHANNELS
from artzoo.core.errors import InputError
from artzoo.core.filesystem import PathLike, atomic_directory, check_directory_empty
from artzoo.core.phones import Alignment, Segment, Word
from artzoo.corpora.discovery import SensorOptions, list_entries
from artzoo.corpora.entry import CorpusEntry
from artzoo.corpora.loading import read_each
from artzoo.corpora.preprocessing import validation
from artzoo.corpora.preprocessing.resampling import is_on_frame_grid
from artzoo.corpora.sensor_config import SENSOR_CONFIG_FILE
from artzoo.corpora.sweep import Sweep
from artzoo.corpora.utterance import ExcludedError
from artzoo.phone_files import write_textgrid
from artzoo.trajectory.csv_io import write_csv
from artzoo.trajectory.sidecar import TrajectoryMetadata, write_sidecar

VALIDATION_WARNING = "Written, but not valid for training: %s"

logger = logging.getLogger(__name__)


def _write_trajectory(entry: CorpusEntry, values: np.ndarray, csv_path: Path) -> None:
    indices = np.flatnonzero(np.isfinite(values).any(axis=0)).tolist() or list(range(len(CHANNELS)))
    # A positive offset leaves the initial frames without samples.
    is_delayed = (entry.config.offset_ms or 0) > 0 and values.size
    start = int(np.isfinite(values).any(axis=1).argmax()) if is_delayed else 0
    metadata = TrajectoryMetadata(tuple(CHANNELS[i] for i in indices), first_frame=start)
    write_csv([values[start:, indices]], metadata, csv_path, "%.7g")
    if entry.sentence or entry.labelled_by:
        fields = {"model": entry.labelled_by, "units": entry.units, "sentence": entry.sentence}
        write_sidecar(csv_path, fields)


def _write_audio(entry: CorpusEntry, sweep: Sweep, csv_path: Path) -> None:
    if extracted := entry.extract_audio(sweep):
        samples, rate = extracted
        pcm = (samples * 2**15).clip(-(2**15), 2**15 - 1).astype(np.int16)
        data, subtype = (pcm, "PCM_16") if np.array_equal(pcm / 2**15, samples) else (samples, "FLOAT")
        soundfile.write(csv_path.with_suffix(".wav"), data, rate, subtype)
    elif entry.audio_path:
        shutil.copyfile(entry.audio_path, csv_path.with_suffix(entry.audio_path.suffix.lower()))


def _restore_stress(phones: Sequence[Segment], originals: Sequence[Segment]) -> list[Segment]:
    """Restore the ARPAbet stress digits that phone set conversion removes."""
    label_by_start = {start: label.upper() for start, _, label in originals}
    pairs = ((segment, label_by_start.get(segment.start, "")) for segment in phones)
    return [s._replace(phone=label) if label.rstrip("012") == s.phone else s for s, label in pairs]


def _write_phones(entry: CorpusEntry, sweep: Sweep, csv_path: Path) -> None:
    """Write a TextGrid. An existing TextGrid (with all its tiers) or an unreadable label file is copied."""
    label_path = entry.label_path
    is_textgrid = label_path and label_path.suffix.lower() == ".textgrid"
    if sweep.phones or not is_textgrid or entry.config.phone_set:
        try:
            if phones := _restore_stress(entry.load_phones(sweep), sweep.phones):
                words = [Word(*word) for word in sweep.words if word.phone != "sp"]
                write_textgrid(csv_path.with_suffix(".TextGrid"), Alignment(phones, words))
            if label_path and is_textgrid and not sweep.phones:
                shutil.copyfile(label_path, csv_path.with_suffix(".original.TextGrid"))
            return
        except InputError as error:
            logger.warning("Phones not converted: %s", error)
    if label_path:
        shutil.copyfile(label_path, csv_path.with_suffix(label_path.suffix))


def _create_speaker_directory(entry: CorpusEntry, source: Path, directory: Path) -> None:
    directory.mkdir()
    settings: dict[str, object] = {"anatomy": "trust"} if entry.config.anatomy == "trust" else {}
    if (offset := entry.config.offset_ms) is not None:  # so that it is neither estimated nor applied again
        settings |= {"offset_ms": offset, "applied_offset_ms": offset}
    if settings:
        (directory / SENSOR_CONFIG_FILE).write_text(yaml.safe_dump(settings), encoding="utf-8")
    for parent in entry.path.parents:  # some licences must accompany every copy of the data
        for path in sorted(parent.glob("[Ll][Ii][Cc][Ee][Nn][CcSs][Ee]*")):
            if path.is_file() and not (directory / path.name).exists():
                shutil.copyfile(path, directory / path.name)
        if not parent.parent.is_relative_to(source):
            break


class _Contents(NamedTuple):
    sweep: Sweep
    masked: np.ndarray  # (frames, 12) at 100 Hz
    events: list[str]
    audio: np.ndarray | None


def _read_contents(entry: CorpusEntry, is_only_entry: bool) -> _Contents:
    """Read all inputs before anything is written, so that an unreadable file leaves no partial utterance."""
    try:
        sweep = entry.read_sweep()
    except InputError as error:
        if entry.audio_path or entry.path.suffix.lower() != ".csv" or is_only_entry:
            raise
        logger.warning("Excluded a table that is not a trajectory: %s", error)
        raise ExcludedError from error
    return _Contents(
        sweep, *entry.compute_frames(sweep), entry.load_audio(sweep) if entry.audio_path else None
    )


def _write_utterance(entry: CorpusEntry, contents: _Contents, csv_path: Path) -> None:
    sweep, masked, events, audio = contents
    # Resampling requires masking first. Data already at 100 Hz is written unmasked, and masked at load time.
    is_unchanged = is_on_frame_grid(sweep.times) and not entry.config.shift_seconds
    _write_trajectory(entry, entry.extract_channels(sweep) if is_unchanged else masked, csv_path)
    _write_audio(entry, sweep, csv_path)
    _write_phones(entry, sweep, csv_path)
    if entry.text:
        csv_path.with_suffix(".txt").write_text(entry.text + "\n", encoding="utf-8")
    if artefacts := [event for event in events if not event.endswith("missing")]:
        logger.warning("%s: %s.", entry.part_name or entry.path, "; ".join(artefacts))
    try:
        if audio is not None:
            entry.check_duration(sweep, audio)
    except InputError as error:
        logger.warning(VALIDATION_WARNING, error)


def convert_corpus(
    source: PathLike,
    output_directory: PathLike,
    sensors: SensorOptions = None,
    speakers: Sequence[str] = (),
    pattern: str | None = None,
) -> list[CorpusEntry]:
    """Write `output_directory` atomically and return the converted entries. Other arguments: `read_corpus`.

    Data that fails validation is written with a warning, so that it can be inspected. Unreadable files are skipped.
    """
    check_directory_empty(output_directory)
    entries = list_entries(source, sensors, speakers, pattern, require_audio=False)
    converted, statistics = [], []
    with atomic_directory(output_directory) as temporary:
        progress = tqdm(entries, "Converting", unit="file", disable=None, delay=2)
        for entry, contents in read_each(progress, lambda entry: _read_contents(entry, len(entries) == 1)):
            if not (directory := temporary / entry.speaker).exists():
                _create_speaker_directory(entry, Path(source).absolute(), directory)
            if (csv_path := directory / f"{entry.name}.csv").exists():
                raise InputError(f"{entry.path}: another file's stem differs only in case. Rename one.")
            _write_utterance(entry, contents, csv_path)
            statistics.append(validation.compute_channel_statistics(entry.to_utterance(), contents.masked))
            converted.append(entry)
        if not converted:
            raise InputError(f"{source}: found no trajectory to convert.")
    if unpaired := [entry.path for entry in converted if not entry.audio_path]:
        logger.warning("%d files have no audio of the same stem, such as %s.", len(unpaired), unpaired[0])
    try:
        validation.validate_channel_statistics(item for item in statistics if not item.utterance.labelled_by)
    except InputError as error:
        logger.warning(VALIDATION_WARNING, error)
    return converted
