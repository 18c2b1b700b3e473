"""The inference interface that torch and ONNX models share. It does not import torch."""

import math
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from artzoo.audio.io import Audio, check_sample_rate, read_blocks, resolve_audio
from artzoo.core.constants import CHANNELS, SAMPLE_RATE
from artzoo.core.errors import InputError
from artzoo.core.geometry import Geometry
from artzoo.models.architecture import Architecture
from artzoo.models.batching import CPU_BATCH_FRAMES, GPU_BATCH_FRAMES, Clip, Phones
from artzoo.models.stream import ChunkBuffer, StepFunction, Stream, StreamSizes
from artzoo.trajectory.base import Trajectory
from artzoo.trajectory.notebook import format_table_html


def _is_recording_list(audio: Any) -> bool:
    """Distinguish a list of paths, file objects or audio dicts from a list of samples."""
    if not isinstance(audio, list | tuple) or not audio:
        return False
    return isinstance(audio[0], str | os.PathLike | Mapping) or hasattr(audio[0], "read")


def _list_per_recording(name: str, values: Any, count: int) -> Sequence[Any]:
    if values is not None and not (isinstance(values, list | tuple) and len(values) == count):
        raise InputError(f"audio lists {count} recordings, so {name} must be a list with one item for each.")
    return values or [None] * count


class Predictor:
    """Estimates trajectories from audio, phones or both. A subclass provides the runtime."""

    architecture: Architecture
    geometry: Geometry
    channels = CHANNELS
    sample_rate = SAMPLE_RATE  # of the waveforms that `forward` and `extract_features` take
    is_autoregressive = False  # if True, the output timing is independent of any recording
    training_hashes: frozenset[str] = frozenset()  # of the measured EMA it was fitted to; see corpora.overlap
    # `load` sets these.
    name = "untrained"
    directory: Path | None = None  # of the checkpoint
    catalogue_fields: Mapping[str, str] = {}  # extra rows for the notebook display
    streaming_model_names: Sequence[str] = ()

    def _repr_html_(self) -> str:
        has_audio, phones = bool(self.architecture.features), self.architecture.phones
        rows = {
            "input": " and ".join(["audio"] * has_audio + [f"{phones} phones"] * bool(phones)),
            "output": " ".join(self.channels),
            "latency": "the whole utterance" if math.isinf(self.latency) else f"{self.latency * 1000:.0f} ms",
            "network": self.describe_network(),
            "anatomy": self.geometry.anatomy,
        }
        return format_table_html(f"Model: {self.name}", {**rows, **self.catalogue_fields})

    @property
    def latency(self) -> float:
        """The maximum algorithmic delay of a frame for 16 kHz audio, in seconds; inf if it cannot stream."""
        return math.inf

    @property
    def runs_on_cpu(self) -> bool:
        return True

    @property
    def batch_frames(self) -> int:
        """The number of frames, padding included, that a batch of windows or chunks aims for."""
        return CPU_BATCH_FRAMES if self.runs_on_cpu else GPU_BATCH_FRAMES

    def describe_network(self) -> str:
        return self.architecture.network["kind"]

    def compute_fingerprint(self) -> str:
        """Return a SHA-256 of the artzoo version and the model's name, architecture, geometry and weights."""
        raise NotImplementedError

    def predict(
        self,
        audio: Audio = None,
        sample_rate: int | None = None,
        *,
        text: str | Sequence[str | None] | None = None,
        phones: Phones | Sequence[Phones] = None,
        audio_channel: int | None = None,
    ) -> "Trajectory | Any":
        """Estimate a trajectory. Inputs that the model does not use are ignored.

        Args:
            audio: A path, a binary file object, a Hugging Face audio dict, or samples shaped (samples,) or
                (samples, channels). With a list of paths, `text` and `phones` are lists of the same length.
            sample_rate: In Hz; required with samples.
            text: The English transcript.
            phones: A label file, phone names, or (start, end, phone) segments in seconds.
            audio_channel: 1-based index of the speech channel. Required if the channels carry different signals.

        Returns:
            A trajectory of (frames, 12) in z units at 100 Hz; for a list of paths, a list of trajectories.
        """
        if not _is_recording_list(audio):
            return self._predict_recording(audio, sample_rate, text, phones, audio_channel)
        texts = _list_per_recording("text", text, len(audio))
        labels = _list_per_recording("phones", phones, len(audio))
        return [
            self._predict_recording(recording, sample_rate, *transcript, audio_channel)
            for recording, transcript in zip(audio, zip(texts, labels, strict=True), strict=True)
        ]

    def _predict_recording(
        self, audio: Audio, sample_rate: int | None, text: Any, phones: Any, audio_channel: int | None
    ) -> Trajectory:
        chunks = list(
            self.predict_pieces(audio, sample_rate, text=text, phones=phones, audio_channel=audio_channel)
        )
        return replace(chunks[0], values=np.concatenate([chunk.values for chunk in chunks]))

    def predict_pieces(
        self,
        audio: Audio = None,
        sample_rate: int | None = None,
        *,
        text: str | None = None,
        phones: Phones = None,
        audio_channel: int | None = None,
    ) -> Iterator[Trajectory]:
        """Yield the result of `predict` in chunks of a few seconds, in constant memory."""
        if self.architecture.features and audio is None:
            raise InputError(f"{self.name} requires audio: a path, or samples with their sample_rate.")
        if self.architecture.phones and text is None and phones is None:
            raise InputError(f"{self.name} requires a transcript: pass text or phones.")
        if audio is not None and not self.is_autoregressive:
            audio = resolve_audio(audio, sample_rate, audio_channel)
        first_frame = 0
        for values in self.iter_value_blocks(audio, sample_rate, text, phones):
            yield self.build_trajectory(values, first_frame)
            first_frame += len(values)

    def predict_batch(self, clips: Sequence[Clip]) -> list[Trajectory]:
        """Return the result of `predict` for each clip, up to rounding, from as few forward passes as possible."""
        return [
            self.predict(samples, SAMPLE_RATE, text=text, phones=phones) for samples, text, phones in clips
        ]

    def predict_aligned(
        self, audio: np.ndarray, phones: Phones, target: np.ndarray, span: slice, text: str | None = None
    ) -> tuple[np.ndarray, float]:
        """Predict one frame per frame of `target`, the measured frames `span` of 16 kHz `audio` in z units.

        An autoregressive model uses `text` if given, else `phones`.

        Returns:
            (frames, 12) in z units, and the ratio of the predicted length before DTW to the target length.
        """
        phones = None if self.is_autoregressive and text else phones
        values = self.predict(audio, SAMPLE_RATE, text=text, phones=phones).values
        aligned = self.align_to_target(values, target, span)
        return aligned, len(values if self.is_autoregressive else aligned) / max(len(target), 1)

    def align_to_target(
        self, values: np.ndarray, target: np.ndarray, span: slice = slice(None)
    ) -> np.ndarray:
        """Return the predicted `values` for the frames of `target`: `span` or, if autoregressive, a DTW warp."""
        if not self.is_autoregressive:
            return values[span]
        from artzoo.metrics.dtw import warp_to_target  # not imported at model load time

        return warp_to_target(values, target)

    def iter_value_blocks(
        self, audio: Audio, sample_rate: int | None, text: str | None, phones: Phones
    ) -> Iterator[np.ndarray]:
        """Yield the arrays that `predict_pieces` wraps."""
        raise NotImplementedError

    def build_trajectory(self, values: np.ndarray, first_frame: int = 0) -> Trajectory:
        values = self.geometry.mask_untrained(values)
        return Trajectory(values, first_frame=first_frame, model=self.name, geometry=self.geometry)

    def stream(self, sample_rate: int | None = None, audio_channel: int | None = None) -> Stream:
        """Open a stream for audio at `sample_rate` Hz. Raises InputError if the model cannot stream.

        `audio_channel` selects a channel of multichannel blocks, as in `predict`.
        """
        cause = "zero_phase_hz" if self.architecture.zero_phase_hz else "its architecture"
        names = ", ".join(self.streaming_model_names) or "see `artzoo models`"
        raise InputError(f"{self.name} cannot stream: {cause} is non-causal. Streaming models: {names}.")


class StreamingPredictor(Predictor):
    """A predictor with bounded latency."""

    @property
    def sizes(self) -> StreamSizes:
        raise NotImplementedError

    def build_step(self) -> StepFunction:
        raise NotImplementedError

    @property
    def latency(self) -> float:
        return self.sizes.latency

    def stream(self, sample_rate: int | None = None, audio_channel: int | None = None) -> Stream:
        return Stream(
            self.build_step(),
            self.sizes,
            check_sample_rate(sample_rate),
            self.build_trajectory,
            audio_channel,
        )

    def iter_value_blocks(
        self, audio: Audio, sample_rate: int | None, text: str | None, phones: Phones
    ) -> Iterator[np.ndarray]:
        buffer = ChunkBuffer(self.build_step(), self.sizes, self.batch_frames)
        for block in read_blocks(audio, sample_rate):
            # With min_frames, a short clip runs in a single forward pass at flush.
            yield buffer.push_samples(block, min_frames=self.batch_frames // 2)
        yield buffer.flush()
