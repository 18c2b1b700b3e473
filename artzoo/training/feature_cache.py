"""The on-disk cache of training labels and features, which is filled in parallel and read by memory mapping."""

import json
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError, safe_open
from tqdm import tqdm

from artzoo.align.version import get_aligner_version
from artzoo.core.errors import InputError
from artzoo.core.filesystem import atomic_write, walk_files
from artzoo.core.hashing import compute_hash, get_file_signature
from artzoo.core.parallel import count_cores, map_in_parallel
from artzoo.corpora import Recording, Utterance
from artzoo.corpora.loading import read_each
from artzoo.corpora.preprocessing.validation import (
    ChannelStatistics,
    compute_channel_statistics,
    validate_channel_statistics,
)
from artzoo.networks.features import Features
from artzoo.training.examples import Example, build_labels, extract_raw_features
from artzoo.training.targets import apply_low_pass, summarise_speech

CACHE_VERSION = 4  # increment when the readers, feature extraction or augmentation change their output
MIN_UTTERANCES_PER_JOB = 32  # fewer do not justify starting a worker process
Metadata = dict[str, Any]
Contents = tuple[dict[str, np.ndarray], Metadata]


def _map_arrays(path: str) -> dict[str, np.ndarray]:
    """The torch backend returns views of a private mapping, and keeps no file descriptor open."""
    with safe_open(path, "pt") as file:
        return {name: file.get_tensor(name).numpy() for name in file.keys()}  # noqa: SIM118 (not iterable)


def _stat_files(paths: Sequence[Path]) -> list[tuple[str, int, int]]:
    return [get_file_signature(Path(os.path.abspath(path))) for path in paths]  # noqa: PTH100


@dataclass(frozen=True, slots=True)
class CacheEntry:
    """The cache files of one utterance, with the summary that setup needs without reading them."""

    utterance: Utterance
    paths: tuple[str, ...]
    frame_count: int
    span: slice
    has_phones: bool
    masking_events: tuple[str, ...]
    alignment_error: str | None
    channel_statistics: np.ndarray  # (2, 12): mean and SD of all unfiltered frames
    speech_summary: np.ndarray  # from `summarise_speech`

    def map_example(self) -> Example:
        """Return views of the files. They are unmapped with the last view, so resident memory stays bounded."""
        arrays = {name: array for path in self.paths for name, array in _map_arrays(path).items()}
        return Example(self.utterance.speaker, self.utterance.name, span=self.span, **arrays)

    def read_example(self) -> Example:
        """Return the example in memory."""
        return deepcopy(self.map_example())


@dataclass(frozen=True)
class FeatureCache:
    """A cache directory, and the settings that determine its contents.

    Args:
        require_phones: Force-align an utterance that has text but no phones.
        degraded_copies: Number of noisy, reverberant or narrowband copies of the features.
        acoustics: Directory of the rooms and noises of those copies.
        low_pass_hz: Cutoff of a low-pass filter on the targets.
    """

    directory: Path
    features: Features | None
    require_phones: bool = False
    degraded_copies: int = 0
    acoustics: str | None = None
    low_pass_hz: float | None = None

    @cached_property
    def feature_key(self) -> str:
        use_acoustics = self.acoustics and self.degraded_copies
        recordings = _stat_files(list(walk_files(Path(self.acoustics or "")))) if use_acoustics else None
        analysis = self.features and (self.features.window, getattr(self.features, "bands", None))
        return compute_hash(analysis, self.degraded_copies, recordings)

    def _compute_labels(self, utterance: Utterance, recording: Recording, text: str | None) -> Contents:
        phones, alignment_error = recording.phones, None
        if text:
            from artzoo.align import align

            try:
                phones = align(recording.audio, text).phones
            except InputError as error:
                alignment_error = str(error)
        example = build_labels(utterance, recording, phones)
        statistics = compute_channel_statistics(utterance, example.target)
        if self.low_pass_hz:
            example = apply_low_pass(example, self.low_pass_hz)
        arrays = {"target": example.target, "phones": example.phones, "onsets": example.onsets}
        return {name: array for name, array in arrays.items() if array is not None}, {
            "frames": [len(example), example.span.start, example.span.stop],
            "has_phones": bool(phones),
            "masking_events": [] if utterance.labelled_by else recording.notes,
            "alignment_error": alignment_error,
            "statistics": [statistics.means.tolist(), statistics.sds.tolist()],
            "speech": summarise_speech(example).tolist(),
        }

    def _compute_features(self, utterance: Utterance, recording: Recording) -> Contents:
        assert self.features
        copies = self.degraded_copies, self.acoustics
        return {"raw_features": extract_raw_features(utterance, recording, self.features, *copies)}, {}

    def _resolve_file(self, key: object, compute: Callable[[], Contents]) -> tuple[str, Metadata]:
        """Return the path and metadata of the file for `key`, writing it if it is absent or truncated."""
        path = f"{self.directory}/{compute_hash(key)[:32]}.safetensors"
        with suppress(OSError, SafetensorError, ValueError), safe_open(path, "np") as file:
            return path, json.loads(file.metadata()["artzoo"])
        arrays, metadata = compute()
        arrays = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
        with atomic_write(path) as temporary:
            temporary.write_bytes(safetensors.numpy.save(arrays, {"artzoo": json.dumps(metadata)}))
        return path, metadata

    def resolve_entry(self, utterance: Utterance, load: Callable[[], Recording]) -> CacheEntry:
        """Return the entry of `utterance`. `load` is called only to compute a file that is not cached."""
        identity = (utterance.speaker, utterance.name, utterance.settings, utterance.labelled_by)
        source = (CACHE_VERSION, identity, _stat_files(utterance.files))
        key = (source, "labels", self.low_pass_hz)
        path, labels = self._resolve_file(key, lambda: self._compute_labels(utterance, load(), None))
        if self.require_phones and not labels["has_phones"] and (text := utterance.text):
            aligned_key = (key, text, get_aligner_version())
            path, labels = self._resolve_file(
                aligned_key, lambda: self._compute_labels(utterance, load(), text)
            )
        paths = [path]
        if self.features:
            feature_key = (source, self.feature_key)
            paths.append(
                self._resolve_file(feature_key, lambda: self._compute_features(utterance, load()))[0]
            )
        frame_count, *span = labels["frames"]
        return CacheEntry(
            utterance,
            tuple(paths),
            frame_count,
            slice(*span),
            labels["has_phones"],
            tuple(labels["masking_events"]),
            labels["alignment_error"],
            np.array(labels["statistics"]),
            np.array(labels["speech"]),
        )

    def find_entry(self, utterance: Utterance) -> CacheEntry | None:
        """Return None unless every file of `utterance` is cached."""

        def report_miss() -> Recording:
            raise FileNotFoundError

        with suppress(OSError):
            return self.resolve_entry(utterance, report_miss)
        return None


def count_jobs(utterance_count: int, process_count: int) -> int:
    """Return the number of worker processes for each of `process_count` processes that share the cores."""
    return max(min(count_cores() // process_count, utterance_count // MIN_UTTERANCES_PER_JOB), 1)


def _write_files(store: FeatureCache, utterances: Sequence[Utterance], job_count: int) -> None:
    store = replace(store, features=store.features and deepcopy(store.features).cpu())

    def write_entry(utterance: Utterance) -> None:
        store.resolve_entry(utterance, cache(utterance.load))

    results = map_in_parallel(write_entry, utterances, job_count)
    for _ in tqdm(results, "Preparing features", len(utterances), leave=False, disable=None):
        pass  # errors are raised again when the entry is resolved


def prepare_entries(
    store: FeatureCache, utterances: Sequence[Utterance], rank: int = 0, process_count: int = 1
) -> list[CacheEntry]:
    """Fill the cache on all cores, and validate the channel statistics of the measured utterances.

    Args:
        rank: Index of this process among the `process_count` that prepare the same utterances. Each starts
            at a different utterance, and skips those that another has written.

    Returns:
        One entry per utterance, except for those that are unreadable or excluded.
    """
    found = [store.find_entry(utterance) for utterance in utterances]
    missing = [utterance for utterance, entry in zip(utterances, found, strict=True) if not entry]
    if missing:
        start = len(missing) * rank // process_count
        _write_files(store, missing[start:] + missing[:start], count_jobs(len(missing), process_count))
    pairs = zip(utterances, found, strict=True)
    results = read_each(pairs, lambda pair: pair[1] or store.resolve_entry(pair[0], pair[0].load))
    entries = [entry for _, entry in results]
    validate_channel_statistics(
        ChannelStatistics(entry.utterance, *entry.channel_statistics)
        for entry in entries
        if not entry.utterance.labelled_by
    )
    return entries
