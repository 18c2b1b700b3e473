"""Decoding and inference for uploads, in worker processes.

Forced alignment and JSON encoding hold the GIL, so in the server's process they would stall every stream.
"""

import asyncio
import base64
import io
import json
import multiprocessing
import os
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import soundfile

from artzoo.audio.io import read_blocks
from artzoo.audio.source import AudioInput
from artzoo.core.constants import SAMPLE_RATE
from artzoo.core.errors import InputError
from artzoo.core.parallel import bind_worker_to_parent, terminate_workers
from artzoo.core.phones import remove_pauses
from artzoo.server.limits import CapacityError, Limits, Quota
from artzoo.server.registry import ModelRegistry
from artzoo.trajectory.base import Trajectory, format_chunks
from artzoo.viz.mouth_encoding import encode_mouth

WORKER_COUNT = 2
WORKER_NICENESS = 3  # streams have priority

_registry: ModelRegistry  # set in each worker process


@dataclass(frozen=True)
class Job:
    data: bytes = field(repr=False)  # an audio file
    file_name: str  # for error messages only
    model_name: str
    text: str | None
    audio_channel: int | None
    max_seconds: float


class DurationLimitError(InputError):
    """An upload decodes to more audio than the limit."""


def encode_frames(trajectory: Trajectory) -> dict[str, Any]:
    """Return the `times` and `values` of a response. JSON has no NaN, so an untrained channel is None."""
    values = np.where(np.isfinite(trajectory.values), trajectory.values.astype(np.float64).round(6), None)  # type: ignore[call-overload]
    return {"times": trajectory.times.tolist(), "values": values.tolist()}


def format_json(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


def _decode_audio(job: Job) -> np.ndarray:
    audio = AudioInput(io.BytesIO(job.data), job.file_name, audio_channel=job.audio_channel)
    blocks, sample_count = [], 0
    for block in read_blocks(audio):
        if (sample_count := sample_count + len(block)) > job.max_seconds * SAMPLE_RATE:
            raise DurationLimitError(
                f"{job.file_name}: the duration exceeds the limit of {job.max_seconds:g} s. "
                "`artzoo predict` accepts longer recordings."
            )
        blocks.append(block)
    return np.concatenate(blocks)


def _predict_trajectory(job: Job) -> Trajectory:
    return _registry.get_model(job.model_name).predict(_decode_audio(job), SAMPLE_RATE, text=job.text)


def _encode_prediction(trajectory: Trajectory) -> dict[str, Any]:
    metadata = {name: getattr(trajectory, name) for name in ("model", "channels", "units", "rate")}
    return metadata | encode_frames(trajectory)


def predict_json(job: Job) -> str:
    return format_json(_encode_prediction(_predict_trajectory(job)))


def predict_csv(job: Job) -> str:
    return "".join(format_chunks([_predict_trajectory(job)]))


def predict_playback(job: Job) -> str:
    """Return the prediction as JSON, with the outlines, phones, CSV and audio that the page needs."""
    from artzoo.align.transcripts import resolve_timed_phones

    samples, segments, warning = _decode_audio(job), None, None
    try:
        segments = resolve_timed_phones(samples, SAMPLE_RATE, job.text, None)[0] if job.text else None
    except InputError as error:
        if _registry.get_info(job.model_name).requires_transcript:
            raise
        warning = f"The transcript was not used. {error}"
    trajectory = _registry.get_model(job.model_name).predict(samples, SAMPLE_RATE, phones=segments)
    # Browsers cannot play every format that is decoded here.
    normalised = samples / max(np.abs(samples).max(), 1)
    soundfile.write(audio := io.BytesIO(), normalised, SAMPLE_RATE, "PCM_16", format="WAV")
    extras = {
        "duration": len(samples) / SAMPLE_RATE,
        "mouth": encode_mouth(trajectory),
        "phones": remove_pauses(segments or []),
        "csv": "".join(format_chunks([trajectory])),
        "audio": base64.b64encode(audio.getvalue()).decode(),
        "warning": warning,
    }
    return format_json(_encode_prediction(trajectory) | extras)


def _initialise_worker(registry: ModelRegistry) -> None:
    global _registry
    _registry = registry
    bind_worker_to_parent()
    if hasattr(os, "nice"):
        os.nice(WORKER_NICENESS)


def _load_default_model() -> None:
    _registry.get_model(_registry.default_name)


class JobPool:
    """Runs jobs in worker processes, and replaces the workers after a crash."""

    def __init__(self, registry: ModelRegistry, limits: Limits) -> None:
        self._registry = registry
        self._quota = Quota(limits.job_count, f"{limits.job_count} concurrent predictions")

    def start_workers(self) -> None:
        context = multiprocessing.get_context("spawn")
        self._executor = ProcessPoolExecutor(WORKER_COUNT, context, _initialise_worker, (self._registry,))
        self._executor.submit(_load_default_model)

    def stop_workers(self) -> None:
        terminate_workers(self._executor)
        self._executor.shutdown(cancel_futures=True)

    async def run_job(self, function: Callable[[Job], str], job: Job) -> str:
        """Return `function(job)`. Raises CapacityError if the queue is full or a worker has crashed."""
        executor = self._executor
        with self._quota.reserve_capacity():
            try:
                return await asyncio.wrap_future(executor.submit(function, job))
            except BrokenExecutor as error:
                if executor is self._executor:
                    self.start_workers()
                raise CapacityError(
                    "A worker process exited unexpectedly and was restarted. Retry."
                ) from error
