"""The output common to all experiments: report.md and the CSV tables."""

import csv
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from artzoo.core.constants import CHANNELS, FRAME_RATE
from artzoo.core.delimited import escape_formula
from artzoo.core.errors import format_truncated_list
from artzoo.core.filesystem import atomic_write, write_text
from artzoo.metrics.statistics import MIN_TEST_SENTENCES, SIGNIFICANCE_LEVEL
from artzoo.studies.dataset import LOW_PASS_HZ, StudyDataset
from artzoo.studies.grid import Condition, Run, Scale
from artzoo.studies.markdown import Experiment, Report, escape_markdown
from artzoo.studies.model_configs import build_width_overrides
from artzoo.studies.results import COMPLETION_TOLERANCE, Results
from artzoo.studies.runner import CROP_SECONDS, StudyRunner
from artzoo.studies.scores import RunResult

REPORT_FILE = "report.md"
MAX_LISTED_NAMES = 5


def _format_cell(value: Any) -> Any:
    if isinstance(value, str):
        return escape_formula(value)
    return round(value, 5) if isinstance(value, float) else value


def _write_csv(path: Path, records: Sequence[Mapping[str, Any]]) -> None:
    columns = list(dict.fromkeys(key for record in records for key in record))
    with atomic_write(path) as temporary, temporary.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, columns, lineterminator="\n")
        writer.writeheader()
        writer.writerows({key: _format_cell(value) for key, value in record.items()} for record in records)


def _write_tables(report: Report, experiment: Experiment) -> None:
    results = report.results
    measures = "imitation" if report.runner.dataset.labelling_models else "accuracy"

    def build_record(condition: Condition, **speaker: str) -> dict[str, Any]:
        fields = {key: value for key, value in asdict(condition).items() if key != "seed"}
        return fields | speaker | {"measures": measures} | results.get_summary(condition, **speaker)

    pooled = [
        build_record(c) | {"published_cc": experiment.get_published_cc(c)} | report.extra_columns.get(c, {})
        for c in results.conditions
    ]
    _write_csv(report.directory / "results.csv", pooled)
    by_speaker = [build_record(c, speaker=s) for c in results.conditions for s in results.list_speakers(c)]
    _write_csv(report.directory / "speakers.csv", by_speaker)
    comparisons = []
    for result in report.comparisons:
        hypothesis, difference = result.hypothesis, result.difference
        low, high = difference.interval or (None, None)
        comparisons.append(
            {"comparison": hypothesis.description, "measures": measures}
            | {"published": hypothesis.published_difference}
            | {"difference": difference.mean, "low": low, "high": high}
            | {"sentences": difference.sentences, "p": difference.p, "p_holm": result.adjusted_p}
            | {"seed_noise": results.seed_noise, "verdict": result.verdict, "uneven": result.uneven}
        )
    if comparisons:
        _write_csv(report.directory / "comparisons.csv", comparisons)


def _format_names(names: Sequence[str]) -> str:
    return escape_markdown(format_truncated_list(names, MAX_LISTED_NAMES))


def _describe_missing_data(dataset: StudyDataset) -> Iterator[str]:
    valid_masks = {speaker: np.zeros(len(CHANNELS), bool) for speaker in dataset.speakers}
    for example in dataset.scorable:
        valid_masks[example.speaker] |= np.isfinite(example.target).any(axis=0)
    missing_channels: dict[tuple[str, ...], list[str]] = {}
    for index, channel in enumerate(CHANNELS):
        if speakers := tuple(speaker for speaker, mask in valid_masks.items() if not mask[index]):
            missing_channels.setdefault(speakers, []).append(channel)
    for speakers, channels in missing_channels.items():
        scope = "the corpus" if len(speakers) == len(valid_masks) else _format_names(speakers)
        yield f"{', '.join(channels)}: not measured in {scope}, so neither trained on nor scored there."
    if count := len(dataset.utterances) - len(dataset.scorable):
        yield f"{count} utterances: no speech with a moving sensor."
    for model, examples in dataset.examples.items():
        if count := len(dataset.scorable) - len(examples):
            cause = f"{count} utterances have neither" if examples else "no utterance has either"
            label = escape_markdown(model) + (", in part" if examples else "")
            yield f"{label}: it needs phones or a transcript to align, and {cause}."
    if errors := dataset.alignment_errors:
        key, message = next(iter(errors.items()))
        first_error = escape_markdown(f"{'/'.join(key)}: {message}")
        yield f"Forced alignment failed for {len(errors)} utterances, such as {first_error}"
    if count := sum(np.isnan(e.target[:, valid_masks[e.speaker]]).any() for e in dataset.scorable):
        yield f"Gaps and masked samples in {count} utterances, which `artzoo evaluate` lists."


def _describe_deviations(
    runner: StudyRunner, full_scale: Scale, completion: Mapping[Run, float]
) -> Iterator[str]:
    scale = runner.scale
    if scale.width:
        for model in dict.fromkeys(run.condition.model for run in completion):
            overrides = build_width_overrides(runner.model_configs[model].architecture.network, scale.width)
            yield f"Narrower `{model}`: {', '.join(f'{key} {value}' for key, value in overrides.items())}."
    if scale.steps:
        fine_tuning_steps = next((run.count_steps(scale.steps) for run in completion if run.parent), None)
        suffix = f", and {fine_tuning_steps} to fine-tune" if fine_tuning_steps else ""
        yield (
            f"Fewer steps: {scale.steps} for each run{suffix}, with small batches, Muon and a learning rate that "
            "decays to zero. The recipes use Adam with early stopping. Short runs favour fast convergence over "
            "final accuracy."
        )
        if fine_tuning_steps:
            yield "At equal step counts, a generic run trains for fewer epochs than a subject-dependent one."
        if truncated := [run.name for run in completion if completion[run] < 1 - COMPLETION_TOLERANCE]:
            yield (
                f"The deadline truncated {len(truncated)} runs, the worst to {min(completion.values()):.0%} of its "
                f'steps, because the machine slowed down: {_format_names(truncated)}. A verdict is marked "uneven '
                'training" if one side lost more steps than the other.'
            )
    if runner.uses_crops:
        yield f"The utterances are long, so training used {CROP_SECONDS} s crops."
    if omitted := [str(chunk_ms) for chunk_ms in full_scale.chunks_ms if chunk_ms not in scale.chunks_ms]:
        yield f"A coarser grid: no chunks of {', '.join(omitted)} ms."
    if scale.folds < full_scale.folds:
        yield f"{'One split' if scale.folds == 1 else f'{scale.folds} folds'} instead of {full_scale.folds} folds."
    if runner.overrides:
        yield f"Overrides for every recipe: {escape_markdown(runner.overrides)}."


def _describe_method(results: Results, fold_count: int, by_number: bool) -> Iterator[str]:
    split = f"{fold_count}-fold cross-validation" if fold_count > 1 else "One 80/10/10 split"
    split += " by sentence: no repetition of a test sentence is trained on"
    if by_number:
        split = (
            "Sentence numbers that end in 0 are the test split, and those that end in 5 the validation split"
        )
    yield f"{split}. Validation selects the weights."
    yield (
        f"As in the papers, silence is trimmed, and trajectories are low-pass filtered at {LOW_PASS_HZ} Hz and "
        "standardised per utterance. CC and RMSE are computed per utterance and channel, then averaged."
    )
    yield "Brackets are 95% intervals from a bootstrap over sentences. Differences are paired by utterance."
    yield (
        f"A difference is a finding only if its interval excludes zero, p is below {SIGNIFICANCE_LEVEL}, and it "
        "exceeds the seed noise. p is from a sign-flip test over sentences, with Holm's correction within each "
        "table. No finding does not mean no difference."
    )
    if results.replicate:
        yield (
            f"The seed noise is {results.seed_noise:.3f} CC: twice the standard error estimated from a second seed "
            f"of {escape_markdown(' '.join(results.replicate.name_parts[:-1]))}. It is approximate, being from one "
            "recipe, and does not apply if both sides share weights."
        )


def write_report(
    directory: Path,
    experiment: Experiment,
    runner: StudyRunner,
    full_scale: Scale,
    runs: Sequence[Run],
    exclusions: Sequence[str],
) -> None:
    """Write the report, figures and tables for the finished `runs`. `exclusions` are extra list items."""
    dataset, scale = runner.dataset, runner.scale
    finished = {run: RunResult.load(runner.get_scores_path(run)) for run in runs if runner.is_finished(run)}
    results = Results(runs, finished, dataset.sentence_ids, scale.steps)
    report = Report(directory, runner, results)
    speech_minutes = sum(map(len, dataset.scorable)) / FRAME_RATE / 60
    report.add_text(
        f"# {experiment.title}",
        f"Speakers: {len(dataset.speakers)}. Sentences: {dataset.sentence_count}. Utterances: "
        f"{len(dataset.scorable)}, with {speech_minutes:.1f} minutes of speech. The published values are from the "
        "authors' corpus, so compare differences between rows, not absolute scores.",
    )
    if dataset.labelling_models:
        report.add_text(
            f"**The trajectories are model-labelled, by {_format_names(dataset.labelling_models)}. Every score "
            "measures imitation of that model, not accuracy, and no verdict applies to measured EMA.**"
        )
    test_sentence_count = len({dataset.sentence_ids[key] for rows in results.scores.values() for key in rows})
    if test_sentence_count < MIN_TEST_SENTENCES:
        hint = " `--folds 2` tests them all." if scale.folds == 1 and not dataset.by_number else ""
        report.add_text(
            f"**Sentences tested: {test_sentence_count}. With fewer than {MIN_TEST_SENTENCES}, no difference can be "
            f"a finding, and intervals are missing or too narrow.**{hint}"
        )
    minutes, cpu_minutes = np.sum([(r.seconds, r.cpu_seconds) for r in finished.values()], axis=0) / 60
    timing = f"{len(finished)} runs took {minutes:.1f} minutes, and {cpu_minutes:.1f} of CPU time."
    report.add_text("## Deviations from the recipes", timing)
    report.add_list(list(_describe_deviations(runner, full_scale, results.completion)) or ["None."])
    exclusions = [*_describe_missing_data(dataset), *exclusions]
    if unfinished := [run.name for run in runs if run not in finished]:
        exclusions.append(f"The rows of runs that did not finish: {_format_names(unfinished)}.")
    if exclusions:
        report.add_text("## Exclusions")
        report.add_list(exclusions)
    if results.conditions:
        experiment.add_sections(report)
    report.add_text("## Method")
    report.add_list(_describe_method(results, scale.folds, dataset.by_number))
    _write_tables(report, experiment)
    write_text(directory / REPORT_FILE, "\n\n".join(report.blocks) + "\n")
