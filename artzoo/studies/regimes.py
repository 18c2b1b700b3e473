"""Four inputs by three training regimes: table 2 and figures 4 and 5 of Singh 2020."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from artzoo.core.errors import InputError
from artzoo.core.phones import PHONES
from artzoo.metrics.scores import compute_nanmean
from artzoo.studies.grid import (
    FINE_TUNED,
    GENERIC,
    LEAVE_ONE_OUT,
    SUBJECT_DEPENDENT,
    Condition,
    ConditionGroup,
)
from artzoo.studies.markdown import Experiment, Report, escape_markdown, format_number, format_score
from artzoo.studies.published import REGIME_SCORES, SINGH_2020, TARGET_SD, get_regime_cc
from artzoo.studies.results import Hypothesis, Results
from artzoo.training.batches import collate_examples
from artzoo.training.phn import extract_phone_sequences
from artzoo.trajectory.base import Trajectory
from artzoo.viz.attention import plot_attention

MODELS = tuple(REGIME_SCORES)
PAPER_REGIMES = (SUBJECT_DEPENDENT, GENERIC, FINE_TUNED)
REGIMES = (*PAPER_REGIMES, LEAVE_ONE_OUT)


def list_groups(models: Sequence[str], chunks_ms: Sequence[int], pooled_regime: str) -> list[ConditionGroup]:
    pooled = (GENERIC, SUBJECT_DEPENDENT, FINE_TUNED, LEAVE_ONE_OUT)
    regimes = pooled if pooled_regime == GENERIC else (SUBJECT_DEPENDENT,)
    # The first group gets a second seed. Sorting makes that `mfcc`, which every corpus supports.
    return [(Condition(model, regime),) for model in sorted(models) for regime in regimes]


def _get_paper_cc(condition: Condition) -> float:
    return REGIME_SCORES[condition.model][condition.regime][1]


def _build_hypothesis(description: str, first: Condition, second: Condition) -> Hypothesis:
    return Hypothesis(description, [first], [second], _get_paper_cc(first) - _get_paper_cc(second))


def _iter_hypotheses(regime: str) -> Iterator[Hypothesis]:
    for model in MODELS:
        ranked = sorted((Condition(model, name) for name in PAPER_REGIMES), key=_get_paper_cc, reverse=True)
        for first, second in itertools.combinations(ranked, 2):
            yield _build_hypothesis(f"{model}: {first.regime} outperforms {second.regime}", first, second)
    phn, tphn, mfcc, combined = (Condition(model, regime) for model in MODELS)
    for first, second in ((mfcc, phn), (mfcc, tphn), (combined, mfcc), (combined, tphn), (combined, phn)):
        yield _build_hypothesis(f"{regime}: {first.model} outperforms {second.model}", first, second)
    if regime == FINE_TUNED:
        yield replace(
            _build_hypothesis(f"{regime}: tphn is no different from phn", tphn, phn), expected="equal"
        )
    for model in ("phn", "tphn"):  # each side averages two conditions, which halves the difference of gains
        first_pair = [Condition(model, FINE_TUNED), Condition("mfcc", GENERIC)]
        second_pair = [Condition(model, GENERIC), Condition("mfcc", FINE_TUNED)]
        published = (sum(map(_get_paper_cc, first_pair)) - sum(map(_get_paper_cc, second_pair))) / 2
        description = f"fine-tuning gains more for {model} than for mfcc (half the difference of gains)"
        yield Hypothesis(description, first_pair, second_pair, published)


def _iter_unseen_hypotheses() -> Iterator[Hypothesis]:
    for model in MODELS:
        unseen = [Condition(model, LEAVE_ONE_OUT)]
        yield Hypothesis(
            f"{model}: {LEAVE_ONE_OUT} less generic", unseen, [Condition(model, GENERIC)], None, "untested"
        )
        if model != "mfcc":
            mfcc = [Condition("mfcc", LEAVE_ONE_OUT)]
            yield Hypothesis(f"{LEAVE_ONE_OUT}: {model} less mfcc", unseen, mfcc, None, "untested")


def _iter_speaker_hypotheses(results: Results, regime: str) -> Iterator[Hypothesis]:
    """Compare `tphn` with `phn` per speaker, as the paper does. Without phones, compare regimes instead."""
    description, first, second = "tphn less phn", Condition("tphn", regime), Condition("phn", regime)
    if first not in results.conditions or second not in results.conditions:
        description = "fine-tuned less subject-dependent mfcc"
        first, second = Condition("mfcc", regime), Condition("mfcc", SUBJECT_DEPENDENT)
    if first != second and first in results.conditions:
        for speaker in results.list_speakers(first):
            yield Hypothesis(f"{speaker}: {description}", [first], [second], None, "untested", speaker)


def add_speaker_boxplots(report: Report, panels: dict[str, dict[str, Condition]]) -> None:
    """Add box plots of CC per speaker. `panels` maps a subplot title to {legend label: condition}."""
    results = report.results
    labels = list(dict.fromkeys(label for conditions in panels.values() for label in conditions))
    speakers = sorted({speaker for c in results.conditions for speaker in results.list_speakers(c)})
    width = max(7, 1.5 + 0.14 * len(speakers) * (len(labels) + 1))
    figure = Figure((width, 0.8 + 2.6 * len(panels)), layout="constrained")
    grid = figure.subplots(len(panels), sharex=True, sharey=True, squeeze=False)[:, 0]
    for axes, (title, conditions) in zip(grid, panels.items(), strict=True):
        for label, condition in conditions.items():
            scored_speakers, index = results.list_speakers(condition), labels.index(label)
            scores = [
                compute_nanmean(results.get_scores(condition, s)["cc"], axis=1) for s in scored_speakers
            ]
            offset = (index - (len(labels) - 1) / 2) / (len(labels) + 1)
            axes.boxplot(
                [cc[np.isfinite(cc)] for cc in scores],
                positions=[speakers.index(speaker) + offset for speaker in scored_speakers],
                widths=0.8 / (len(labels) + 1),
                manage_ticks=False,
                patch_artist=True,
                boxprops={"facecolor": f"C{index}"},
                medianprops={"color": "k"},
                flierprops={"markersize": 3},
            )
        axes.set_title(title, size=10, parse_math=False)
        axes.set(ylabel="CC", xlim=(-0.5, len(speakers) - 0.5))
        axes.set_xticks(range(len(speakers)), speakers, parse_math=False, rotation=90 * (len(speakers) > 12))
    handles = [Patch(facecolor=f"C{index}", label=label) for index, label in enumerate(labels)]
    figure.legend(handles=handles, loc="outside upper center", ncols=len(labels), frameon=False)
    report.add_figure(
        figure, "speakers.png", "Each box is the distribution over a speaker's test utterances."
    )


def _add_attention_figure(report: Report, condition: Condition) -> None:
    runner, run = report.runner, report.results.runs[condition][0]
    report.add_text("## Attention (figure 5)")
    if not report.check_models([run]):
        return
    example = min(runner.get_examples(run)["test"], key=len)
    phone_ids, _ = next(extract_phone_sequences(collate_examples([example], [0], 0.0)))
    model = runner.load_model(run, condition)
    model.name = "phn"
    utterance = runner.dataset.utterances[example.speaker, example.name]
    recording, phones = utterance.load(), [PHONES[phone_id] for phone_id in phone_ids]
    target = Trajectory(recording.track, units=utterance.units, model=utterance.labelled_by)
    try:
        figure = plot_attention(
            model, utterance.text, phones, measured=target, boundaries=recording.phones or ()
        )
    except InputError as error:
        report.add_text(f"Plotting failed: {escape_markdown(error)}")
    else:
        name = escape_markdown(f"{example.speaker}/{example.name}")
        caption = f"The {condition.regime} `phn` on {name}, its shortest test utterance."
        report.add_figure(figure, "attention.png", caption)


def add_sections(report: Report) -> None:
    results, rows = report.results, []
    conditions = sorted(results.conditions, key=lambda c: (MODELS.index(c.model), REGIMES.index(c.regime)))
    for condition in conditions:
        summary = results.get_summary(condition)
        rmse, cc = REGIME_SCORES[condition.model].get(condition.regime, (None, None))
        rmse_cells = format_score(summary, "rmse"), format_number(rmse and rmse / TARGET_SD)
        rows.append(
            [condition.model, condition.regime, format_score(summary), format_number(cc), *rmse_cells]
        )
    header = ["Model", "Regime", "CC", "Published CC", "RMSE", "Published RMSE, halved"]
    report.add_table("Scores (table 2)", header, rows)
    report.add_text(
        "The authors' targets have an SD of 2 and these an SD of 1, so their RMSE is halved here."
    )
    if phn_conditions := results.select_conditions(model="phn"):
        ratios = (f"{results.get_summary(c)['length_ratio']:.2f} ({c.regime})" for c in phn_conditions)
        report.add_text(
            "`phn` is scored after DTW, as in the paper. DTW removes timing error, so its CC is inflated relative "
            f"to the other models. Ratio of predicted to target length: {', '.join(ratios)}."
        )
    panels = {regime: {c.model: c for c in conditions if c.regime == regime} for regime in REGIMES}
    if len({condition.model for condition in conditions}) == 1:
        panels = {conditions[0].model: {condition.regime: condition for condition in conditions}}
    report.add_text("## By speaker (figure 4)")
    add_speaker_boxplots(report, {title: panel for title, panel in panels.items() if panel})
    regime = FINE_TUNED if results.select_conditions(regime=FINE_TUNED) else SUBJECT_DEPENDENT
    report.add_comparisons("The paper's findings", _iter_hypotheses(regime))
    report.add_comparisons("Paired tests by speaker", _iter_speaker_hypotheses(results, regime))
    report.add_comparisons("Unseen speakers, which the paper does not test", _iter_unseen_hypotheses())
    if Condition("phn", regime) in conditions:
        _add_attention_figure(report, Condition("phn", regime))


EXPERIMENT = Experiment(
    f"Inputs and regimes, after {SINGH_2020}", MODELS, list_groups, add_sections, get_regime_cc
)
