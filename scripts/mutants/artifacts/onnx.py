"""An ONNX model as a graph that mutants can edit."""

from __future__ import annotations

import itertools
from collections import ChainMap
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import onnx

from kconform.judge.evidence import Array
from scripts.mutants.artifacts.graph import Graph, Key, Node, Value

_NAMES = (f"mutant_{number}" for number in itertools.count())


class OnnxNode(Node):
    def __init__(self, proto: Any, graph: Any, values: ChainMap[str, Value], nested: bool) -> None:
        self._proto, self._graph = proto, graph
        settings = {a.name: onnx.helper.get_attribute_value(a) for a in proto.attribute}
        super().__init__(
            proto.op_type,
            {i: values.setdefault(n, Value(n)) for i, n in enumerate(proto.input) if n},
            [values.setdefault(name, Value(name)) for name in proto.output],
            {name: _decoded(value) for name, value in settings.items()},
            nested,
        )

    def change(self, **attributes: Any) -> None:
        for old in [each for each in self._proto.attribute if each.name in attributes]:
            self._proto.attribute.remove(old)
        self._proto.attribute.extend(onnx.helper.make_attribute(*a) for a in attributes.items())

    def insert(self, key: Key, op: str, *constants: Array, **attributes: Any) -> None:
        operands, name = [self[key].handle, *map(self._constant, constants)], next(_NAMES)
        self._graph.node.append(onnx.helper.make_node(op, operands, [name], **attributes))
        self._connect(key, name)

    def become(self, op: str, *constants: Array, **attributes: Any) -> None:
        self._proto.op_type = op
        self._proto.input.extend(map(self._constant, constants))
        del self._proto.attribute[:]
        self.change(**attributes)

    def _constant(self, array: Array) -> str:
        self._graph.initializer.append(onnx.numpy_helper.from_array(array, name := next(_NAMES)))
        return name

    def _connect(self, key: Key, handle: Any) -> None:
        self._proto.input[key] = handle


def read(artifact: bytes, folder: Path) -> Graph:
    model = onnx.load_model_from_string(artifact)
    # The inferred shapes stay out of the edited model, where they would contradict an edit.
    inferred = onnx.shape_inference.infer_shapes(model, data_prop=True)
    nodes = list(_nodes(model.graph, inferred.graph, ChainMap(), nested=False))

    def save() -> Any:
        _sort(model.graph)
        return model.SerializeToString()

    return Graph(nodes, save)


def _nodes(graph: Any, typed: Any, outer: ChainMap[str, Value], nested: bool) -> Iterator[Node]:
    values = outer.new_child()
    for info in (*typed.input, *typed.value_info, *typed.output):
        tensor = info.type.tensor_type
        shape = tuple(d.dim_value if d.HasField("dim_value") else None for d in tensor.shape.dim)
        values.setdefault(info.name, Value(info.name, shape, _dtype(tensor.elem_type)))
    for each in graph.initializer:
        load = partial(onnx.numpy_helper.to_array, each)
        values[each.name] = Value(each.name, tuple(each.dims), _dtype(each.data_type), load)
    for proto, twin in zip(graph.node, typed.node, strict=True):
        yield OnnxNode(proto, graph, values, nested)
        for body, typed_body in zip(_bodies(proto), _bodies(twin), strict=True):
            yield from _nodes(body, typed_body, values, nested=True)


def _decoded(value: Any) -> Any:
    # A TensorFlow op that tf2onnx could not convert keeps attributes that are not text.
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def _dtype(code: int) -> str:
    return str(onnx.helper.tensor_dtype_to_np_dtype(code)) if code else ""


def _bodies(proto: Any) -> list[Any]:
    return [each.g for each in proto.attribute if each.HasField("g")]


def _needs(proto: Any) -> set[str]:
    inner = (_needs(node) for body in _bodies(proto) for node in body.node)
    return set(proto.input).union(*inner)


def _sort(graph: Any) -> None:
    """ONNX wants each node after those that feed it, and edits do not keep to that."""
    waiting, ordered = [(node, _needs(node)) for node in graph.node], []
    unmade = {name for node in graph.node for name in node.output if name}
    while waiting:
        later = []
        for node, needs in waiting:
            if needs & unmade:
                later.append((node, needs))
                continue
            for body in _bodies(node):
                _sort(body)
            ordered.append(onnx.NodeProto.FromString(node.SerializeToString()))
            unmade -= set(node.output)
        if len(later) == len(waiting):
            raise ValueError("the edits made a cycle")
        waiting = later
    del graph.node[:]
    graph.node.extend(ordered)
