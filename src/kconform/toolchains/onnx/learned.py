"""Keeps the ranges that a model learned with fake quantization, through onnxruntime's quantizer.

Left to itself, the quantizer calibrates the tensors on both sides of each QuantizeLinear again, and
rounds the already rounded weights to scales of its own.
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

    `inputs_clip` says that the model's inputs will be integers. Their dtype then limits them, so
    they get no Clip.
    """
    proto = onnx.load_model_from_string(content)
    graph = proto.graph
    constants = qdq.constants_of(graph)
    ranges: Overrides = {}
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
    """Return the scale of each kernel that already lies on an 8-bit grid, whole or by channel.

    Its levels are made unsigned, since signed ones saturate on x86 processors without VNNI.
    """
    constants = qdq.constants_of(graph)
    found: Overrides = {}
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
    """Return the largest step of which each value is a multiple of at most 127, or 0 if none is."""
    largest = float(np.abs(values).max(initial=0))
    if not largest:
        return 1.0
    for step in largest / np.arange(1, 128):
        # The first few values rule out most steps quickly.
        if _is_on_grid(values[:16], step) and _is_on_grid(values, step):
            return float(step)
    return 0.0


def _is_on_grid(values: Array, step: Any) -> bool:
    levels = values / step
    return bool(np.abs(levels - np.round(levels)).max() < _OFF_GRID)


def _unsigned(step: float) -> dict[str, Any]:
    scale, zero_point = np.array(step, np.float32), np.array(128, np.uint8)
    return {"quant_type": QuantType.QUInt8, "scale": scale, "zero_point": zero_point}
