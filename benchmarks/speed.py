"""Print the table of docs/performance.md: artzoo's speed against baseline systems and goals.

    python benchmarks/speed.py [SPEECH] [--rows stream live ...]

The `gpu` row imports neither lightning, transformers nor onnxruntime.
"""

from timing import SAMPLE_RATE, BenchmarkSession, format_duration, load_exported, print_table, run_stream  # isort: skip

import os
import sys
from functools import cache, partial
from itertools import islice

import numpy as np
import soundfile
import torch

import artzoo
from artzoo.audio.io import read_audio
from artzoo.core.parallel import count_cores
from artzoo.zoo.catalogue import PACKAGE_DIRECTORY, find_entry

HEADINGS = ("Model", "CC", "Workload", "PyTorch", "ONNX", "ONNX int8", "Baseline", "Speed-up", "Goal")
SCORE_KEY = "msak0_test"
DEMO_PATH = PACKAGE_DIRECTORY / "assets" / "demo.flac"
CLIP_MODEL, CLIP_COUNT, GPU_HOURS = "t-aai", 3000, 10
MEAN_CLIP_SECONDS, DISTINCT_CLIP_COUNT = 4, 100
PREDICT_GOALS = {"sm-aai-600ms": 200, "t-aai": 60, "w2v-aai": 2}
OTHER_MODELS = ("live-aai", "sic-aai-600ms", "ul-aai", "mfcc", "mfcc-tphn", "tphn", "phn")
PREDICT_BLOCK_MS = 1800  # of a streaming model's ONNX file
SPARC_SECONDS = 4


@cache
def load_speech(session):
    paths = [utterance.audio for utterance in islice(session.utterances, 30)] or [DEMO_PATH]
    return np.concatenate([read_audio(path) for path in paths])


def get_speech(session, seconds):
    return np.resize(load_speech(session), round(seconds * SAMPLE_RATE))


def write_wav(session, name, samples):
    soundfile.write(path := session.directory / f"{name}.wav", samples, SAMPLE_RATE)
    return path


def format_ratio(ratio):
    return f"{ratio:.0f}x" if ratio >= 10 else f"{ratio:.1f}x"


def build_row(name, workload, times, baseline, ratio, goal=None):
    """`times` has up to three cells, for the runtimes in HEADINGS. `ratio` is None if nothing was measured."""
    score = find_entry(name).scores.get(SCORE_KEY)
    goal_cell = f"{goal}x" + (": missed" if ratio and ratio < goal else "") if goal else ""
    cells = f"`{name}`", f"{score:.3f}" if score else "-", workload, *[*times, "", ""][:3], baseline
    return *cells, format_ratio(ratio) if ratio else "not measured", goal_cell


def build_rate_row(name, workload, rates, baseline_name, baseline_rate, goal=None):
    """Compare the fastest of `rates`, in seconds per second of audio."""
    times = [f"{format_duration(rate)}/s" for rate in rates]
    baseline = f"{baseline_name}, {format_duration(baseline_rate)}/s"
    return build_row(name, workload, times, baseline, baseline_rate / min(rates), goal)


def load_runtimes(session, name, block_ms=None):
    """Return the torch model and, if it can be exported, its two ONNX files."""
    model = artzoo.load(name)
    if model.architecture.phones:
        return [model]
    block_ms = block_ms if find_entry(name).latency else None
    return [model, *(load_exported(model, session.directory, block_ms, int8) for int8 in (False, True))]


def benchmark_streaming(session, name, block_ms, seconds, baseline_name, baseline, baseline_seconds, goal):
    samples, block_size = get_speech(session, seconds), block_ms * SAMPLE_RATE // 1000
    runners = [partial(run_stream, model, samples, block_size) for model in load_runtimes(session, name)]
    *times, baseline_time = session.measure_interleaved(
        *runners, baseline(get_speech(session, baseline_seconds))
    )
    rates, workload = np.divide(times, seconds), f"`stream`, {block_ms} ms blocks"
    yield build_rate_row(name, workload, rates, baseline_name, baseline_time / baseline_seconds, goal)


def benchmark_stream(session):
    from baselines import build_sm_aai_runner

    return benchmark_streaming(session, "sm-aai-600ms", 100, 30, "SM-AAI", build_sm_aai_runner, 3, goal=80)


def benchmark_live(session):
    from baselines import build_ul_aai_runner

    return benchmark_streaming(session, "live-aai", 10, 4, "UL-AAI", build_ul_aai_runner, 4, goal=4)


def build_predict_runner(model, samples):
    """Return a function that predicts about a minute, and the exact duration. Alignment is not included."""
    text = DEMO_PATH.with_suffix(".txt").read_text()
    phones = [(index / 10, (index + 1) / 10, "AA") for index in range(600)]
    run_predict = partial(model.predict, samples, SAMPLE_RATE, phones=phones)
    if model.is_autoregressive:
        run_predict = partial(model.predict, text=text * 20)
        return run_predict, len(run_predict()) / 100
    return run_predict, len(samples) / SAMPLE_RATE


def benchmark_predict(session, names=PREDICT_GOALS):
    from baselines import build_sparc_runner

    samples, run_sparc = get_speech(session, 60), build_sparc_runner(get_speech(session, SPARC_SECONDS))
    for name in names:
        models = load_runtimes(session, name, PREDICT_BLOCK_MS)
        runners, durations = zip(*(build_predict_runner(model, samples) for model in models), strict=True)
        rounds = 1 if name == "w2v-aai" else 5 if name in PREDICT_GOALS else 3
        *times, baseline = session.measure_interleaved(*runners, run_sparc, rounds=rounds)
        rates, goal = np.divide(times, durations), PREDICT_GOALS.get(name)
        build_predict_row = partial(build_rate_row, name, "`predict`, a minute")
        if name == "w2v-aai":  # its goal is for the torch model
            yield build_predict_row(rates[:1], "SPARC", baseline / SPARC_SECONDS, goal)
            goal = None
        yield build_predict_row(rates, "SPARC", baseline / SPARC_SECONDS, goal)


def benchmark_start(session):
    exported = load_exported(artzoo.load(CLIP_MODEL), session.directory)
    command = "-m", "artzoo", "predict", write_wav(session, "clip", get_speech(session, 4)), "-m"
    commands = (*command, CLIP_MODEL), (*command, exported.path), ("-c", "import torch")
    runs = [[session.run_python(*command) for command in commands] for _ in range(3)]
    usages = [np.median(column, axis=0) for column in zip(*runs, strict=True)]
    *times, baseline = (f"{format_duration(seconds)}, {megabytes:.0f} MB" for seconds, megabytes in usages)
    workload, ratio = "`artzoo predict`, one clip, cold", usages[2][0] / usages[1][0]
    yield build_row(CLIP_MODEL, workload, times, f"`import torch`, {baseline}", ratio, goal=3)


def write_clips(session, name, count):
    """Write `count` clips of 2 to 6 s. Most are hard links, which saves time and disk space."""
    (directory := session.directory / name).mkdir()
    durations = np.random.default_rng(0).permutation(
        np.linspace(-2, 2, DISTINCT_CLIP_COUNT) + MEAN_CLIP_SECONDS
    )
    for index in range(count):
        if index < len(durations):
            write_wav(session, f"{name}/{index}", get_speech(session, durations[index]))
        else:
            os.link(directory / f"{index % len(durations)}.wav", directory / f"{index}.wav")
    return directory


def time_directory(session, directory, *options):
    output = session.directory / f"{directory.name}{''.join(options)}"
    usage = session.run_artzoo("predict", directory, "-m", CLIP_MODEL, "-o", output, *options, wall=True)
    print(f"{directory.name} {' '.join(options)}: {usage.seconds:.2f} s", file=sys.stderr)
    return usage.seconds


def benchmark_jobs(session):
    directory = write_clips(session, "clips", CLIP_COUNT)
    measured, baseline = (time_directory(session, directory, f"--jobs={jobs}") for jobs in (2, 1))
    workload, baseline_cell = f"{CLIP_COUNT:,} clips, `--jobs 2`", f"`--jobs 1`, {format_duration(baseline)}"
    yield build_row(
        CLIP_MODEL, workload, [format_duration(measured)], baseline_cell, baseline / measured, 1.7
    )


def benchmark_gpu(session):
    workload = f"{GPU_HOURS} hours of clips on one GPU"
    if not torch.cuda.is_available():
        yield build_row(CLIP_MODEL, workload, [""], "one CPU core", None, goal=10)
        return
    clip_count = GPU_HOURS * 3600 // MEAN_CLIP_SECONDS
    measured = time_directory(session, write_clips(session, "hours", clip_count), "--device=cuda")
    # The startup time is paid once, so the baseline is the line through two subsets.
    counts = 2, DISTINCT_CLIP_COUNT * 4
    times = [time_directory(session, write_clips(session, f"subset{n}", n), "--jobs=1") for n in counts]
    baseline = np.polyval(np.polyfit(counts, times, 1), clip_count)
    workload += f" ({torch.cuda.get_device_name()}, {count_cores()} cores)"
    baseline_cell = f"one CPU core, {baseline:.0f} s, extrapolated from {counts[1]} clips"
    yield build_row(CLIP_MODEL, workload, [format_duration(measured)], baseline_cell, baseline / measured, 10)


def benchmark_finetune(session):
    from artzoo.training.synthetic import write_corpus

    workload, name = "`artzoo finetune`, 50 s of EMA, 2 threads", "sm-aai-600ms"
    if not session.previous_checkout:
        yield build_row(name, workload, [""], "0.1.0", None, goal=1.5)
        return
    corpus = write_corpus(session.directory / "corpus", speakers=1, sentences=30)
    next(corpus.glob("*/sensors.yaml")).unlink()  # 0.1.0 rejects its offset_ms
    measured, baseline = (
        session.run_artzoo(
            *("finetune", corpus, "-m", name, "-o", session.directory / f"finetuned{index}"),
            wall=True,
            thread_count=2,
            directory=checkout,
        ).seconds
        for index, checkout in enumerate((PACKAGE_DIRECTORY.parent, session.previous_checkout))
    )
    yield build_row(
        name,
        workload,
        [format_duration(measured)],
        f"0.1.0, {format_duration(baseline)}",
        baseline / measured,
        1.5,
    )


BENCHMARKS = {
    "stream": benchmark_stream,
    "live": benchmark_live,
    "predict": benchmark_predict,
    "others": partial(benchmark_predict, names=OTHER_MODELS),
    "start": benchmark_start,
    "jobs": benchmark_jobs,
    "gpu": benchmark_gpu,
    "finetune": benchmark_finetune,
}

if __name__ == "__main__":
    session = BenchmarkSession(__doc__, BENCHMARKS)
    torch.manual_seed(0)
    print_table(HEADINGS, (row for name in session.rows for row in BENCHMARKS[name](session)))
    session.print_environment()
