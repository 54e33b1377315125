"""An `ov.Model` as a graph that mutants can edit.

A new op goes by the name of its function in the opset, such as `reduce_mean`.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import openvino as ov
from openvino import opset13

from kconform.judge.evidence import Array
from scripts.mutants.artifacts.graph import Graph, Key, Node, Value
from scripts.mutants.mutant import refuse

#: Their attributes hold whole graphs, which Python cannot read that way.
_LOOPS = ("Loop", "TensorIterator")


class OpenvinoNode(Node):
    def __init__(self, raw: Any, values: dict[Any, Value], nested: bool) -> None:
        self._raw, op = raw, raw.get_type_name()
        super().__init__(
            op,
            {i: values[_key(port)] for i, port in enumerate(raw.input_values())},
            [values[_key(port)] for port in raw.outputs()],
            {} if op in (*_LOOPS, "If") else _attributes(raw),
            nested,
        )

    def change(self, **attributes: Any) -> None:
        for name, value in attributes.items():
            self._raw.set_attribute(name, value)

    def insert(self, key: Key, op: str, *constants: Array, **attributes: Any) -> None:
        # From the port, so that a second insertion follows the first.
        made = getattr(opset13, op)(self._raw.input_value(key), *constants, **attributes)
        self._connect(key, made.output(0))

    def become(self, op: str, *constants: Array, **attributes: Any) -> None:
        operands = (value.handle for value in self.inputs.values())
        made = getattr(opset13, op)(*operands, *constants, **attributes)
        self._raw.output(0).replace(made.output(0))

    def _constant(self, array: Array) -> Any:
        return opset13.constant(np.array(array, order="C")).output(0)

    def _connect(self, key: Key, handle: Any) -> None:
        self._raw.input(key).replace_source_output(handle)


def read(artifact: Any, folder: Path) -> Graph:
    model = artifact.clone()

    def save() -> Any:
        try:
            model.validate_nodes_and_infer_types()
        except RuntimeError as error:
            # The converter validates its model too, so a wrong shape would end there.
            refuse(str(error))
        return model

    return Graph(list(_nodes(model, nested=False)), save)


def _nodes(model: Any, nested: bool) -> Iterator[Node]:
    values: dict[Any, Value] = {}
    for raw in model.get_ordered_ops():
        op = raw.get_type_name()
        values |= {_key(port): _value(port) for port in raw.outputs()}
        if op == "Constant":
            values[_key(raw.output(0))].load = partial(_array, raw)
        elif op != "Parameter":
            yield OpenvinoNode(raw, values, nested)
        if op in _LOOPS:
            yield from _nodes(raw.get_function(), nested=True)


def _key(port: Any) -> tuple[int, int]:
    return port.get_node().get_instance_id(), port.get_index()


def _value(port: Any) -> Value:
    shape, kind = port.get_partial_shape(), port.get_element_type()
    axes = shape if shape.rank.is_static else ()
    sizes = tuple(axis.get_length() if axis.is_static else None for axis in axes)
    return Value(port, sizes, kind.get_type_name())


def _array(raw: Any) -> Array | None:
    return None if raw.get_element_type() == ov.Type.string else np.array(raw.data)


def _attributes(raw: Any) -> dict[str, Any]:
    try:
        return dict(raw.get_attributes())
    except RuntimeError:
        # A few ops have an attribute of a type that the bindings lack.
        return {}
