"""Check the costs that must stay small: push latency, long files, per-file overhead and data loading.

python benchmarks/overheads.py [SPEECH] [--rows pushes hour ...]
"""

from timing import SAMPLE_RATE, BenchmarkSession, format_duration, print_table  # isort: skip

import contextlib
import io
from functools import partial
from pathlib import Path

import numpy as np
from lightning import Callback
from speed import get_speech, write_wav

import artzoo
from artzoo.cli import main as artzoo_command
from artzoo.training.synthetic import write_corpus

RECIPE_DIRECTORY = Path(__file__).parents[1] / "recipes" / "zoo"
CLIP_COUNT = 2000
FIT_STEPS = 40


def format_goal(goal, is_met):
    return f"{goal}: {'met' if is_met else 'missed'}"


def benchmark_pushes(session):
    model = artzoo.load("live-aai")
    push, blocks = model.stream(SAMPLE_RATE).push, get_speech(session, 60).reshape(6000, -1)
    times = np.array([session.measure_seconds(partial(push, block)) for block in blocks])
    median, p99 = map(format_duration, np.quantile(times, [0.5, 0.99]))
    fraction = np.mean(times < 0.001)
    result = f"{fraction:.2%} under", format_goal("99%", fraction >= 0.99)
    yield "`live-aai`, 6,000 pushes", f"median {median}, 99% under {p99}", "1 ms", "", *result


def predict_file(session, name, samples):
    return session.run_artzoo(
        "predict", write_wav(session, name, samples), "-o", session.directory / f"{name}.csv"
    )


def benchmark_hour(session):
    short, long = (predict_file(session, seconds, get_speech(session, seconds)) for seconds in (360, 3600))
    ratio, growth = long.seconds / short.seconds, long.megabytes - short.megabytes
    measured, baseline = (
        f"{format_duration(usage.seconds)}, {usage.megabytes:.0f} MB" for usage in (long, short)
    )
    goal_cell = format_goal("at most 10x and 100 MB more", ratio <= 10 and growth <= 100)
    result = f"{ratio:.1f}x, {growth:+.0f} MB"
    yield "`artzoo predict` on an hour", measured, "six minutes", baseline, result, goal_cell


def benchmark_clips(session):
    ends = np.random.default_rng(0).integers(2 * SAMPLE_RATE, 6 * SAMPLE_RATE, CLIP_COUNT).cumsum()
    samples = get_speech(session, ends[-1] / SAMPLE_RATE)
    (session.directory / "clips").mkdir()
    for index, clip in enumerate(np.split(samples, ends[:-1])):
        write_wav(session, f"clips/{index}", clip)
    arguments = "predict", session.directory / "clips", "-o", session.directory / "trajectories", "--jobs=1"
    measured, baseline = (
        session.run_artzoo(*arguments).seconds,
        predict_file(session, "joined", samples).seconds,
    )
    yield (
        *(f"`artzoo predict` on {CLIP_COUNT:,} clips of 2 to 6 s", format_duration(measured)),
        *("one file of the same total length", format_duration(baseline)),
        *(f"{measured / baseline:.2f}x", format_goal("at most 1.5x", measured <= 1.5 * baseline)),
    )


class StepTimer(Callback):
    """Records step start and end times. The time between steps counts as data loading."""

    clock, timestamps = None, []

    def on_train_batch_start(self, *_, **__):
        StepTimer.timestamps.append(StepTimer.clock())

    on_train_batch_end = on_train_batch_start


def run_silently(*arguments):
    with contextlib.redirect_stdout(io.StringIO()):
        if artzoo_command(list(map(str, arguments))):
            raise RuntimeError(f"artzoo {arguments[0]} failed")


def benchmark_fit(session):
    corpus = write_corpus(session.directory / "corpus", speakers=2, sentences=100)
    for name in ("sm-aai", "live-aai"):
        StepTimer.clock, StepTimer.timestamps = session.clock, []
        run_silently(
            *("fit", "-c", RECIPE_DIRECTORY / f"{name}.yaml", "-o", session.directory / name),
            "--wandb=false",
            *(f"--data.corpus={corpus}", "--data.fractions=[0.8,0.1,0.1]", "--trainer.accelerator=cpu"),
            *(f"--trainer.max_steps={FIT_STEPS}", "--trainer.limit_val_batches=0"),
            f"--trainer.callbacks+={__name__}.StepTimer",
        )
        intervals = np.diff(StepTimer.timestamps[1:])  # from the end of the first step, which is slow
        data_time, step_time = intervals[::2].sum() / (FIT_STEPS - 1), intervals.sum() / (FIT_STEPS - 1)
        yield (
            *(f"`recipes/zoo/{name}.yaml`, data loading", format_duration(data_time)),
            *("a whole step", format_duration(step_time)),
            *(f"{data_time / step_time:.1%}", format_goal("under 10%", data_time < step_time / 10)),
        )


BENCHMARKS = {
    "pushes": benchmark_pushes,
    "hour": benchmark_hour,
    "clips": benchmark_clips,
    "fit": benchmark_fit,
}

if __name__ == "__main__":
    session = BenchmarkSession(__doc__, BENCHMARKS)
    headings = ("Workload", "Time", "Baseline", "Baseline time", "Result", "Goal")
    print_table(headings, (row for name in session.rows for row in BENCHMARKS[name](session)))
    session.print_environment()
