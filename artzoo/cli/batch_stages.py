"""The stages of `artzoo predict` on many files, and their distribution over processes."""

import argparse
import tempfile
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from artzoo.audio.io import read_blocks
from artzoo.cli.audio_options import resolve_audio_argument
from artzoo.cli.file_jobs import Job, name_failure
from artzoo.cli.model_options import predict_chunks, resolve_transcript
from artzoo.core.constants import SAMPLE_RATE
from artzoo.core.errors import InputError
from artzoo.core.parallel import count_cores, map_in_parallel
from artzoo.models import Predictor
from artzoo.models.batching import Clip, Phones
from artzoo.trajectory.base import Trajectory, save_chunks
from artzoo.trajectory.sidecar import Sidecar, build_provenance, check_same_source, is_up_to_date

GROUP_SECONDS = 300  # of audio in one unit of work for a GPU
MAX_CLIP_SECONDS = 600  # longer files are decoded in blocks, by the process that predicts
MAX_GPU_STAGE_JOBS = 8
LOSSLESS_SUFFIXES = (".wav", ".flac", ".sph", ".nist", ".aif", ".aiff")
LOSSLESS_BYTE_RATE, LOSSY_BYTE_RATE = 32_000, 4_000  # per second, at 16 kHz and 32 kbit/s


@dataclass(eq=False)
class Task:
    """One file's progress through the stages."""

    job: Job
    provenance: Sidecar = field(default_factory=dict)
    samples_path: Path | None = None  # a temporary file of float32; None if too long to hold in memory
    phones: Phones = None
    prediction: Trajectory | None = None
    outcome: bool | Exception | None = None  # True if written, False if up to date, None while pending


def _estimate_seconds(path: Path) -> float:
    with suppress(OSError):  # the read stage reports it
        return path.stat().st_size / (
            LOSSLESS_BYTE_RATE if path.suffix.lower() in LOSSLESS_SUFFIXES else LOSSY_BYTE_RATE
        )
    return 0


def _group_jobs(jobs: Sequence[Job]) -> list[list[Task]]:
    groups: list[list[Task]] = []
    seconds = 0.0
    for job in jobs:
        if not groups or seconds >= GROUP_SECONDS:
            groups.append([])
            seconds = 0
        groups[-1].append(Task(job))
        seconds += _estimate_seconds(job.source)
    return groups


def _update_pending(tasks: list[Task], update_task: Callable[[Task], None]) -> list[Task]:
    for task in tasks:
        try:
            if task.outcome is None:
                update_task(task)
        except (ValueError, OSError) as error:
            task.outcome = name_failure(task.job.source, error)
    return tasks


def _check_task(model: Predictor, args: argparse.Namespace, settings: str, task: Task) -> None:
    source, output = task.job
    task.provenance = build_provenance(output, source, settings, *resolve_transcript(model, source, args))
    if is_up_to_date(output, task.provenance):
        task.outcome = False
    else:
        check_same_source(output, task.provenance)


def _decode_task(model: Predictor, args: argparse.Namespace, directory: str, task: Task) -> None:
    """Decode to a file in `directory`. Receiving samples through the workers' pipe is slower than a GPU."""
    if model.architecture.phones == "untimed":  # the audio is not used
        return
    blocks = []
    for block in read_blocks(resolve_audio_argument(task.job.source, args)):
        blocks.append(block)
        if sum(map(len, blocks)) > MAX_CLIP_SECONDS * SAMPLE_RATE:
            return
    samples = np.concatenate(blocks)
    if model.architecture.phones:
        from artzoo.align.transcripts import resolve_timed_phones

        transcript = resolve_transcript(model, task.job.source, args)
        task.phones, _ = resolve_timed_phones(samples, SAMPLE_RATE, *transcript)
    with tempfile.NamedTemporaryFile(dir=directory, delete=False) as file:
        file.write(samples.data)
    task.samples_path = Path(file.name)


def _load_clip(path: Path, phones: Phones) -> Clip:
    samples = np.fromfile(path, np.float32)
    path.unlink()
    return Clip(samples, phones=phones)


def _predict_tasks(model: Predictor, args: argparse.Namespace, tasks: list[Task]) -> list[Task]:
    def predict_unbatched(task: Task) -> None:
        if task.prediction is None:
            text, phones = resolve_transcript(model, task.job.source, args)
            task.prediction = model.predict(
                resolve_audio_argument(task.job.source, args), text=text, phones=phones
            )

    clips = {task: _load_clip(task.samples_path, task.phones) for task in tasks if task.samples_path}
    with suppress(InputError):  # each file then runs alone, which attributes the error
        for task, prediction in zip(clips, model.predict_batch(list(clips.values())), strict=True):
            task.prediction = prediction
    return _update_pending(tasks, predict_unbatched)


def _write_task(model: Predictor, args: argparse.Namespace, task: Task) -> None:
    """Write the task's prediction or, if it has none, predict and write in constant memory."""
    prediction, task.prediction = task.prediction, None
    chunks = predict_chunks(model, task.job.source, args, prediction)
    save_chunks(chunks, task.job.output, provenance=task.provenance)
    task.outcome = True


def _map_groups(
    function: Callable[[list[Task]], list[Task]], groups: Iterable[list[Task]], job_count: int | None
) -> Generator[list[Task], None, None]:
    for tasks in map_in_parallel(function, groups, job_count):
        if isinstance(tasks, Exception):  # not that of one file, which its task would hold
            raise tasks
        yield tasks


def _run_on_cpu(
    jobs: Sequence[Job], model: Predictor, args: argparse.Namespace, settings: str
) -> Iterator[list[Task]]:
    """Run each file from start to end in one worker. Batches of clips gain under 10% on a CPU."""

    def run_stages(tasks: list[Task]) -> list[Task]:
        tasks = _update_pending(tasks, partial(_check_task, model, args, settings))
        return _update_pending(tasks, partial(_write_task, model, args))

    groups = [[Task(job)] for job in jobs]
    # For a few files on many cores, the threads of one process are faster.
    return _map_groups(run_stages, groups, args.jobs if len(jobs) > count_cores() // 4 else None)


def _run_on_gpu(
    jobs: Sequence[Job], model: Predictor, args: argparse.Namespace, settings: str
) -> Iterator[list[Task]]:
    """Predict in this process, while some workers decode later files and others write earlier ones."""
    weightless = Predictor()  # workers cannot use the GPU
    weightless.name, weightless.architecture = model.name, model.architecture

    def read_tasks(directory: str, tasks: list[Task]) -> list[Task]:
        tasks = _update_pending(tasks, partial(_check_task, weightless, args, settings))
        return _update_pending(tasks, partial(_decode_task, weightless, args, directory))

    def write_tasks(tasks: list[Task]) -> list[Task]:
        return _update_pending(tasks, partial(_write_task, weightless, args))

    groups = _group_jobs(jobs)
    job_count = min(max(args.jobs // 2, 2), args.jobs, len(groups), MAX_GPU_STAGE_JOBS)
    with (
        tempfile.TemporaryDirectory(prefix="artzoo-") as directory,
        closing(_map_groups(partial(read_tasks, directory), groups, job_count)) as decoded,
    ):
        predicted = (_predict_tasks(model, args, tasks) for tasks in decoded)
        yield from _map_groups(write_tasks, predicted, job_count)


def run_jobs(
    jobs: Sequence[Job], model: Predictor, args: argparse.Namespace, settings: str
) -> Iterator[bool | Exception | None]:
    """Yield each job's `Task.outcome`, in order. `settings` is the hash of everything else that affects outputs."""
    groups = (_run_on_cpu if model.runs_on_cpu else _run_on_gpu)(jobs, model, args, settings)
    return (task.outcome for tasks in groups for task in tasks)
