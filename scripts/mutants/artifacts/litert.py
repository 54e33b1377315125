"""A LiteRT flatbuffer as a graph that mutants can edit, through its object API.

An op that is inserted, or that another becomes, has its default options. A node `signature` has a
signature's outputs as its operands, by key.
"""

from __future__ import annotations

import copy
from functools import partial
from pathlib import Path
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from kconform.judge.evidence import Array
from scripts.mutants.artifacts.graph import Boundary, Graph, Key, Node, Value

_OPS = {code: name for name, code in vars(schema.BuiltinOperator).items() if name.isupper()}
_DTYPES = {code: name.lower() for name, code in vars(schema.TensorType).items() if name.isupper()}
#: The old field for an op's code holds one byte, and this value says to read the new one.
_SEE_NEW_CODE = 127


class LitertNode(Node):
    def __init__(self, raw: Any, model: Any, graph: Any, values: list[Value]) -> None:
        self._raw, self._model, self._graph = raw, model, graph
        raw.inputs = [] if raw.inputs is None else list(raw.inputs)
        code = model.operatorCodes[raw.opcodeIndex]
        super().__init__(
            _OPS[max(code.builtinCode, code.deprecatedBuiltinCode)],
            {position: values[index] for position, index in enumerate(raw.inputs) if index >= 0},
            [values[index] for index in (() if raw.outputs is None else raw.outputs)],
            dict(vars(raw.builtinOptions)) if raw.builtinOptions else {},
            graph is not model.subgraphs[0],
        )

    def change(self, **attributes: Any) -> None:
        vars(self._raw.builtinOptions).update(attributes)

    def insert(self, key: Key, op: str, *constants: Array, **attributes: Any) -> None:
        new, graph = schema.OperatorT(), self._graph
        new.opcodeIndex = self._code(op)
        result = copy.copy(graph.tensors[self[key].handle])
        result.name, result.buffer = f"mutant_{len(graph.tensors)}", 0
        new.inputs = [self[key].handle, *map(self._constant, constants)]
        new.outputs = [_append(graph.tensors, result)]
        graph.operators.insert(graph.operators.index(self._raw), new)
        self._connect(key, new.outputs[0])

    def become(self, op: str, *constants: Array, **attributes: Any) -> None:
        self._raw.opcodeIndex = self._code(op)
        self._raw.inputs += map(self._constant, constants)
        self._raw.builtinOptions, self._raw.builtinOptionsType = None, schema.BuiltinOptions.NONE

    def _code(self, op: str) -> int:
        code = schema.OperatorCodeT()
        code.builtinCode = getattr(schema.BuiltinOperator, op)
        code.deprecatedBuiltinCode = min(code.builtinCode, _SEE_NEW_CODE)
        return _append(self._model.operatorCodes, code)

    def _constant(self, array: Array) -> int:
        buffer, tensor = schema.BufferT(), schema.TensorT()
        buffer.data = np.frombuffer(array.tobytes(), np.uint8)
        tensor.name, tensor.shape = f"mutant_{len(self._graph.tensors)}", list(array.shape)
        tensor.type = getattr(schema.TensorType, array.dtype.name.upper())
        tensor.buffer = _append(self._model.buffers, buffer)
        return _append(self._graph.tensors, tensor)

    def _connect(self, key: Key, handle: Any) -> None:
        self._raw.inputs[key] = handle


def read(artifact: bytes, folder: Path) -> Graph:
    model = schema.ModelT.InitFromPackedBuf(bytearray(artifact), 0)
    nodes: list[Node] = []
    for number, graph in enumerate(model.subgraphs):
        values = [_value(model, index, tensor) for index, tensor in enumerate(graph.tensors or ())]
        nodes += (LitertNode(raw, model, graph, values) for raw in graph.operators or ())
        signatures = (each for each in model.signatureDefs or () if each.subgraphIndex == number)
        nodes += (_signature(each, values) for each in signatures)

    def save() -> bytes:
        builder = flatbuffers.Builder()
        builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
        return bytes(builder.Output())

    return Graph(nodes, save)


def _signature(raw: Any, values: list[Value]) -> Boundary:
    entries: dict[Key, Any] = {each.name.decode(): each for each in raw.outputs or ()}

    def connect(key: Key, handle: int) -> None:
        entries[key].tensorIndex = handle

    given = {key: values[entry.tensorIndex] for key, entry in entries.items()}
    return Boundary("signature", given, (), connect, nested=False)


def _append(items: list[Any], item: Any) -> int:
    items.append(item)
    return len(items) - 1


def _value(model: Any, index: int, tensor: Any) -> Value:
    sizes = tensor.shape if tensor.shapeSignature is None else tensor.shapeSignature
    shape = tuple(int(n) if n >= 0 else None for n in (() if sizes is None else sizes))
    return Value(index, shape, _DTYPES[tensor.type], partial(_array, model, tensor))


def _array(model: Any, tensor: Any) -> Array | None:
    data, dtype = model.buffers[tensor.buffer].data, _DTYPES[tensor.type]
    if data is None or not len(data) or dtype not in np.sctypeDict:
        return None
    return np.frombuffer(bytes(data), dtype).reshape(() if tensor.shape is None else tensor.shape)
