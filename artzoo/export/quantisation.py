"""Dynamic int8 quantisation: weights are quantised once, and activations at each call."""

import logging
import math
import tempfile
from pathlib import Path

import onnx
from onnxruntime.quantization import QuantType, quantize_dynamic

# Smaller layers gain no time, and the input and output layers among them are the most sensitive.
MIN_WEIGHT_COUNT = 2**14


def _convert_constant_weights(graph: onnx.GraphProto) -> None:
    """Store the weights of MatMul nodes as initializers, since the quantiser ignores Constant nodes.

    The tracer emits a Constant for a weight that `state_dict` omits, such as that of a frozen encoder.
    """
    weight_names = {node.input[1] for node in graph.node if node.op_type == "MatMul"}
    for index, node in reversed(list(enumerate(graph.node))):
        if node.op_type == "Constant" and node.output[0] in weight_names:
            node.attribute[0].t.name = node.output[0]
            graph.initializer.append(node.attribute[0].t)
            del graph.node[index]


def quantise_graph(model: onnx.ModelProto) -> onnx.ModelProto:
    """Return `model` with its large linear and LSTM layers in int8."""
    _convert_constant_weights(model.graph)
    small = {tensor.name for tensor in model.graph.initializer if math.prod(tensor.dims) < MIN_WEIGHT_COUNT}
    # The quantiser replaces a Gemm with a MatMul, whose name has a suffix.
    excluded = [
        node.name + "_MatMul" * (node.op_type == "Gemm")
        for node in model.graph.node
        if node.op_type in ("MatMul", "Gemm") and node.input[1] in small
    ]
    previous_level = logging.root.manager.disable
    logging.disable(logging.WARNING)  # the quantiser recommends preprocessing, which these graphs do not need
    try:
        with tempfile.TemporaryDirectory() as directory:
            quantize_dynamic(
                model,
                path := Path(directory, "model.onnx"),
                ["MatMul", "LSTM"],
                per_channel=True,
                reduce_range=True,  # 7-bit weights: AVX2 kernels saturate with 8
                weight_type=QuantType.QInt8,
                nodes_to_exclude=excluded,
            )
            return onnx.load(path)
    finally:
        logging.disable(previous_level)
