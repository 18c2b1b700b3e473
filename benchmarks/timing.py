"""Timing, subprocess and table utilities for speed.py and scaling.py."""

import argparse
import os
import platform
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import chain
from pathlib import Path
from typing import NamedTuple

# Set before numpy and torch load, and inherited by every command.
THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
os.environ.update(dict.fromkeys(THREAD_VARIABLES, "1"))

SAMPLE_RATE = 16_000
# A child inherits its parent's peak RSS, so commands are spawned from this minimal process.
LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
megabytes = usage.ru_maxrss / 1e6 * (1 if sys.platform == "darwin" else 1024)
print(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, megabytes)
sys.exit(status)
"""


class ResourceUsage(NamedTuple):
    seconds: float
    megabytes: float


def list_utterances(directory):
    from artzoo.pretraining.speech_corpus import find_utterances

    return list(chain(*find_utterances([directory]).values()))


class BenchmarkSession:
    """The options, clock and temporary directory of one benchmark run."""

    def __init__(self, description, rows):
        parser = argparse.ArgumentParser(
            description=description, formatter_class=argparse.RawDescriptionHelpFormatter
        )
        parser.add_argument(
            "speech", nargs="?", type=Path, help="a directory in the LibriSpeech, Kaldi or plain layout"
        )
        parser.add_argument("--rows", nargs="+", choices=rows, default=list(rows), help="default: all")
        parser.add_argument("--cpu-time", action="store_true", help="measure CPU time instead of wall time")
        parser.add_argument(
            "--previous", type=Path, metavar="CHECKOUT", help="of 0.1.0, for the finetune row"
        )
        args = parser.parse_args()
        self.previous_checkout = args.previous and args.previous.resolve()
        self.rows, self.cpu_time = args.rows, args.cpu_time
        self.clock = time.process_time if args.cpu_time else time.perf_counter
        self._temporary_directory = tempfile.TemporaryDirectory()
        self.directory = Path(self._temporary_directory.name)
        os.environ["ARTZOO_CACHE"] = str(self.directory / "cache")

        try:
            self.utterances = list_utterances(args.speech) if args.speech else []
        except (ValueError, OSError) as error:
            parser.error(str(error))

    def measure_seconds(self, function):
        start = self.clock()
        function()
        return self.clock() - start

    def measure_interleaved(self, *functions, rounds=5):
        """Return each function's median time after a warm-up. Interleaving equalises background load."""
        times = [[self.measure_seconds(function) for function in functions] for _ in range(1 + rounds)]
        return [statistics.median(column) for column in zip(*times[1:], strict=True)]

    def run_python(self, *arguments, stdin=os.devnull, wall=False, thread_count=1, directory=None):
        """Run Python in `directory`, whose artzoo it then imports. `wall` overrides --cpu-time."""
        environment = os.environ | dict.fromkeys(THREAD_VARIABLES, str(thread_count))
        command = [sys.executable, "-S", "-c", LAUNCHER, sys.executable, *map(str, arguments)]
        with Path(stdin).open("rb") as file:
            process = subprocess.run(
                command, stdin=file, capture_output=True, text=True, env=environment, cwd=directory
            )
        if process.returncode:
            raise RuntimeError(f"python {' '.join(map(str, arguments))} failed:\n{process.stderr}")
        wall_seconds, cpu_seconds, megabytes = map(float, process.stdout.split())
        return ResourceUsage(cpu_seconds if self.cpu_time and not wall else wall_seconds, megabytes)

    def run_artzoo(self, *arguments, **options):
        return self.run_python("-m", "artzoo", *arguments, **options)

    def print_environment(self):
        import torch

        # get_capabilities is absent from older versions of torch.
        processor = getattr(torch.cpu, "get_capabilities", dict)().get("cpu_name", platform.machine())
        names = [name for name in ("torch", "onnxruntime") if name in sys.modules]
        versions = " and ".join(f"{name} {sys.modules[name].__version__}" for name in names)
        print(
            f"\n{'CPU time' if self.cpu_time else 'Wall time'} on {processor} "
            f"({torch.backends.cpu.get_cpu_capability()}), with Python {sys.version.split()[0]}, {versions}."
        )


def print_table(headings, rows):
    for cells in (headings, ["---"] * len(headings)):
        print("|", " | ".join(cells), "|")
    for cells in rows:
        print("|", " | ".join(cells), "|", flush=True)


def format_duration(seconds):
    return f"{seconds:.2f} s" if seconds >= 0.9995 else f"{seconds * 1000:.3g} ms"


def run_stream(model, samples, block_size):
    stream = model.stream(SAMPLE_RATE)
    for start in range(0, len(samples), block_size):
        stream.push(samples[start : start + block_size])
    stream.flush()


def load_exported(model, directory, block_ms=None, int8=False):
    """Export `model` to a new file in `directory`, and load it."""
    import artzoo
    from artzoo.export import export_onnx

    export_onnx(model, path := directory / f"{model.name}-{block_ms}-{int8}.onnx", block_ms, True, int8)
    return artzoo.load(path)
