"""ONNX export by torch's tracing exporter: the dynamo exporter cannot give an LSTM a dynamic time axis."""

import io
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import onnx
import torch
from torch import Tensor, nn
from torch.onnx.symbolic_helper import parse_args

from artzoo.core.errors import InputError
from artzoo.export.quantisation import quantise_graph

OPSET = 17  # the first opset with LayerNormalization


def _add_constant(graph: Any, value: int | list[int]) -> Any:
    return graph.op("Constant", value_t=torch.tensor(value))


def _get_constant(value: Any) -> int:
    return int(value.node().t("value"))


def _gather_windows(graph: Any, x: Any, axis: int, size: Any, step: Any) -> Any:
    """Extract sliding windows with one Gather. The within-window axis follows `axis`."""
    zero, one = _add_constant(graph, 0), _add_constant(graph, 1)
    length = graph.op("Gather", graph.op("Shape", x), _add_constant(graph, axis))
    starts = graph.op("Range", zero, graph.op("Add", graph.op("Sub", length, size), one), step)
    starts = graph.op("Unsqueeze", starts, _add_constant(graph, [1]))
    return graph.op("Gather", x, graph.op("Add", starts, graph.op("Range", zero, size, one)), axis_i=axis)


def _build_hankel_matrices(graph: Any, x: Any, size: Any) -> Any:
    """Unfold (rows, length) with step 1 by copying whole rows: Gather would copy one element at a time."""
    zero, one, last = (_add_constant(graph, [value]) for value in (0, 1, -1))
    length, size = graph.op("Shape", x, start_i=1), graph.op("Reshape", size, one)
    count = graph.op("Add", graph.op("Sub", length, size), one)
    # Reading copies of a row with a stride of length + 1 shifts each by one more element.
    tiled = graph.op("Tile", x, graph.op("Concat", one, count, axis_i=0))
    padded = graph.op("Concat", tiled, graph.op("Slice", x, zero, count, one), axis_i=1)
    shifted = graph.op("Reshape", padded, graph.op("Concat", zero, count, last, axis_i=0))
    return graph.op("Slice", shifted, zero, size, last)


@parse_args("v", "i", "v", "v")
def _export_unfold(graph: Any, x: Any, dimension: int, size: Any, step: Any) -> Any:
    """Supports a dynamic axis. Torch's symbolic requires a static one, and emits a node per window."""
    rank = x.type().dim()
    axis = dimension % rank
    if (rank, axis) == (2, 1) and size.node().kind() != "onnx::Constant" and _get_constant(step) == 1:
        return _build_hankel_matrices(graph, x, size)
    order = [*range(axis + 1), *range(axis + 2, rank + 1), axis + 1]
    return graph.op("Transpose", _gather_windows(graph, x, axis, size, step), perm_i=order)


def _export_stft(graph: Any, x: Any, size: Any, hop: Any, length: Any, window: Any, *options: Any) -> Any:
    """Transform one waveform by a matrix product: onnxruntime's DFT is fast only for powers of two."""
    basis = torch.view_as_real(torch.fft.rfft(torch.eye(_get_constant(size)))).permute(2, 1, 0)
    frames = graph.op("Mul", _gather_windows(graph, x, 0, size, hop), window)
    frames = graph.op("Transpose", frames, perm_i=[1, 0])
    return graph.op("MatMul", graph.op("Constant", value_t=basis.contiguous()), frames)


def _export_matrix_transpose(graph: Any, x: Any) -> Any:
    rank = x.type().dim()
    return graph.op("Transpose", x, perm_i=[*range(rank - 2), rank - 1, rank - 2])


SYMBOLICS: dict[str, Callable] = {
    "aten::mT": _export_matrix_transpose,
    "aten::unfold": _export_unfold,
    "aten::stft": _export_stft,
    "aten::real": lambda graph, x: graph.op("Gather", x, _add_constant(graph, 0)),
    "aten::imag": lambda graph, x: graph.op("Gather", x, _add_constant(graph, 1)),
}


def trace_module(
    module: nn.Module,
    inputs: dict[str, Tensor],
    output_shapes: Mapping[str, Sequence[int | str]],
    dynamic_axes: dict[str, dict[int, str]] | None = None,
    int8: bool = False,
) -> onnx.ModelProto:
    """Trace `module` on example `inputs`. `output_shapes` declares the shapes that the tracer cannot infer."""
    buffer = io.BytesIO()
    for name, symbolic in SYMBOLICS.items():
        torch.onnx.register_custom_op_symbolic(name, symbolic, OPSET)
    try:
        # The tracer warns at each size-dependent branch; the graph is verified against `predict` instead.
        with warnings.catch_warnings(action="ignore"), torch.no_grad():
            torch.onnx.export(
                module.eval(),
                tuple(inputs.values()),
                buffer,  # type: ignore[arg-type]
                input_names=list(inputs),
                output_names=list(output_shapes),
                dynamic_axes=dynamic_axes,
                opset_version=OPSET,
                dynamo=False,
            )
    except torch.onnx.OnnxExporterError as error:  # a user's network may have any operator
        raise InputError(f"The network cannot be exported: {str(error).splitlines()[0]}") from error
    finally:
        for name in SYMBOLICS:
            torch.onnx.unregister_custom_op_symbolic(name, OPSET)
    model = onnx.load_from_string(buffer.getvalue())
    for port in model.graph.output:
        shape = output_shapes[port.name]
        port.type.CopyFrom(onnx.helper.make_tensor_type_proto(onnx.TensorProto.FLOAT, shape))
    return quantise_graph(model) if int8 else model
