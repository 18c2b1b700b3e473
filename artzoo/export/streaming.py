"""A streaming model as a fixed-shape graph, with its state flattened into one vector."""

import onnx
import torch
from torch import Tensor, nn

from artzoo.core.constants import HOP_LENGTH
from artzoo.export.tracing import trace_module
from artzoo.models.streaming import StreamingModel


class BlockStep(nn.Module):
    """One call of the graph. The state holds buffered samples, a flag that is initially 0, and the model state."""

    def __init__(self, model: StreamingModel, frame_count: int) -> None:
        super().__init__()
        self.model, features = model, model.features
        # A window over 20 ms extends past the end of its block, which delays the output by one block.
        self.block_delay = frame_count if features.window - features.left_context > HOP_LENGTH else 0
        self.sample_count = (frame_count - 1) * HOP_LENGTH + features.window
        with torch.no_grad():
            state = model.forward_step(torch.zeros(1, self.sample_count), {})[1]
        self.shapes = {key: value.shape for key, value in state.items()}
        buffer_size = features.left_context + self.block_delay * HOP_LENGTH
        self.sizes = [buffer_size, 1, *map(torch.numel, state.values())]

    def forward(self, audio: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        buffer, has_started, *tensors = state.split(self.sizes, 1)
        samples = torch.cat([buffer, audio], 1)
        model_state = {key: x.view(self.shapes[key]) for key, x in zip(self.shapes, tensors, strict=True)}
        frames, model_state = self.model.forward_step(samples[:, : self.sample_count], model_state)
        tensors = [model_state[key].reshape(1, -1) for key in self.shapes]
        if self.block_delay:
            tensors = [tensor * has_started for tensor in tensors]
        return frames, torch.cat([samples[:, -self.sizes[0] :], torch.ones(1, 1), *tensors], 1)


def build_graph(model: StreamingModel, frame_count: int, int8: bool) -> tuple[onnx.ModelProto, int]:
    """Return the graph for blocks of `frame_count` frames, and its delay in frames."""
    step = BlockStep(model, frame_count)
    inputs = {"audio": torch.zeros(1, frame_count * HOP_LENGTH), "state": torch.zeros(1, sum(step.sizes))}
    shapes = {"frames": (1, frame_count, len(model.channels)), "next_state": inputs["state"].shape}
    return trace_module(step, inputs, shapes, int8=int8), step.block_delay + model.network.delay
