"""CC by channel, speed and the effect of look-ahead: tables 2 and 3 and figure 7 of Udupa 2022."""

import itertools
import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch
from matplotlib.figure import Figure

from artzoo.core.constants import CHANNELS, FRAME_RATE, HOP_LENGTH, SAMPLE_RATE
from artzoo.models import Model, build_model
from artzoo.models.streaming import StreamingModel
from artzoo.studies.dataset import get_key
from artzoo.studies.grid import ALL, CONVOLUTIONS, NORMALISATION, SMOOTHING, Condition, ConditionGroup
from artzoo.studies.markdown import Experiment, Report, escape_markdown, format_number, format_score
from artzoo.studies.masks import BEST_MASK, build_hypothesis, iter_chunk_hypotheses
from artzoo.studies.published import CHANNEL_CC, REAL_TIME_FACTORS, UDUPA_2022, get_streaming_cc
from artzoo.studies.results import Hypothesis
from artzoo.studies.scores import predict_examples
from artzoo.viz.channels import plot_channels

MODELS = ("ul-aai", "sm-aai", "t-aai")
LOOK_AHEAD_DESCRIPTIONS = {
    SMOOTHING: "a zero-phase 7 Hz filter",
    NORMALISATION: "MFCC normalised over the utterance",
    CONVOLUTIONS: "convolutions that cross the mask in training",
    ALL: "all three",
}
BENCHMARK_SECONDS, PLOT_SECONDS = 3, 4
LONG_BENCHMARK_FACTOR = 2.5  # within the 8 s window of `t-aai`
BOUNDARY_EXAMPLE_COUNT = 6
PREFERRED_CHANNELS = ("TTy", "LLy")


def list_groups(models: Sequence[str], chunks_ms: Sequence[int], regime: str) -> list[ConditionGroup]:
    groups: list[ConditionGroup] = []
    for chunk_ms in chunks_ms if "sm-aai" in models else ():
        causal_condition = Condition("sm-aai", regime, BEST_MASK, chunk_ms)
        ablations = (NORMALISATION, CONVOLUTIONS, ALL) if chunk_ms == min(chunks_ms) else (ALL,)
        groups += [(causal_condition, replace(causal_condition, look_ahead=SMOOTHING))]
        groups += [(replace(causal_condition, look_ahead=look_ahead),) for look_ahead in ablations]
    return groups + [(Condition(model, regime),) for model in ("ul-aai", "t-aai") if model in models]


def get_published_cc(condition: Condition) -> float | None:
    return get_streaming_cc(condition) if condition.look_ahead in (None, ALL) else None


def _format_label(condition: Condition) -> str:
    return condition.model + (f", {condition.chunk_ms} ms" if condition.chunk_ms else "")


def _run_inference(model: Model, audio: np.ndarray) -> None:
    if not isinstance(model, StreamingModel):
        model.predict(audio, SAMPLE_RATE)
        return
    stream, block_size = model.stream(SAMPLE_RATE), model.chunk * HOP_LENGTH
    for start in range(0, len(audio), block_size):
        stream.push(audio[start : start + block_size])
    stream.flush()


def measure_real_time_factor(model: Model, audio: np.ndarray) -> float:
    """Return single-thread CPU seconds per second of `audio`. A streaming model gets one chunk per call."""
    thread_count = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        _run_inference(model, audio[: SAMPLE_RATE // 10])  # warm-up
        start_time = time.thread_time()
        _run_inference(model, audio)
        return (time.thread_time() - start_time) * SAMPLE_RATE / len(audio)
    finally:
        torch.set_num_threads(thread_count)


def _add_channel_table(report: Report, conditions: Sequence[Condition]) -> None:
    summaries = {condition: report.results.get_summary(condition) for condition in conditions}
    channels = [name for name in CHANNELS if summaries[conditions[0]][f"cc_{name}"] is not None]
    rows = []
    for condition, summary in summaries.items():
        cells = [format_number(summary[f"cc_{name}"]) for name in channels]
        rows.append([_format_label(condition), *cells, format_score(summary)])
        if published := CHANNEL_CC.get((condition.model, condition.chunk_ms)):
            values = [published[CHANNELS.index(name)] for name in channels]
            mean = published[-1] if len(channels) == len(CHANNELS) else sum(values) / len(values)
            rows.append(["*published*", *(f"*{cc:.3f}*" for cc in (*values, mean))])
    report.add_table("CC by articulator (table 2)", ["Model", *channels, "Mean"], rows)
    if len(channels) < len(CHANNELS):
        report.add_text("The published means are recomputed over the channels shown.")


def _add_speed_table(report: Report, conditions: Sequence[Condition]) -> None:
    runner, rows = report.runner, []
    speech = runner.dataset.utterances[get_key(runner.dataset.scorable[0])].load().audio
    for condition in conditions:
        chunk = condition.chunk_frames or 1  # use whole chunks, so that padding is not timed
        audio, long_audio = (
            np.resize(speech, math.ceil(seconds * FRAME_RATE / chunk) * chunk * HOP_LENGTH)
            for seconds in (BENCHMARK_SECONDS, LONG_BENCHMARK_FACTOR * BENCHMARK_SECONDS)
        )
        # Speed is independent of the weights, so untrained networks suffice.
        architecture = runner.model_configs[condition.model].architecture
        trained = architecture.network | runner.get_network_overrides(report.results.runs[condition][0])
        published = architecture.network | ({"chunk": chunk} if condition.chunk_frames else {})
        model = build_model(replace(architecture, network=published)).eval()
        full_size_rtf, long_rtf = (
            measure_real_time_factor(model, samples) for samples in (audio, long_audio)
        )
        rtf = full_size_rtf
        if trained != published:
            rtf = measure_real_time_factor(build_model(replace(architecture, network=trained)).eval(), audio)
        report.extra_columns[condition] = {
            "rtf": rtf,
            "rtf_at_published_size": full_size_rtf,
            "rtf_on_long_audio": long_rtf,
        }
        factors = rtf, full_size_rtf, long_rtf, REAL_TIME_FACTORS.get((condition.model, condition.chunk_ms))
        rows.append(
            [_format_label(condition), *("" if value is None else f"{value:.4f}" for value in factors)]
        )
    header = [
        "Model",
        "As trained",
        "At the published size",
        f"The same, {LONG_BENCHMARK_FACTOR}x the audio",
        "Published",
    ]
    report.add_table("Real-time factors (table 3)", header, rows)
    report.add_text(
        f"These are CPU time on one thread, not wall time, for about {BENCHMARK_SECONDS} s of audio, including "
        "feature extraction. Streams get one chunk per call, and `ul-aai` one frame. The published factors were "
        "measured on a GPU with a batch size of 20. The paper finds `ul-aai` fastest and `sm-aai` slower than `t-aai`, "
        "and expects only the baselines to slow down on longer audio."
    )


def compute_boundary_ratio(trajectories: Sequence[np.ndarray], chunk_frames: int) -> float | None:
    """Return the mean absolute frame difference across chunk boundaries, divided by that within chunks."""
    steps = np.concatenate([np.abs(np.diff(values, axis=0)) for values in trajectories])
    is_boundary = np.concatenate([np.arange(1, len(values)) % chunk_frames == 0 for values in trajectories])
    if not np.isfinite(steps[is_boundary]).any() or is_boundary.all():
        return None
    return float(np.nanmean(steps[is_boundary]) / np.nanmean(steps[~is_boundary]))


def _add_boundary_table(report: Report, chunked: Condition) -> None:
    runner, run = report.runner, report.results.runs[chunked][0]
    examples = runner.get_examples(run)["test"]
    examples = examples[:: math.ceil(len(examples) / BOUNDARY_EXAMPLE_COUNT)]
    trajectories = {"target": [example.target for example in examples]}
    for label, look_ahead in ((_format_label(chunked), None), ("the same, smoothed", SMOOTHING)):
        model = runner.load_model(run, replace(chunked, look_ahead=look_ahead))
        trajectories[label] = predict_examples(model, examples)
    rows = [
        [label, format_number(compute_boundary_ratio(values, chunked.chunk_frames or 1))]
        for label, values in trajectories.items()
    ]
    report.add_table(
        "Discontinuities (section 5.5)", ["Trajectory", "Step at a boundary / step within a chunk"], rows
    )
    report.add_text(
        f"Mean absolute differences of consecutive frames, in {len(examples)} test utterances. The paper finds "
        "discontinuities, a ratio above 1, which the filter removes."
    )


def _add_trajectory_figure(report: Report, conditions: Sequence[Condition]) -> None:
    runner, runs = report.runner, report.results.runs
    plotted = [condition for condition in conditions if not condition.chunk_ms]
    if chunked := next((condition for condition in conditions if condition.chunk_ms), None):
        plotted += [chunked, replace(chunked, look_ahead=SMOOTHING)]
    report.add_text("## Trajectories (figure 7)")
    if not report.check_models(runs[condition][0] for condition in plotted):
        return
    example = runner.get_examples(runs[conditions[0]][0])["test"][0]
    valid_indices = np.flatnonzero(np.isfinite(example.target).any(axis=0))
    indices = sorted(valid_indices, key=lambda index: CHANNELS[index] not in PREFERRED_CHANNELS)[:2]
    channels, target = [CHANNELS[i] for i in indices], example.target[: PLOT_SECONDS * FRAME_RATE, indices]
    figure = Figure((9, 1 + 1.6 * len(plotted)), layout="constrained")
    for condition, subfigure in zip(
        plotted, figure.subfigures(len(plotted), squeeze=False)[:, 0], strict=True
    ):
        (values,) = predict_examples(runner.load_model(runs[condition][0], condition), [example])
        subfigure.suptitle(_format_label(condition) + (", smoothed" if condition.look_ahead else ""), size=9)
        chunk = condition.chunk_frames or len(target)
        for axes in plot_channels(
            subfigure, channels, target, {"predicted": values[:, indices]}, legend=False
        ):
            for chunk_boundary in range(chunk, len(target), chunk):
                axes.axvline((chunk_boundary - 0.5) / FRAME_RATE, color="k", lw=0.5, linestyle=":")
    name = escape_markdown(f"{example.speaker}/{example.name}")
    caption = (
        f"{name}, the first test utterance, as z-scores. Predictions are orange, chunk boundaries dotted."
    )
    report.add_figure(figure, "trajectories.png", caption)
    if chunked:
        _add_boundary_table(report, chunked)


def _iter_channel_hypotheses(chunked: Condition, lstm: Condition) -> Iterator[Hypothesis]:
    first, second = (CHANNEL_CC.get((c.model, c.chunk_ms)) for c in (chunked, lstm))
    for index, channel in enumerate(CHANNELS):
        published = first[index] - second[index] if first and second else None
        if channel == "ULy":
            yield Hypothesis(
                "ULy: sm-aai is no different from ul-aai",
                [chunked],
                [lstm],
                published,
                "equal",
                channel=channel,
            )
        else:
            yield Hypothesis(
                f"{channel}: sm-aai outperforms ul-aai", [chunked], [lstm], published, channel=channel
            )


def add_sections(report: Report) -> None:
    conditions = sorted(
        report.results.select_conditions(look_ahead=None), key=lambda c: MODELS.index(c.model)
    )
    if not conditions:
        return
    _add_channel_table(report, conditions)
    _add_speed_table(report, conditions)
    _add_trajectory_figure(report, conditions)
    regime = conditions[0].regime
    hypotheses = [
        *iter_chunk_hypotheses("sm-aai", regime, report.runner.scale.chunks_ms),
        build_hypothesis("t-aai outperforms ul-aai", Condition("t-aai", regime), Condition("ul-aai", regime)),
    ]
    chunked = [condition for condition in conditions if condition.chunk_ms]
    for short, long in itertools.pairwise(chunked if len(chunked) > 2 else ()):
        hypotheses.append(
            build_hypothesis(f"{_format_label(long)} outperforms {short.chunk_ms} ms", long, short)
        )
    report.add_comparisons("The paper's findings", hypotheses)
    if chunked:
        heading = f"{_format_label(chunked[0])} against ul-aai, by articulator (section 5.4)"
        report.add_comparisons(heading, _iter_channel_hypotheses(chunked[0], Condition("ul-aai", regime)))
    hypotheses = [
        Hypothesis(
            f"{_format_label(c)}: {description}", [replace(c, look_ahead=key)], [c], expected="untested"
        )
        for c in conditions
        for key, description in LOOK_AHEAD_DESCRIPTIONS.items()
    ]
    report.add_comparisons("Effect of look-ahead", hypotheses)
    if report.results.select_conditions(look_ahead=SMOOTHING):
        report.add_text(
            "Each row is the gain over the same model without that look-ahead. The authors' code uses all three, "
            "so their published streaming scores are non-causal. The other tables use none of them."
        )


EXPERIMENT = Experiment(
    f"Streaming, after {UDUPA_2022}",
    MODELS,
    list_groups,
    add_sections,
    get_published_cc,
    chunks_ms=(300, 600, 1000),
    report_seconds=24,
)
