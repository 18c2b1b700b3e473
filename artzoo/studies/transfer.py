"""A generic model fine-tuned on another corpus: section 5.1 of Singh 2020."""

from collections.abc import Sequence

from artzoo.studies.grid import FINE_TUNED, GENERIC, SUBJECT_DEPENDENT, ZERO_SHOT, Condition, ConditionGroup
from artzoo.studies.markdown import Experiment, Report, escape_markdown, format_number, format_score
from artzoo.studies.published import MNGU0_HMM_CC, MNGU0_PHN_CC, SINGH_2020
from artzoo.studies.regimes import add_speaker_boxplots
from artzoo.studies.results import Hypothesis

REGIMES = (ZERO_SHOT, SUBJECT_DEPENDENT, FINE_TUNED)


def list_groups(models: Sequence[str], chunks_ms: Sequence[int], pooled_regime: str) -> list[ConditionGroup]:
    return [(Condition(model, regime),) for model in models for regime in reversed(REGIMES)]


def _format_label(model: str) -> str:
    """Shorten the run name of a generic model from `regimes` to the model name."""
    return model.removesuffix(f"_{GENERIC}_fold1")


def get_published_cc(condition: Condition) -> float | None:
    return MNGU0_PHN_CC if (_format_label(condition.model), condition.regime) == ("phn", FINE_TUNED) else None


def add_sections(report: Report) -> None:
    results, rows, hypotheses = report.results, [], []
    panels: dict[str, dict[str, Condition]] = {condition.model: {} for condition in results.conditions}
    for model in panels:
        for regime in REGIMES:
            if (condition := Condition(model, regime)) not in results.conditions:
                continue
            panels[model][regime] = condition
            summary, label = results.get_summary(condition), escape_markdown(_format_label(model))
            if report.runner.model_configs[model].architecture.phones == "untimed":
                label += f" (after DTW; length x{summary['length_ratio']:.2f})"
            published_cc = format_number(get_published_cc(condition))
            rows.append([label, regime, format_score(summary), published_cc, format_score(summary, "rmse")])
            if regime != FINE_TUNED:
                description = f"{_format_label(model)}: fine-tuned less {regime}"
                fine_tuned = Condition(model, FINE_TUNED)
                hypotheses.append(Hypothesis(description, [fine_tuned], [condition], expected="untested"))
    report.add_table("Scores", ["Model", "Regime", "CC", "Published CC", "RMSE"], rows)
    report.add_text(
        "Zero-shot is the pretrained model, unchanged. Fine-tuned is initialised from it, per speaker. "
        "Subject-dependent is the same network with random initialisation.",
        f"The paper has one such result: its generic `phn`, fine-tuned on mngu0, scored {MNGU0_PHN_CC:.2f} after "
        f"DTW, against {MNGU0_HMM_CC:.2f} for an HMM system. It reports no zero-shot or subject-dependent score.",
    )
    add_speaker_boxplots(report, panels)
    report.add_comparisons("Effect of fine-tuning", hypotheses)


EXPERIMENT = Experiment(
    f"Transfer to another corpus, after {SINGH_2020}",
    ("mfcc", "phn"),
    list_groups,
    add_sections,
    get_published_cc,
    uses_pretrained=True,
)
