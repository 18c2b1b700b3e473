"""Measure the start-up time and peak memory of `artzoo fit` at two corpus sizes.

    python benchmarks/training_scale.py [--hours 1 10]

The corpus is one synthetic speaker, linked under many names. Its 1.7 s utterances are shorter than real
ones, so the cost per hour is pessimistic. docs/training.md has the table.
"""

from timing import LAUNCHER, print_table  # isort: skip

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import soundfile

from artzoo.training.synthetic import write_corpus

SENTENCE_COUNT = 100
FLAGS = ["--model=artzoo.training.ULAAI", "--model.network={width: 8, layers: 1}", "--wandb=false"]
ONE_STEP = ["--trainer.max_steps=1", "--trainer.limit_val_batches=1"]


def link_corpus(speaker_directory, directory, hours):
    seconds = sum(soundfile.info(path).duration for path in speaker_directory.glob("*.wav"))
    directory.mkdir()
    for index in range(max(round(hours * 3600 / seconds), 1)):
        (directory / f"speaker{index}").symlink_to(speaker_directory)
    return directory


def measure_fit(corpus, flags):
    """Return the wall seconds, the CPU seconds and the peak resident megabytes of any one process."""
    command = [sys.executable, "-m", "artzoo", "fit", *FLAGS, f"--data.corpus={corpus}", *flags]
    command += ["--trainer.accelerator=cpu", f"--trainer.default_root_dir={corpus.parent}"]
    environment = os.environ | {"ARTZOO_CACHE": str(corpus.parent / "cache")}
    output = subprocess.check_output([sys.executable, "-S", "-c", LAUNCHER, *command], env=environment)
    return list(map(float, output.split()))


def measure_corpus(corpus):
    first, second = (measure_fit(corpus, ONE_STEP) for _ in range(2))
    epoch = measure_fit(corpus, ["--trainer.max_epochs=1"])
    return first[0], first[1], second[1], max(first[2], epoch[2])


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--hours", nargs=2, type=float, default=[1, 10], help="default: 1 10")
    small, large = parser.parse_args().hours
    with tempfile.TemporaryDirectory() as directory:
        speaker = write_corpus(Path(directory, "source"), 1, SENTENCE_COUNT) / "speaker1"
        results = [measure_corpus(link_corpus(speaker, Path(directory, f"{h}h"), h)) for h in (small, large)]
    rows = {f"{small:g} h": results[0], f"{large:g} h": results[1]}
    rows["Per added hour"] = [(b - a) / (large - small) for a, b in zip(*results, strict=True)]
    print_table(
        ["Corpus", "First start, wall", "First start, CPU", "Second start, CPU", "Peak memory"],
        ([name, *(f"{s:.1f} s" for s in row[:3]), f"{row[3]:.0f} MB"] for name, row in rows.items()),
    )


if __name__ == "__main__":
    main()
