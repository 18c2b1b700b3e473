"""The `artzoo evaluate` command."""

import argparse
import json
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tabulate import tabulate

from artzoo.cli.corpus_options import add_corpus_options, read_corpus_from_args
from artzoo.cli.job_options import add_jobs_option
from artzoo.cli.model_options import add_loading_options, get_checkpoint_options
from artzoo.core.errors import InputError, format_truncated_list
from artzoo.core.filesystem import atomic_write, check_overwrite
from artzoo.zoo.catalogue import DEFAULT_MODEL

if TYPE_CHECKING:
    from artzoo.models import Model

MIN_RELIABLE_SENTENCES = 6
MAX_LISTED_EVENTS = MAX_LISTED_SPEAKERS = 10
SPLITS = ("train", "validation", "test")
METRIC_HEADERS = {"cc": "CC", "rmse": "RMSE (z)", "rmse_mm": "RMSE (mm)"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_corpus_options(parser)
    model_help = f"model name, directory or hf://OWNER/REPO; repeat to compare (default: {DEFAULT_MODEL})"
    parser.add_argument("-m", "--model", action="append", help=model_help)
    add_loading_options(parser)
    add_jobs_option(parser)
    parser.add_argument("--split", choices=SPLITS, help="by sentence number: test ends in 0, validation in 5")
    parser.add_argument("-o", "--output", type=Path, metavar="REPORT.json", help="also write a JSON report")


def _format_scores(summary: dict[str, Any], number_format: str = ".3f") -> list[str]:
    cells = []
    for metric in METRIC_HEADERS:
        value, bounds = summary[metric], summary[f"{metric}_interval"]
        interval = f" [{bounds[0]:{number_format}}, {bounds[1]:{number_format}}]" if bounds else ""
        cells.append("-" if value is None else f"{value:{number_format}}{interval}")
    return cells


def _format_table(rows: list[list[Any]], sentence_count: int, *extra_headers: str) -> list[str]:
    headers = ["", *METRIC_HEADERS.values(), *extra_headers]
    table = tabulate([headers, *rows, [""]], tablefmt="plain", disable_numparse=True)
    lines = [table, "Brackets show 95% bootstrap intervals over sentences."]
    if sentence_count < MIN_RELIABLE_SENTENCES:
        lines.append(f"With fewer than {MIN_RELIABLE_SENTENCES} sentences the intervals are too narrow.")
    return lines


def _format_masking(masked: dict[str, list[str]]) -> list[str]:
    counts = Counter(event for events in masked.values() for event in events)
    lines = [f"Masked in {n} utterances: {event}" for event, n in counts.most_common(MAX_LISTED_EVENTS)]
    return lines + ["The JSON report lists all masking events."] * (len(counts) > MAX_LISTED_EVENTS)


def _format_model_notes(report: dict[str, Any]) -> list[str]:
    lines = []
    if "length_ratio" in report:
        lines.append(f"Scored after DTW. Predicted / measured duration: {report['length_ratio']:.2f}.")
    if report["missing_channels"]:
        lines.append(f"Not measured or not predicted, so not scored: {' '.join(report['missing_channels'])}.")
    return lines + [f"Skipped {name}: {cause}" for name, cause in report["skipped"].items()]


def format_training_overlap(report: dict[str, Any], model: "Model") -> list[str]:
    """Return one line for each way in which the scored utterances overlap the model's training data."""
    name, total, overlap = report["model"], report["utterances"], report["training_overlap"]
    if overlap is None:  # the checkpoint has no training hashes
        notice = f"{name} was fitted to measured EMA. Scores on its training recordings are inflated."
        return [notice] if model.geometry.adapted else []
    speakers, same_name = (
        format_truncated_list(overlap[key], MAX_LISTED_SPEAKERS) for key in ("speakers", "same_name_speakers")
    )
    notices = {
        "recordings": f"{overlap['recordings']} of these {total} utterances, so the scores are inflated",
        "speakers": f"these speakers, whose scores are seen-speaker scores: {speakers}",
        "same_name_speakers": f"speakers of the same name, who may be the same people: {same_name}",
        "sentences": f"the sentences of {overlap['sentences']} of these {total} utterances",
    }
    return [f"{name} was trained on {notice}." for key, notice in notices.items() if overlap[key]]


def format_report(report: dict[str, Any]) -> str:
    """Format the result of `artzoo.evaluate` for one model as plain text."""
    rows: list[list[str]] = []
    for group in (report["channels"], report["speakers"]):
        rows += [*([name, *_format_scores(summary)] for name, summary in group.items()), [""]]
    title = "{model} on {utterances} utterances of {sentences} sentences, {seconds:.0f} s of speech"
    lines = [
        title.format(**report),
        *_format_table([*rows, ["all", *_format_scores(report)]], report["sentences"]),
    ]
    return "\n".join(lines + _format_masking(report["masked"]) + _format_model_notes(report))


def format_comparison(comparison: dict[str, Any]) -> str:
    """Format the result of `artzoo.evaluate` for several models as plain text."""
    reports, differences = comparison["models"], comparison["differences"]
    rows = [*([report["model"], *_format_scores(report), report["utterances"]] for report in reports), [""]]
    rows += [
        ["{model} - {baseline}".format(**pair), *_format_scores(pair, "+.3f"), pair["utterances"]]
        for pair in differences
    ]
    lines = _format_table(rows, min(pair["sentences"] for pair in differences), "Utterances")
    lines.append("Differences are paired, on the utterances and channels that both models scored.")
    lines += _format_masking(reports[0]["masked"])
    lines += [f"{report['model']}: {line}" for report in reports for line in _format_model_notes(report)]
    return "\n".join(lines)


def _is_report(path: Path) -> bool:
    try:
        keys = json.loads(path.read_bytes()).keys()
    except (ValueError, AttributeError):
        return False
    return {"cc", "missing_channels", "skipped"} <= keys or {"models", "differences"} == keys


def run_command(args: argparse.Namespace) -> None:
    from artzoo.evaluation import evaluate
    from artzoo.synchronisation import describe_offsets
    from artzoo.zoo.loading import load

    if args.output:
        if args.output.suffix.lower() != ".json":
            raise InputError(f"--output must be a .json file: {args.output}")
        check_overwrite(args.output, _is_report, "an artzoo evaluation report")
    models = [
        load(source, args.device, **get_checkpoint_options(args)) for source in args.model or [DEFAULT_MODEL]
    ]
    is_comparison, utterances = len(models) > 1, read_corpus_from_args(args)
    result = evaluate(
        models if is_comparison else models[0],
        utterances,
        args.sentence_pattern,
        split=args.split,
        jobs=args.jobs,
    )
    print(format_comparison(result) if is_comparison else format_report(result))
    reports = result.get("models", [result])
    for line in describe_offsets(reports[0]["offsets"], is_corrected=False):
        print(line)
    for model, report in zip(models, reports, strict=True):
        for line in format_training_overlap(report, model):
            print(line)
    if args.output:
        with atomic_write(args.output) as temporary, temporary.open("w", encoding="utf-8") as file:
            json.dump(result, file, indent=2)  # json.dumps would need many times the report's memory
