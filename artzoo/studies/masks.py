"""Six attention masks by chunk size: figures 5 and 6 of Udupa 2022."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from matplotlib.figure import Figure

from artzoo.networks.masks import MASKS
from artzoo.studies.grid import NO_MEMORY, Condition, ConditionGroup
from artzoo.studies.markdown import Experiment, Report, format_number, format_score
from artzoo.studies.model_configs import count_parameters
from artzoo.studies.published import UDUPA_2022, get_streaming_cc
from artzoo.studies.results import Hypothesis, Results

CHUNKED_MODELS, BASELINE_MODELS = ("sic-aai", "sm-aai"), ("t-aai", "ul-aai")
BEST_MASK = "rs-chunk"
CHUNK_INDEPENDENT_MASKS = ("none", "causal")  # training ignores the chunk size, so all sizes share one run


def list_groups(models: Sequence[str], chunks_ms: Sequence[int], regime: str) -> list[ConditionGroup]:
    groups: list[ConditionGroup] = []
    median_ms = chunks_ms[len(chunks_ms) // 2]
    for model in (model for model in reversed(CHUNKED_MODELS) if model in models):
        for mask in reversed(MASKS):
            conditions = [Condition(model, regime, mask, chunk_ms) for chunk_ms in chunks_ms]
            if mask in CHUNK_INDEPENDENT_MASKS:
                groups.append(tuple(sorted(conditions, key=lambda c: c.chunk_ms != median_ms)))
            else:
                groups += [(condition,) for condition in conditions]
    if "sm-aai" in models:
        groups += [(Condition("sm-aai", regime, BEST_MASK, ms, variant=NO_MEMORY),) for ms in chunks_ms]
    return groups + [(Condition(model, regime),) for model in BASELINE_MODELS if model in models]


def build_hypothesis(description: str, first: Condition, second: Condition) -> Hypothesis:
    """Return the hypothesis that `first` outperforms `second`, with the published difference if there is one."""
    first_cc, second_cc = get_streaming_cc(first), get_streaming_cc(second)
    return Hypothesis(description, [first], [second], first_cc and second_cc and first_cc - second_cc)


def iter_chunk_hypotheses(model: str, regime: str, chunks_ms: Sequence[int]) -> Iterator[Hypothesis]:
    """Compare BEST_MASK across chunk sizes and with the baselines."""
    short, long = (Condition(model, regime, BEST_MASK, ms) for ms in (min(chunks_ms), max(chunks_ms)))
    prefix = f"{model}, {BEST_MASK}"
    if short != long:
        yield build_hypothesis(f"{prefix}: {long.chunk_ms} ms outperforms {short.chunk_ms} ms", long, short)
    # In the paper, both chunked models outperform the LSTM at 300 ms and above.
    if chunk_ms := min((ms for ms in chunks_ms if ms >= 300), default=None):
        chunked = Condition(model, regime, BEST_MASK, chunk_ms)
        yield build_hypothesis(
            f"{prefix}, {chunk_ms} ms outperforms ul-aai", chunked, Condition("ul-aai", regime)
        )
    yield build_hypothesis(
        f"t-aai outperforms {prefix}, {long.chunk_ms} ms", Condition("t-aai", regime), long
    )


def _iter_hypotheses(results: Results, chunks_ms: Sequence[int], regime: str) -> Iterator[Hypothesis]:
    def pool_chunks(model: str, *masks: str) -> list[Condition]:
        return [Condition(model, regime, mask, chunk_ms) for mask in masks for chunk_ms in chunks_ms]

    for model in CHUNKED_MODELS:
        masked, best = pool_chunks(model, *MASKS[1:]), pool_chunks(model, BEST_MASK)
        yield Hypothesis(f"{model}: the five masks outperform none", masked, pool_chunks(model, "none"))
        description = f"t-aai outperforms {model} trained with no mask and decoded in chunks"
        yield Hypothesis(description, [Condition("t-aai", regime)], pool_chunks(model, "none"))
        for mask in MASKS[1:-1]:
            yield Hypothesis(f"{model}: {BEST_MASK} outperforms {mask}", best, pool_chunks(model, mask))
        yield from iter_chunk_hypotheses(model, regime, chunks_ms)
    with_memory, without_memory = pool_chunks("sm-aai", *MASKS), pool_chunks("sic-aai", *MASKS)
    yield Hypothesis("memory improves CC: sm-aai outperforms sic-aai", with_memory, without_memory)
    for mask in MASKS:
        description = f"{mask}: sm-aai outperforms sic-aai"
        yield Hypothesis(description, pool_chunks("sm-aai", mask), pool_chunks("sic-aai", mask))
    best = pool_chunks("sm-aai", BEST_MASK)
    description = f"memory improves CC at equal size: sm-aai outperforms its {NO_MEMORY} variant, {BEST_MASK}"
    yield Hypothesis(description, best, [replace(condition, variant=NO_MEMORY) for condition in best])
    lstm = Condition("ul-aai", regime)
    yield Hypothesis(
        f"sm-aai, {BEST_MASK}, 200 ms outperforms ul-aai",
        [Condition("sm-aai", regime, BEST_MASK, 200)],
        [lstm],
    )
    at_600_ms = results.select_conditions(model="sm-aai", chunk_ms=600, variant=None)
    if masked := [condition for condition in at_600_ms if condition.mask != "none"]:
        worst = min(masked, key=lambda condition: results.get_summary(condition)["cc"])
        description = f"sm-aai, 600 ms: even the worst mask (here {worst.mask}) outperforms ul-aai"
        yield Hypothesis(description, [worst], [lstm])
    yield build_hypothesis("t-aai outperforms ul-aai", Condition("t-aai", regime), lstm)


def _plot_cc_by_chunk(results: Results, model: str, chunks_ms: Sequence[int]) -> Figure:
    figure = Figure((7, 4.2), layout="constrained")
    axes = figure.subplots()
    for index, mask in enumerate(MASKS):
        conditions = results.select_conditions(model=model, mask=mask, variant=None)
        conditions.sort(key=lambda c: c.chunk_ms or 0)
        summaries = [results.get_summary(condition) for condition in conditions]
        cc, low, high = (np.array([s[key] for s in summaries], float) for key in ("cc", "cc_low", "cc_high"))
        x = np.array([c.chunk_ms for c in conditions]) + 5 * (index - 2.5)  # offset the error bars
        errors = np.abs([cc - low, high - cc])
        axes.errorbar(x, cc, errors, color=f"C{index}", marker="osD^vP"[index], elinewidth=0.7, label=mask)
    for baseline, linestyle in zip(BASELINE_MODELS, ("--", ":"), strict=True):
        for condition in results.select_conditions(model=baseline):
            axes.axhline(results.get_summary(condition)["cc"], color="k", linestyle=linestyle, label=baseline)
    axes.set(xlabel="chunk (ms)", ylabel="CC", xticks=chunks_ms, title=model)
    figure.legend(loc="outside right center", frameon=False)
    return figure


def _add_size_table(report: Report, regime: str) -> None:
    results, runner, rows = report.results, report.runner, []
    for model, variant in (("sic-aai", None), ("sm-aai", NO_MEMORY), ("sm-aai", None)):
        conditions = [
            Condition(model, regime, BEST_MASK, ms, variant=variant) for ms in runner.scale.chunks_ms
        ]
        overrides = (
            runner.get_network_overrides(results.runs[conditions[0]][0])
            if conditions[0] in results.runs
            else None
        )
        if overrides is not None:
            count = count_parameters(runner.model_configs[model].architecture, overrides)
            cells = [
                format_score(results.get_summary(c)) if c in results.conditions else "" for c in conditions
            ]
            rows.append([", ".join(filter(None, (model, variant))), f"{count:,}", *cells])
    if rows:
        header = [f"CC with {BEST_MASK}", "Parameters", *(f"{ms} ms" for ms in runner.scale.chunks_ms)]
        report.add_table("Memory and network size", header, rows)
        report.add_text(
            f"The paper's `sic-aai` is smaller than its `sm-aai`. The {NO_MEMORY} variant has the size of `sm-aai`: "
            "the memory layers are moved into the encoder and decoder, which see one chunk."
        )


def add_sections(report: Report) -> None:
    results, chunks_ms = report.results, report.runner.scale.chunks_ms
    regime = results.conditions[0].regime
    scores = {condition: format_score(results.get_summary(condition)) for condition in results.conditions}
    for model, figure_number in zip(CHUNKED_MODELS, (5, 6), strict=True):
        if not results.select_conditions(model=model):
            continue
        grid = {mask: [Condition(model, regime, mask, chunk_ms) for chunk_ms in chunks_ms] for mask in MASKS}
        rows = [[mask, *(scores.get(condition, "") for condition in grid[mask])] for mask in MASKS]
        columns = ([c for c in column if c in scores] for column in zip(*grid.values(), strict=True))
        best = (max(column, key=lambda c: results.get_summary(c)["cc"], default=None) for column in columns)
        rows.append(["highest", *(str(condition.mask) if condition else "" for condition in best)])
        if any(published_cc := [format_number(get_streaming_cc(c)) for c in grid[BEST_MASK]]):
            rows.append([f"{BEST_MASK}, published", *published_cc])
        header = ["CC by mask", *(f"{chunk_ms} ms" for chunk_ms in chunks_ms)]
        report.add_table(f"{model} (figure {figure_number})", header, rows)
        figure = _plot_cc_by_chunk(results, model, chunks_ms)
        report.add_figure(figure, f"{model}.png", "Error bars are 95% confidence intervals.")
    _add_size_table(report, regime)
    if baselines := [condition for condition in scores if condition.model in BASELINE_MODELS]:
        rows = [[c.model, scores[c], format_number(get_streaming_cc(c))] for c in baselines]
        report.add_table("Baselines", ["Model", "CC", "Published CC"], rows)
    report.add_text(
        "The paper does not tabulate its figures 5 and 6, so only the values in its text are shown. Its streaming "
        "scores include look-ahead and these do not: the `streaming` study measures the effect. A difference with "
        "no chunk size is the mean over all chunk sizes."
    )
    report.add_comparisons("The paper's findings", _iter_hypotheses(results, chunks_ms, regime))


EXPERIMENT = Experiment(
    f"Attention masks, after {UDUPA_2022}",
    CHUNKED_MODELS + BASELINE_MODELS,
    list_groups,
    add_sections,
    get_streaming_cc,
    chunks_ms=tuple(range(200, 1001, 100)),
)
