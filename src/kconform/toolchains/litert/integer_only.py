"""Gives a quantized flatbuffer integer inputs and outputs, if no float is left inside it."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping
from typing import Any

import tensorflow as tf
from ai_edge_litert import schema_py_generated as schema
from tensorflow.lite.python import util

from kconform.toolchains.litert import flatbuffer as flat
from kconform.toolchains.litert.op_names import op_names

_FLOATS = {getattr(schema.TensorType, f"FLOAT{bits}") for bits in (16, 32, 64)}


def float_ops(flatbuffer: bytes, layer_of: Callable[[str], str]) -> list[tuple[str, str]]:
    """Return the layer and the kind of each op that takes or gives floats inside the model.

    Ops that only quantize or dequantize are listed only if there are no others.
    """
    model = schema.ModelT.InitFromPackedBuf(flatbuffer, 0)
    found, conversions = [], []
    for number, graph in enumerate(model.subgraphs):
        ports: set[int] = set()
        if number == 0:
            ports = {*flat.numbers(graph.inputs), *flat.numbers(graph.outputs)}
        for op, name in zip(graph.operators or (), op_names(model, number), strict=True):
            places = (n for n in (*flat.numbers(op.inputs), *flat.numbers(op.outputs)) if n >= 0)
            floats = {n for n in places if graph.tensors[n].type in _FLOATS}
            kind = flat.kind_of(model, op)
            if kind not in ("QUANTIZE", "DEQUANTIZE"):
                if floats:
                    found.append((layer_of(name), kind))
            elif not floats <= ports:
                conversions.append((layer_of(name), kind))
    return found or conversions


def with_integer_ports(flatbuffer: bytes, mode: str, state: Mapping[str, str]) -> bytes:
    """Return the model with integer inputs and outputs.

    `state` maps each input of explicit state to the output that is fed back into it. That output
    gets the input's scale.
    """
    dtype = tf.int16 if mode == "16x8" else tf.int8
    content = bytes(util.modify_model_io_type(flatbuffer, dtype, dtype))
    if not state:
        return content
    model = schema.ModelT.InitFromPackedBuf(content, 0)
    for signature in model.signatureDefs or ():
        ports = {port.name.decode(): port for port in (*signature.inputs, *signature.outputs)}
        for taken, given in state.items():
            _requantize(model, ports[given], ports[taken].tensorIndex)
    return bytes(flat.packed(model, len(content)))


def _requantize(model: Any, port: Any, like: int) -> None:
    """Append a QUANTIZE op that gives an output the scale of the tensor at the index `like`."""
    graph = model.subgraphs[0]
    if not flat.has_scale(graph.tensors[like]):
        return
    old, new = port.tensorIndex, len(graph.tensors)
    graph.tensors.append(copy.deepcopy(graph.tensors[old]))
    graph.tensors[new].quantization = graph.tensors[like].quantization
    code = flat.code_of(model, "QUANTIZE")
    graph.operators.append(
        flat.table(schema.OperatorT, opcodeIndex=code, inputs=[old], outputs=[new])
    )
    graph.outputs = [*flat.numbers(graph.outputs), new]
    port.tensorIndex = new
