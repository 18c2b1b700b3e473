"""Torch models with bounded latency, which can stream."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch

from artzoo.core.constants import SAMPLE_RATE, count_frames
from artzoo.models.base import Model
from artzoo.models.batching import Clip, Window, run_in_batches
from artzoo.models.predictor import StreamingPredictor
from artzoo.models.stream import StepFunction, StreamSizes
from artzoo.networks.base import NetworkOutput, State
from artzoo.networks.features import Features
from artzoo.trajectory.base import Trajectory


class StreamingModel(Model, StreamingPredictor):
    features: Features

    @property
    def chunk(self) -> int:
        return self.network.chunk or 1

    @property
    def sizes(self) -> StreamSizes:
        return StreamSizes(self.chunk, self.network.delay, self.features.window, self.features.left_context)

    def forward_step(self, waveform: torch.Tensor, state: State) -> NetworkOutput:
        """Map (batch, samples) that cover whole chunks to frames, delayed by `network.delay`, and the state."""
        features = self.features
        return self.network(
            features.normalise_raw(features.extract_windows(waveform), None, state), None, state
        )

    def _step_numpy(
        self, device: torch.device, samples: np.ndarray, state: State
    ) -> tuple[np.ndarray, State]:
        waveform = torch.from_numpy(samples[None])
        with self.enter_inference_mode():
            y, state = self.forward_step(waveform.to(device), state)
        return y.to("cpu", torch.float32).numpy()[0], state

    def build_step(self) -> StepFunction:
        return partial(self._step_numpy, self.device)

    def predict_batch(self, clips: Sequence[Clip]) -> list[Trajectory]:
        # A causal model is invariant to zero padding, so a clip that fits in a batch is a single window.
        windows = {
            index: Window(clip.samples)
            for index, clip in enumerate(clips)
            if clip.samples is not None and 0 < count_frames(len(clip.samples)) <= self.batch_frames
        }
        outputs = run_in_batches(self.run_windows, list(windows.values()), self.batch_frames)
        batched = dict(zip(windows, map(self.build_trajectory, outputs), strict=True))
        return [
            batched.get(index) or self.predict(clip.samples, SAMPLE_RATE) for index, clip in enumerate(clips)
        ]
