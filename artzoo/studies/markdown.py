"""The Markdown report builder, and the definition of an experiment that writes to it."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from artzoo.studies.grid import Condition, ConditionGroup, Run
from artzoo.studies.results import Hypothesis, HypothesisResult, Results
from artzoo.studies.runner import StudyRunner
from artzoo.viz.figures import save_figure
from artzoo.zoo.model_card import format_markdown_table


def escape_markdown(text: object) -> str:
    """Escape user-supplied text, such as a speaker name, and collapse its whitespace."""
    return re.sub(r"([\\`*\[\]<>|&~$]|\b_|_\b)", r"\\\1", " ".join(str(text).split()))


def format_number(value: float | None, interval: tuple[float, float] | None = None, sign: str = "") -> str:
    suffix = f" [{interval[0]:{sign}.3f}, {interval[1]:{sign}.3f}]" if interval else ""
    return "" if value is None else f"{value:{sign}.3f}{suffix}"


def format_score(summary: Mapping[str, Any], metric: str = "cc") -> str:
    low, high = summary[f"{metric}_low"], summary[f"{metric}_high"]
    return format_number(summary[metric], None if low is None else (low, high))


@dataclass
class Report:
    directory: Path
    runner: StudyRunner
    results: Results
    blocks: list[str] = field(default_factory=list)
    comparisons: list[HypothesisResult] = field(default_factory=list)
    extra_columns: dict[Condition, dict[str, float]] = field(default_factory=dict)  # for results.csv

    def add_text(self, *blocks: str) -> None:
        self.blocks += blocks

    def add_list(self, items: Iterable[str]) -> None:
        self.add_text("\n".join(f"- {item}" for item in items))

    def add_table(self, heading: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
        self.add_text(f"## {heading}", format_markdown_table(header, rows))

    def add_figure(self, figure: Figure, filename: str, caption: str) -> None:
        if self.runner.dataset.labelling_models:
            figure.supxlabel("Model-labelled targets: imitation, not accuracy", size=9)
        save_figure(figure, self.directory / filename, overwrite=True)
        self.add_text(f"![{Path(filename).stem}]({filename})", caption)

    def check_models(self, runs: Iterable[Run]) -> bool:
        """Return whether all `runs` still have their weights, and add a notice if not."""
        if missing := dict.fromkeys(run.name for run in runs if not self.runner.has_model(run)):
            self.add_text(f"Omitted: this needs `model/` of {escape_markdown(', '.join(missing))}.")
        return not missing

    def add_comparisons(self, heading: str, hypotheses: Iterable[Hypothesis]) -> None:
        rows = []
        for result in self.results.test_hypotheses(hypotheses):
            self.comparisons.append(result)
            published = format_number(result.hypothesis.published_difference, sign="+")
            difference = format_number(result.difference.mean, result.difference.interval, "+")
            p = f"{result.adjusted_p:.3f}" if result.adjusted_p >= 0.001 else "< 0.001"
            verdict = result.verdict + (" (within seed noise)" if result.within_seed_noise else "")
            verdict += " (uneven training)" if result.uneven else ""
            rows.append([escape_markdown(result.hypothesis.description), published, difference, p, verdict])
        if rows:
            self.add_table(heading, ["Difference in CC", "Published", "This study", "p", "Verdict"], rows)


@dataclass(frozen=True)
class Experiment:
    title: str
    models: tuple[str, ...]
    list_groups: Callable[
        [Sequence[str], Sequence[int], str], list[ConditionGroup]
    ]  # models, chunks_ms, regime
    add_sections: Callable[[Report], None]
    get_published_cc: Callable[[Condition], float | None]
    chunks_ms: tuple[int, ...] = ()
    uses_pretrained: bool = False  # `models` are zoo names or checkpoint directories
    report_seconds: float = 4  # reserved in the time budget
