"""Keeps the ranges that a model learned with fake quantization, through onnxruntime's quantizer.

Left to itself, that calibrates the tensors on both sides of each QuantizeLinear again, and rounds
the rounded weights to scales of its own.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnxruntime.quantization import QuantType

from kconform.judge.evidence import Array
from kconform.judge.quantized.twin import levels_of
from kconform.toolchains.onnx import qdq

#: By the name of a tensor: its scale and zero point, as `TensorQuantOverrides` takes them.
Overrides = dict[str, list[dict[str, Any]]]
#: A weight is on a grid if it is this near to its levels.
_OFF_GRID = 1e-3


def as_clips(content: bytes, inputs_clip: bool) -> tuple[bytes, Overrides]:
    """Return the model with a Clip for each fake quantization, and the range of each result.

    With `inputs_clip` the inputs will be integers, and need no op for that.
    """
    graph = (proto := onnx.load_model_from_string(content)).graph
    constants, ranges = qdq.constants_of(graph), Overrides()
    firsts = {node.output[0]: node for node in graph.node if node.op_type == qdq.QUANTIZE}
    inputs = {port.name for port in graph.input} if inputs_clip else set()
    for node in graph.node:
        first = firsts.get(node.input[0]) if node.op_type == qdq.DEQUANTIZE else None
        if first is None or not all(name in constants for name in first.input[1:]):
            continue
        x, name = first.input[0], node.output[0]
        scale, zero_point = qdq.parameters(
            first, constants, constants[x].dims if x in constants else [0, 0]
        )
        low, high = levels_of(zero_point.dtype.name)
        if x in constants:
            levels = np.round(qdq.array_of(constants[x]) / scale) + zero_point
            rounded = (np.clip(levels, low, high) - zero_point) * scale
            value = numpy_helper.from_array(rounded.astype(np.float32))
            node.CopyFrom(helper.make_node("Constant", [], [name], node.name, value=value))
        elif scale.size == 1 and high - low == 255:
            ends = [f"{name}/low", f"{name}/high"]
            for end, level in zip(ends, (low, high), strict=True):
                real = np.array((level - int(zero_point)) * scale, np.float32)
                graph.initializer.append(numpy_helper.from_array(real, end))
            kind, operands = ("Identity", [x]) if x in inputs else ("Clip", [x, *ends])
            node.CopyFrom(helper.make_node(kind, operands, [name], node.name))
            signed = np.array(int(zero_point) - low - 128, np.int8)
            ranges[x if x in inputs else name] = [{"scale": scale, "zero_point": signed}]
    if not firsts:
        return content, {}
    read = {name for node in graph.node for name in node.input}
    for name in firsts.keys() - read - {port.name for port in graph.output}:
        graph.node.remove(firsts[name])
    return proto.SerializeToString(), ranges


def weight_scales(graph: Any) -> Overrides:
    """Return the scale of each kernel that is on a grid of 8 bits, for all of it or by channel.

    Its levels are unsigned, since 8-bit signed ones saturate on x86 processors without VNNI.
    """
    constants, found = qdq.constants_of(graph), Overrides()
    for node in graph.node:
        if node.op_type in ("Conv", "Gemm", "MatMul") and node.input[1] in constants:
            kernel = qdq.array_of(constants[node.input[1]])
            first = node.op_type == "Conv" or qdq.attributes(node).get("transB")
            axis = 0 if first else kernel.ndim - 1
            if step := _step_of(kernel.ravel()):
                found[node.input[1]] = [_unsigned(step)]
                continue
            steps = [_step_of(channel.ravel()) for channel in np.moveaxis(kernel, axis, 0)]
            if all(steps):
                found[node.input[1]] = [_unsigned(step) | {"axis": axis} for step in steps]
    return found


def _step_of(values: Array) -> float:
    """Return the largest step of which the values are multiples, up to 127. 0 if there is none."""
    largest = float(np.abs(values).max(initial=0))
    if not largest:
        return 1.0
    for step in largest / np.arange(1, 128):
        # A few values rule out most steps.
        if all(
            np.abs(v / step - np.round(v / step)).max() < _OFF_GRID for v in (values[:16], values)
        ):
            return float(step)
    return 0.0


def _unsigned(step: float) -> dict[str, Any]:
    scale, zero_point = np.array(step, np.float32), np.array(128, np.uint8)
    return {"quant_type": QuantType.QUInt8, "scale": scale, "zero_point": zero_point}
