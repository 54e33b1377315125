"""Gives a quantized ONNX model integer inputs and outputs, if no float is left inside it.

ONNX spells an integer kernel as an op between DequantizeLinear and QuantizeLinear.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import onnx
from onnx import TensorProto, helper
from onnxruntime.quantization import registry

from kconform.toolchains.onnx.order import readers_in
from kconform.toolchains.onnx.qdq import DEQUANTIZE, QUANTIZE, constants_of, name_of

_FLOATS = (TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.DOUBLE)
#: Only the first operand of these ops is data. The others are settings, which may be floats.
_ONE_OPERAND = ("Resize", "Clip", "Pad")
#: The ops that onnxruntime's quantizer knows. Any other op computes in floats, even if it lies
#: between the DequantizeLinear and the QuantizeLinear of its neighbours.
_WITH_KERNELS = {*registry.QLinearOpsRegistry, *registry.QDQRegistry, "Shape", "Identity"}
_WITH_KERNELS -= {"BatchNormalization", "InstanceNormalization", "LayerNormalization", "CumSum"}


def float_ops(content: bytes, layer_of: Callable[[str], str]) -> list[tuple[str, str]]:
    """Return the layer and the kind of each op that computes in floats."""
    graph = onnx.shape_inference.infer_shapes(onnx.load_model_from_string(content)).graph
    declared = (*graph.input, *graph.output, *graph.value_info)
    floats = {each.name for each in declared if each.type.tensor_type.elem_type in _FLOATS}
    floats |= {name for name, tensor in constants_of(graph).items() if tensor.data_type in _FLOATS}
    real = {node.output[0] for node in graph.node if node.op_type == DEQUANTIZE}
    readers, outputs = readers_in(graph.node), {port.name for port in graph.output}

    def is_in_integers(node: Any) -> bool:
        operands = node.input[:1] if node.op_type in _ONE_OPERAND else node.input
        taken, given = floats.intersection(operands), floats.intersection(node.output)
        rounded = all(each.op_type == QUANTIZE for name in given for each in readers[name])
        known = node.op_type in _WITH_KERNELS or not (taken or given)
        reads_integers = taken <= real or node.op_type == "Shape"
        return known and reads_integers and rounded and not given & outputs

    nodes = (node for node in graph.node if node.op_type not in (QUANTIZE, DEQUANTIZE, "Constant"))
    return [(layer_of(name_of(node)), node.op_type) for node in nodes if not is_in_integers(node)]


def with_integer_ports(content: bytes, state: Mapping[str, str]) -> bytes:
    """Return the model with integer inputs and outputs.

    `state` maps each input of explicit state to the output that is fed back into it. That output
    gets the input's scale.
    """
    proto = onnx.load_model_from_string(content)
    graph = proto.graph
    parameters = {}
    constants, readers = constants_of(graph), readers_in(graph.node)
    for port in graph.input:
        if nodes := [node for node in readers[port.name] if node.op_type == QUANTIZE]:
            parameters[port.name] = nodes[0].input[1:]
            port.type.tensor_type.elem_type = constants[nodes[0].input[2]].data_type
            _replace(graph, nodes[0].output[0], port.name)
            graph.node.remove(nodes[0])
    given = {output: parameters[name] for name, output in state.items() if name in parameters}
    makers = {node.output[0]: node for node in graph.node if node.op_type == DEQUANTIZE}
    for port in (port for port in graph.output if port.name in makers):
        last, real = makers[port.name], f"{port.name}/real"
        _replace(graph, port.name, real)
        last.output[0] = real
        if port.name in given:
            scale, zero_point = given[port.name]
            graph.node.append(helper.make_node(QUANTIZE, [real, scale, zero_point], [port.name]))
        else:
            zero_point = last.input[2]
            graph.node.append(helper.make_node("Identity", last.input[:1], [port.name]))
            if not readers[port.name]:
                graph.node.remove(last)
        port.type.tensor_type.elem_type = constants[zero_point].data_type
    del graph.value_info[:]
    return bytes(proto.SerializeToString())


def _replace(graph: Any, old: str, new: str) -> None:
    for node in graph.node:
        node.input[:] = [new if name == old else name for name in node.input]
