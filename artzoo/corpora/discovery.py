"""Format detection, and listing of a corpus's entries with their sensor configuration."""

import logging
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from artzoo.audio.io import AUDIO_SUFFIXES
from artzoo.core.errors import InputError, format_suggestion, format_truncated_list
from artzoo.core.exit_status import log_failure
from artzoo.core.filesystem import PathLike
from artzoo.corpora import sensor_config
from artzoo.corpora.entry import CorpusEntry
from artzoo.corpora.file_index import FileIndex
from artzoo.corpora.loading import read_each
from artzoo.corpora.preprocessing.head_correction import estimate_head_frame
from artzoo.corpora.readers import FORMATS, spire_archives
from artzoo.corpora.splits import match_sentence_id
from artzoo.corpora.sweep import check_file_size

SensorOptions = PathLike | Mapping[str, Any] | None
MAX_LISTED_EXCLUSIONS = 10  # per reason

logger = logging.getLogger(__name__)


def _match_file(path: Path, index: FileIndex) -> CorpusEntry | None:
    suffix = path.suffix.lower()
    matches = (reader.match_file(path, index) for reader in FORMATS if suffix in reader.SUFFIXES)
    return next(filter(None, matches), None)


def _split_entries(entries: Iterable[CorpusEntry]) -> tuple[list[CorpusEntry], list[str]]:
    """Replace each file of several utterances with one entry per utterance. Also return the exclusions."""
    results = read_each(entries, lambda entry: entry.splitter(entry) if entry.splitter else [entry])
    parts, excluded = [part for _, parts in results for part in parts], defaultdict(list)
    for part in parts:
        if part.exclusion_reason:
            excluded[part.exclusion_reason].append(f"{part.name} ({part.path.name})")
    warnings = [f"Excluded {', '.join(names)}: {cause}." for cause, names in excluded.items()]
    return [part for part in parts if not part.exclusion_reason], warnings


def _deduplicate_entries(
    entries: Iterable[CorpusEntry], excluded: dict[str, list[Path]]
) -> list[CorpusEntry]:
    """Keep one entry per utterance, preferring a measurement, then a CSV, then the first path."""
    selected: dict[tuple[str, str], CorpusEntry] = {}
    for entry in sorted(
        entries, key=lambda e: (bool(e.labelled_by), e.path.suffix.lower() != ".csv", e.path)
    ):
        if entry.exclusion_reason:
            excluded[entry.exclusion_reason].append(entry.path)
        elif selected.setdefault((entry.speaker, entry.path.stem), entry) is not entry:
            excluded["duplicate trajectory of an utterance"].append(entry.path)
    return [selected[key] for key in sorted(selected)]


def _attach_configs(entries: Sequence[CorpusEntry], root: Path, sensors: SensorOptions) -> list[CorpusEntry]:
    """Attach the nearest sensors.yaml, overridden by `sensors`, and drop bite plate recordings."""
    if isinstance(sensors, Mapping):
        overrides = sensor_config.parse_sensor_config(sensors)
    else:
        overrides = sensor_config.read_sensor_config(sensors) if sensors else {}
    configs = {}
    for directory in {entry.path.parent for entry in entries}:
        paths = (parent / sensor_config.SENSOR_CONFIG_FILE for parent in (directory, *directory.parents))
        path = next((path for path in paths if path.is_relative_to(root) and path.is_file()), None)
        values = sensor_config.read_sensor_config(path) if path else {}
        configs[directory] = sensor_config.build_sensor_config(values | overrides)
    if plate_paths := {config.bite_plane for config in configs.values() if config.bite_plane}:
        entries = [entry for entry in entries if entry.path.resolve() not in plate_paths]
    return [replace(entry, config=configs[entry.path.parent]) for entry in entries]


def _attach_head_frames(entries: Iterable[CorpusEntry]) -> Iterator[CorpusEntry]:
    """All sweeps of a speaker share one frame: that of the bite plane, or else of the first sweep."""
    frames = {}
    for entry in entries:
        if entry.config.reference or entry.config.bite_plane:
            if (key := (entry.speaker, repr(entry.config))) not in frames:
                try:
                    sweep = entry.reader(check_file_size(entry.config.bite_plane or entry.path))
                except (InputError, OSError) as error:
                    if entry.config.bite_plane:
                        raise
                    log_failure(error)
                    continue
                frames[key] = estimate_head_frame(sweep, entry.config)
            entry = replace(entry, head_frame=frames[key])
        yield entry


def _select_speakers(entries: list[CorpusEntry], requested: Sequence[str]) -> list[CorpusEntry]:
    """A name matches exactly or else as a case-insensitive suffix: `F01` selects `hprc-F01`."""
    available = sorted({entry.speaker for entry in entries})
    selected = set()
    for name in requested:
        matches = [speaker for speaker in available if f"-{speaker.lower()}".endswith(f"-{name.lower()}")]
        if not matches:
            suggestion, listing = format_suggestion(name, available), format_truncated_list(available, 50)
            raise InputError(f"The corpus has no speaker {name!r}.{suggestion} Available: {listing}.")
        selected.update([name] if name in available else matches)
    return [entry for entry in entries if entry.speaker in selected]


def list_entries(
    source: PathLike,
    sensors: SensorOptions = None,
    speakers: Sequence[str] = (),
    pattern: str | None = None,
    require_audio: bool = True,
) -> list[CorpusEntry]:
    """Return the entries behind `read_corpus`, which documents the arguments."""
    path = Path(os.path.abspath(source))  # noqa: PTH100 (resolving a symlink would rename the speaker)
    is_download = str(source) == "spire" and not path.exists()
    path = spire_archives.download_corpus() if is_download else spire_archives.extract_if_archived(path)
    index = FileIndex(path)
    files = index.files if path.is_dir() else [path]
    results = dict(read_each(files, lambda file: _match_file(file, index)))
    matches = list(filter(None, results.values()))
    unreadable_stems = {file.stem for file in files if file not in results}
    excluded: dict[str, list[Path]] = defaultdict(list)  # by reason
    entries = _attach_configs(_deduplicate_entries(matches, excluded), index.root, sensors)
    paired_audio = {entry.audio_path for entry in matches}
    for entry in matches:
        if entry.audio_path == entry.path:  # a copy of embedded audio is not reported
            paired_audio.add(index.find_sibling_file(entry.path, AUDIO_SUFFIXES, any_speaker=True))
    for file in index.files:
        if (
            file.suffix.lower() in AUDIO_SUFFIXES
            and file not in paired_audio
            and file.stem not in unreadable_stems
        ):
            excluded["audio with no trajectory of the same stem"].append(file)
    if require_audio and (unpaired := [entry.path for entry in entries if not entry.audio_path]):
        excluded["trajectory with no audio of the same stem"] = unpaired
        entries = [entry for entry in entries if entry.audio_path]
    entries = _select_speakers(entries, speakers) if speakers and entries else entries
    entries, warnings = _split_entries(_attach_head_frames(entries))
    warnings += [
        f"Excluded {format_truncated_list(names, MAX_LISTED_EXCLUSIONS)}: {cause}."
        for cause, names in excluded.items()
    ]
    if not entries:
        raise InputError(
            f"{source}: found no EMA with audio. Expected <speaker>/<utterance>.wav and .csv, or a format "
            f"listed in docs/corpora.md. {' '.join(warnings)}".strip()
        )
    for position, entry in enumerate(entries):
        if pattern and entry.audio_path:  # a table without audio, such as a sensor list, need not match
            entries[position] = replace(entry, sentence=match_sentence_id(entry.name, pattern))
    for warning in warnings:
        logger.warning(warning)
    return entries
