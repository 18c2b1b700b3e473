"""Peak memory of `artzoo evaluate` against the corpus duration, as the Markdown table of docs/evaluation.md.

The corpus is one speaker, the worst case, whose utterances are links to one recording with distinct texts.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import artzoo
from artzoo.zoo.catalogue import PACKAGE_DIRECTORY
from artzoo.zoo.model_card import format_markdown_table

AUDIO_PATH = PACKAGE_DIRECTORY / "assets" / "demo.flac"


def write_corpus(directory: Path, hours: float) -> int:
    """Return the number of utterances."""
    trajectory = artzoo.load("t-aai").predict(AUDIO_PATH).in_mm()
    # The offset distinguishes the table from a prediction, which `evaluate` rejects.
    artzoo.Trajectory(trajectory.values + 3, units="mm").to_pandas().to_csv(directory / "0.csv")
    count = round(hours * 3600 * trajectory.rate / len(trajectory))
    for index in range(count):
        (directory / f"{index}.flac").symlink_to(AUDIO_PATH)
        (directory / f"{index}.txt").write_text(f"Sentence {index}")
        if index:
            (directory / f"{index}.csv").symlink_to("0.csv")
    return count


def measure_peak_megabytes(corpus: Path) -> float:
    command = [
        sys.executable,
        "-m",
        "artzoo",
        "evaluate",
        corpus,
        "--jobs",
        "1",
        "-o",
        corpus / "report.json",
    ]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"artzoo evaluate failed with wait status {status}.")
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hours", type=float, nargs="+", default=[1, 10])
    rows = []
    for hours in parser.parse_args().hours:
        with tempfile.TemporaryDirectory() as directory:
            count = write_corpus(Path(directory), hours)
            rows.append((f"{hours:g}", f"{count:,}", f"{measure_peak_megabytes(Path(directory)):.0f}"))
    print(format_markdown_table(("Hours", "Utterances", "Peak resident memory (MB)"), rows))


if __name__ == "__main__":
    main()
