"""Estimation and correction of the time offset between measured EMA and its audio, against a zoo model."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict

import numpy as np
from tqdm import tqdm

from artzoo.core.constants import FRAME_RATE, SAMPLE_RATE
from artzoo.core.errors import format_truncated_list
from artzoo.core.hashing import compute_hash, get_file_signature
from artzoo.core.json_cache import load_or_compute_json
from artzoo.core.parallel import map_in_parallel
from artzoo.corpora.utterance import ExcludedError, Recording, Utterance
from artzoo.metrics import offsets
from artzoo.metrics.scores import find_speech_span
from artzoo.zoo.catalogue import find_entry
from artzoo.zoo.loading import load

if TYPE_CHECKING:
    from artzoo.models import Model

REFERENCE_MODEL = "t-aai"
FRAME_MS = 1000 // FRAME_RATE
MAX_LISTED_NAMES = 20
MISMATCH_REASON = "the EMA fits the audio at no offset, so the audio may be from another recording"

logger = logging.getLogger(__name__)


class OffsetReport(TypedDict):
    """One speaker's estimate. An offset has the sign of `offset_ms`: negative if the EMA is late."""

    offset_ms: int | None  # None if the speaker's recordings as a whole fit at no offset
    recordings: dict[str, int]  # the offsets that differ from the speaker's, by utterance name
    mismatched: list[str]  # the utterances that fit at no offset


@cache
def _load_reference_model() -> "Model":
    import torch

    with torch.random.fork_rng([]):  # building a network draws random weights, which would alter seeded fits
        return load(REFERENCE_MODEL)


def _correlate_utterance(model: "Model", utterance: Utterance) -> tuple[np.ndarray | None, float]:
    """Return the cross-correlation of the prediction with the measurement, and the seconds of speech."""
    recording = utterance.load()
    predicted = model.predict(recording.audio, sample_rate=SAMPLE_RATE).values
    span = find_speech_span(recording.audio, recording.phones)
    return offsets.compute_cross_correlation(predicted, recording.track, span), (
        span.stop - span.start
    ) / FRAME_RATE


def _estimate_speaker(utterances: Sequence[Utterance], jobs: int | None) -> OffsetReport:
    results = map_in_parallel(partial(_correlate_utterance, _load_reference_model()), utterances, jobs)
    progress = tqdm(results, "Estimating offsets", len(utterances), disable=None, leave=False, delay=2)
    names: list[str] = []
    # Preallocated: small arrays that are retained between forward passes fragment the heap.
    curves, durations = np.empty((len(utterances), 2 * offsets.MAX_LAG_FRAMES + 1)), []
    for utterance, result in zip(utterances, progress, strict=True):
        # An unreadable file is reported by the code that uses the recording.
        if not isinstance(result, Exception) and result[0] is not None:
            curves[len(names)] = result[0]
            names.append(utterance.name)
            durations.append(result[1])
    if not names:
        return OffsetReport(offset_ms=0, recordings={}, mismatched=[])
    estimate = offsets.estimate_lags(list(curves[: len(names)]), durations)
    if not estimate.is_reliable:
        return OffsetReport(offset_ms=None, recordings={}, mismatched=names)
    lags = dict(zip(names, estimate.recording_lags, strict=True))
    return OffsetReport(
        offset_ms=-FRAME_MS * estimate.speaker_lag,
        recordings={
            name: -FRAME_MS * lag
            for name, lag in lags.items()
            if lag is not None and lag != estimate.speaker_lag
        },
        mismatched=[name for name, lag in lags.items() if lag is None],
    )


def _compute_cache_key(utterances: Iterable[Utterance]) -> str:
    entry = find_entry(REFERENCE_MODEL)
    inputs = sorted(
        (u.name, u.settings, [get_file_signature(p) for p in u.files if p.exists()]) for u in utterances
    )
    return compute_hash(Path(__file__), Path(offsets.__file__), entry and entry.sha256, inputs)[:32]


def _needs_estimate(utterance: Utterance) -> bool:
    return utterance.offset_ms is None and not utterance.labelled_by


def estimate_offsets(
    utterances: Iterable[Utterance], cache_directory: Path | None = None, jobs: int | None = None
) -> dict[str, OffsetReport]:
    """Return a report by speaker. Model-labelled utterances, and those with an `offset_ms`, are ignored.

    Args:
        utterances: From `read_corpus`. They are loaded one at a time.
        cache_directory: Stores each speaker's report, keyed by the utterances' files and settings.
        jobs: Number of worker processes. None estimates in this process.
    """
    by_speaker = defaultdict(list)
    for utterance in filter(_needs_estimate, utterances):
        by_speaker[utterance.speaker].append(utterance)
    reports = {}
    for speaker, items in by_speaker.items():
        compute = partial(_estimate_speaker, items, jobs)
        path = cache_directory and cache_directory / "offsets" / f"{_compute_cache_key(items)}.json"
        reports[speaker] = load_or_compute_json(path, compute) if path else compute()
    return reports


def describe_offsets(reports: Mapping[str, OffsetReport], is_corrected: bool) -> list[str]:
    """Return one line per finding, which is none for synchronous data."""
    lines = []
    for speaker, report in reports.items():
        offset, mismatched = (
            report["offset_ms"],
            format_truncated_list(report["mismatched"], MAX_LISTED_NAMES),
        )
        action = "Corrected" if is_corrected else "Not corrected in these scores"
        findings = []
        if offset:
            direction = "lags" if offset < 0 else "leads"
            findings.append(
                f"the EMA {direction} the audio by {abs(offset)} ms. {action}: --offset-ms={offset}."
            )
        if items := [f"{name} ({value} ms)" for name, value in report["recordings"].items()]:
            findings.append(
                f"individual offsets in {format_truncated_list(items, MAX_LISTED_NAMES)}. {action}."
            )
        if offset is None:
            findings.append(
                f"no offset was found at which the EMA fits the audio, in {mismatched}. The recordings are "
                "used unshifted. Check that audio and trajectory files are paired correctly."
            )
        elif mismatched:
            findings.append(f"{'excluded' if is_corrected else 'in'} {mismatched}: {MISMATCH_REASON}.")
        lines += [f"Speaker {speaker}: {finding}" for finding in findings]
    return lines


def _load_shifted(utterance: Utterance, frame_count: int) -> Recording:
    """Delay the trajectory by `frame_count`, which may be negative. Frames without a sample are NaN."""
    recording, margin = utterance.load(), abs(frame_count)
    padded = np.pad(recording.track, ((margin, margin), (0, 0)), constant_values=np.nan)
    return replace(recording, track=padded[margin - frame_count :][: len(recording.track)])


def _raise_mismatch() -> Recording:
    raise ExcludedError(f"{MISMATCH_REASON}.")


def _correct_utterance(utterance: Utterance, report: OffsetReport) -> Utterance:
    if report["offset_ms"] is not None and utterance.name in report["mismatched"]:
        return replace(
            utterance, load=_raise_mismatch, settings=f"{utterance.settings} mismatched", offset_ms=0
        )
    if not (offset := report["recordings"].get(utterance.name, report["offset_ms"] or 0)):
        return replace(utterance, offset_ms=0)
    load_shifted = partial(_load_shifted, utterance, offset // FRAME_MS)
    return replace(
        utterance, load=load_shifted, settings=f"{utterance.settings} {offset} ms", offset_ms=offset
    )


def synchronise_utterances(
    utterances: Iterable[Utterance], cache_directory: Path | None = None, jobs: int | None = None
) -> tuple[list[Utterance], dict[str, OffsetReport]]:
    """Correct and log the offsets of `estimate_offsets`, which documents the arguments.

    Returns:
        The utterances in the same order, and the reports. Each measured utterance has an `offset_ms`, so a
        second call changes nothing. The `load` of a mismatched one raises `ExcludedError`.
    """
    utterances = list(utterances)
    reports = estimate_offsets(utterances, cache_directory, jobs)
    for line in describe_offsets(reports, is_corrected=True):
        logger.warning(line)
    return [
        _correct_utterance(u, reports[u.speaker]) if _needs_estimate(u) else u for u in utterances
    ], reports
