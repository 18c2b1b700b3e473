"""A whole-utterance model as a dynamic-length graph, which loops over the same windows as `predict`."""

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from artzoo.core.constants import CHANNELS, FRAME_RATE, HOP_LENGTH, SAMPLE_RATE
from artzoo.export.tracing import OPSET, trace_module
from artzoo.models.base import Model, apply_zero_phase_filter
from artzoo.models.windowing import CROSSFADE, OVERLAP_FRAMES

# Each iteration outputs the `step` frames that no later window overlaps, and carries the rest as `tail`.
LOOP_TEMPLATE = """
<ir_version: 8, opset_import: ["": {opset}]>
artzoo (float[1, samples] audio) => (float[1, frame_count, {channels}] frames)
<
    int64[1] zero = {{0}}, int64[1] one = {{1}}, int64[1] step = {{{step}}}, int64[1] size = {{{size}}},
    int64[1] overlap = {{{overlap}}}, int64[1] hop = {{{hop}}}, int64[2] rows = {{-1, {channels}}}
>
{{
    sample_count = Shape <start = 1> (audio)
    last_sample = Sub(sample_count, one)
    last_frame = Div(last_sample, hop)
    total = Add(last_frame, one)
    past_overlap = Sub(last_frame, overlap)
    clamped = Max(past_overlap, zero)
    last_iteration = Div(clamped, step)
    iterations = Add(last_iteration, one)
    last_tail, last_weight, steps = Loop(iterations, , initial_tail, initial_weight) <
        body = window (int64 iteration, bool condition, float[{overlap}, {channels}] tail, float[{overlap}, 1] weight)
        => (bool next_condition, float[{overlap}, {channels}] next_tail, float[{overlap}, 1] next_weight,
            float[{step}, {channels}] final)
        {{
            first = Mul(iteration, step)
            last = Add(first, size)
            start = Mul(first, hop)
            end = Mul(last, hop)
            waveform = Slice(audio, start, end, one)

            count = Shape <end = 1> (values)
            pad_count = Sub(size, count)
            pads = Concat <axis = 0> (zero, zero, pad_count, zero)
            padded = Pad(values, pads)
            head = Slice(padded, zero, overlap)
            middle = Slice(padded, overlap, step)
            next_tail = Slice(padded, step, size)
            difference = Sub(head, tail)
            weighted_difference = Mul(weight, difference)
            crossfaded = Add(tail, weighted_difference)
            final = Concat <axis = 0> (crossfaded, middle)
            next_weight = Identity(crossfade)
            next_condition = Identity(condition)
        }}
    >
    reshaped = Reshape(steps, rows)
    concatenated = Concat <axis = 0> (reshaped, last_tail)
    trimmed = Slice(concatenated, zero, total)
    frames = Unsqueeze(trimmed, zero)
}}
"""


class WindowForward(nn.Module):
    """`Model.forward` for one window, with sizes computed as tensors so that tracing keeps them dynamic."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        self.features, self.network = model.features, model.network
        self.cutoff_hz = model.architecture.zero_phase_hz

    def forward(self, waveform: Tensor) -> Tensor:
        features, network = self.features, self.network
        assert features is not None
        frame_count = (waveform.shape[1] + HOP_LENGTH - 1) // HOP_LENGTH
        raw_features = features.extract_raw(waveform, network.count_input_frames(frame_count))
        x = features.normalise_raw(raw_features, torch.ones(1, dtype=torch.long) * frame_count, {})
        values = network(x)[0][0, network.delay : network.delay + frame_count]
        return apply_zero_phase_filter(values, self.cutoff_hz) if self.cutoff_hz else values


def build_graph(model: Model, int8: bool) -> onnx.ModelProto:
    """Return `LOOP_TEMPLATE` with the traced model inserted between `waveform` and `values`."""
    size = model.architecture.window_seconds * FRAME_RATE
    sizes = {"size": size, "step": size - OVERLAP_FRAMES, "overlap": OVERLAP_FRAMES, "hop": HOP_LENGTH}
    outer = onnx.parser.parse_model(LOOP_TEMPLATE.format(opset=OPSET, channels=len(CHANNELS), **sizes))
    inputs, shapes = {"waveform": torch.ones(1, SAMPLE_RATE)}, {"values": ("count", len(CHANNELS))}
    window = trace_module(WindowForward(model), inputs, shapes, {"waveform": {1: "window_samples"}}, int8)

    body = next(node for node in outer.graph.node if node.op_type == "Loop").attribute[0].g
    insert_index = 1 + next(index for index, node in enumerate(body.node) if node.output == ["waveform"])
    for node in reversed(window.graph.node):
        body.node.insert(insert_index, node)
    initial_tail = np.zeros((OVERLAP_FRAMES, len(CHANNELS)), np.float32)
    arrays = {"crossfade": CROSSFADE, "initial_weight": np.ones_like(CROSSFADE), "initial_tail": initial_tail}
    for name, values in arrays.items():
        outer.graph.initializer.append(onnx.numpy_helper.from_array(values, name))
    body.initializer.extend(window.graph.initializer)
    outer.opset_import.extend(opset for opset in window.opset_import if opset.domain)
    return outer
