"""Evaluation and comparison of models against measured EMA. One recording at a time is in memory."""

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any

import numpy as np
from tqdm import tqdm

from artzoo.core.constants import CHANNELS, FRAME_RATE
from artzoo.core.errors import InputError
from artzoo.core.filesystem import PathLike
from artzoo.core.parallel import map_in_parallel
from artzoo.corpora import Utterance, read_corpus
from artzoo.corpora.loading import LoadedUtterance, load_utterances
from artzoo.corpora.overlap import find_training_overlap
from artzoo.corpora.splits import get_sentence_id, split_by_number
from artzoo.metrics import ScoreTable
from artzoo.metrics.scores import RunningMoments, compute_correlation, compute_rmse
from artzoo.models import Predictor
from artzoo.synchronisation import estimate_offsets
from artzoo.zoo.loading import load

SPLITS = ("train", "validation", "test")
METRICS = ("cc", "rmse", "rmse_mm")
SCORE_KEYS = (*METRICS, "length_ratio", "seconds")
SCORE_DTYPE = np.dtype([(key, float, (len(CHANNELS),) if key in METRICS else ()) for key in SCORE_KEYS])
Report = dict[str, Any]
Row = dict[str, Any]


@dataclass
class _CorpusStatistics:
    """The result of the first pass over the recordings."""

    utterances: list[Utterance] = field(default_factory=list)  # the usable ones, not loaded
    moments: dict[str, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)  # mean and SD by speaker
    masked: dict[str, list[str]] = field(default_factory=dict)


def _get_qualified_name(utterance: Utterance) -> str:
    return f"{utterance.speaker}/{utterance.name}"


def _compute_corpus_statistics(utterances: Sequence[Utterance]) -> _CorpusStatistics:
    """Validate each speaker's recordings, and compute the moments that standardise them."""
    moments, statistics, usable = defaultdict[str, RunningMoments](RunningMoments), _CorpusStatistics(), set()
    for item in load_utterances(tqdm(utterances, "Reading", disable=None, leave=False)):
        moments[item.utterance.speaker].add_frames(item.speech_values)
        usable.add((name := _get_qualified_name(item.utterance), item.utterance.files))
        if item.recording.notes:
            statistics.masked[name] = list(item.recording.notes)
    statistics.utterances = [u for u in utterances if (_get_qualified_name(u), u.files) in usable]
    statistics.moments = {speaker: values.compute_mean_and_sd() for speaker, values in moments.items()}
    return statistics


def _score_prediction(model: Predictor, item: LoadedUtterance, mean: np.ndarray, sd: np.ndarray) -> Row | str:
    """Return the scores by channel, or the message with which `model` rejects the utterance."""
    recording, target_mm = item.recording, item.speech_values
    target = (target_mm - mean) / sd
    try:
        predicted, length_ratio = model.predict_aligned(
            recording.audio, recording.phones, target, item.span, text=item.utterance.text
        )
    except InputError as error:
        return str(error)
    # Unadapted channels have no origin in this speaker's coordinates, so their offset is not scored.
    origin, scale = model.geometry.fill_unadapted(mean, model.geometry.sd)
    adapted, predicted_mm = np.isin(CHANNELS, model.geometry.adapted), predicted * scale + origin
    return {
        "cc": compute_correlation(predicted, target_mm),
        "rmse": compute_rmse(np.where(adapted, (predicted_mm - mean) / sd, predicted), target),
        "rmse_mm": compute_rmse(predicted_mm, target_mm),
        "length_ratio": length_ratio,
        "seconds": len(target) / FRAME_RATE,
    }


def _score_models(
    models: Sequence[Predictor], statistics: _CorpusStatistics, sentence_pattern: str | None, jobs: int | None
) -> list[tuple[ScoreTable, dict[str, str]]]:
    """Return each model's scores, and its errors by utterance. "index" refers to `statistics.utterances`."""

    def score_utterance(utterance: Utterance) -> list[Row | str]:
        item = LoadedUtterance.from_recording(utterance, utterance.load())
        return [_score_prediction(model, item, *statistics.moments[utterance.speaker]) for model in models]

    utterances = statistics.utterances
    labels = {
        "index": np.arange(len(utterances)),
        "speaker": np.array([utterance.speaker for utterance in utterances], object),
        "sentence": np.array(
            [get_sentence_id(utterance, sentence_pattern) for utterance in utterances], object
        ),
    }
    # Preallocated: small arrays that are retained between forward passes fragment the heap.
    scores = np.zeros((len(models), len(utterances)), SCORE_DTYPE)
    errors: list[dict[int, str]] = [{} for _ in models]
    jobs = jobs if all(model.runs_on_cpu for model in models) else None
    results = map_in_parallel(score_utterance, utterances, jobs)
    for index, result in enumerate(tqdm(results, "Scoring", len(utterances), disable=None, leave=False)):
        if isinstance(result, Exception):
            raise result
        for row, model_scores, model_errors in zip(result, scores, errors, strict=True):
            if isinstance(row, str):
                model_errors[index] = row
            else:
                model_scores[index] = tuple(row[key] for key in SCORE_KEYS)
    tables = []
    for model, model_scores, model_errors in zip(models, scores, errors, strict=True):
        skipped = {_get_qualified_name(utterances[index]): error for index, error in model_errors.items()}
        if len(model_errors) == len(utterances):
            first_error = next((f"{name}: {error}" for name, error in skipped.items()), "")
            raise InputError(f"No utterance could be scored with {model.name}. {first_error}")
        table = ScoreTable({key: model_scores[key] for key in SCORE_KEYS} | labels)
        tables.append((table.select_subset(~np.isin(labels["index"], list(model_errors))), skipped))
    return tables


def _summarise_table(table: ScoreTable) -> Report:
    sentences = table["sentence"].tolist()
    seconds = round(sum(table["seconds"].tolist()), 2)
    counts = {"utterances": len(table), "sentences": len(set(sentences)), "seconds": seconds}
    return table.summarise_scores(sentences) | counts


def _list_utterance_scores(table: ScoreTable, utterances: Sequence[Utterance]) -> list[Report]:
    return [
        {
            "speaker": utterance.speaker,
            "utterance": utterance.name,
            "sentence": str(table["sentence"][row]),
            "seconds": float(table["seconds"][row]),
            **table.select_subset([row]).summarise_scores(),
            "channel_cc": {
                channel: None if np.isnan(cc) else cc
                for channel, cc in zip(CHANNELS, table["cc"][row].tolist(), strict=True)
            },
        }
        for row, utterance in enumerate(utterances)
    ]


def _summarise_model(model: Predictor, table: ScoreTable) -> Report:
    channels = table.summarise_channels(CHANNELS, table["sentence"].tolist())
    speakers = dict.fromkeys(table["speaker"].tolist())
    report = {
        **_summarise_table(table),
        "channels": {name: summary for name, summary in channels.items() if summary["cc"] is not None},
        "missing_channels": [name for name, summary in channels.items() if summary["cc"] is None],
        "speakers": {
            name: _summarise_table(table.select_subset(table["speaker"] == name)) for name in speakers
        },
    }
    if model.is_autoregressive:
        report |= {"after_dtw": True, "length_ratio": table.compute_mean("length_ratio")}
    return report


def _compute_differences(tables: Mapping[str, ScoreTable]) -> list[Report]:
    """Subtract each model's scores from those of each later one, on the utterances that both scored."""
    differences = []
    for baseline, name in combinations(tables, 2):
        _, rows, baseline_rows = np.intersect1d(
            tables[name]["index"], tables[baseline]["index"], return_indices=True
        )
        table, subtrahend = tables[name].select_subset(rows), tables[baseline].select_subset(baseline_rows)
        paired = ScoreTable({**table.metrics, **{key: table[key] - subtrahend[key] for key in METRICS}})
        differences.append({"model": name, "baseline": baseline, **_summarise_table(paired)})
    return differences


def _make_unique_names(models: Sequence[Predictor]) -> list[str]:
    """Every run exports a directory named "model", so equal names fall back to the path, then an index."""
    names = [model.name for model in models]
    names = [
        os.path.relpath(model.directory) if names.count(model.name) > 1 and model.directory else model.name
        for model in models
    ]
    return [f"{name} ({index})" if names.count(name) > 1 else name for index, name in enumerate(names, 1)]


def evaluate(
    model: Predictor | PathLike | Sequence[Predictor | PathLike],
    corpus: PathLike | Iterable[Utterance],
    sentence_pattern: str | None = None,
    *,
    split: str | None = None,
    jobs: int | None = None,
) -> Report:
    """Compute CC and RMSE over the speech span of each utterance.

    Args:
        model: A model, or a name or path for `load`; or a list of them to compare.
        corpus: A corpus path, or utterances from `read_corpus`.
        sentence_pattern: Regular expression that extracts the sentence ID from an utterance name.
        split: Score only "train", "validation" or "test", of the split by sentence number.
        jobs: Number of worker processes for models on the CPU. None scores in this process.

    Returns:
        Mean "cc", "rmse" (in the speaker's SDs) and "rmse_mm": overall and under "channels" and "speakers".
        Each has a 95% bootstrap interval over sentences, which is None for a single sentence.
        "offsets" has each speaker's estimated EMA offset, which is not corrected in the scores.
        For a list of models: one such report each under "models", and each pair's under "differences".
    """
    if split not in (None, *SPLITS):
        raise InputError(f"split must be one of {', '.join(SPLITS)}, got {split!r}.")
    is_comparison = isinstance(model, list | tuple)
    sources: Any = model if is_comparison else [model]
    if not (models := [source if isinstance(source, Predictor) else load(source) for source in sources]):
        raise InputError("model must not be an empty list.")
    utterances = read_corpus(corpus) if isinstance(corpus, str | os.PathLike) else list(corpus)
    for utterance in utterances:
        get_sentence_id(utterance, sentence_pattern)  # reject an invalid pattern before any inference
    selected = split_by_number(utterances, sentence_pattern)[SPLITS.index(split)] if split else utterances
    if not selected:
        raise InputError(f"corpus has no utterance{f' in the {split} split' if split else ''}.")
    statistics, names = _compute_corpus_statistics(selected), _make_unique_names(models)
    results = _score_models(models, statistics, sentence_pattern, jobs)
    offsets = estimate_offsets(statistics.utterances, jobs=jobs)
    reports, tables = [], {}
    for name, member, (table, skipped) in zip(names, models, results, strict=True):
        tables[name], scored = table, [statistics.utterances[index] for index in table["index"]]
        overlap = find_training_overlap(member.training_hashes, scored, utterances, sentence_pattern)
        reports.append(
            {
                "model": name,
                **_summarise_model(member, table),
                "masked": statistics.masked,
                "offsets": offsets,
                "skipped": skipped,
                "training_overlap": overlap,
                "utterance_scores": _list_utterance_scores(table, scored),
            }
        )
    return {"models": reports, "differences": _compute_differences(tables)} if is_comparison else reports[0]
