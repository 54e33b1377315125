"""The MIL program of a Core ML package as a graph that mutants can edit.

MIL has no attributes: an op's settings are constant operands, and show here as both. A node
`next_iteration` has what a loop's body returns as its operands, and what it takes as its outputs.
"""

from __future__ import annotations

import itertools
import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from coremltools.proto import MIL_pb2, Model_pb2

from kconform.judge.evidence import Array
from kconform.toolchains.coreml.mil.program import Block, MilOp, read_program
from scripts.mutants.artifacts.graph import Boundary, Graph, Key, Node, Value

_DATA = "Data/com.apple.CoreML"
_NAMES = (f"mutant_{number}" for number in itertools.count())
#: By NumPy's kind of dtype: MIL's type, and the field that holds such values.
_TYPES = {
    "f": ("FLOAT32", "floats"),
    "i": ("INT32", "ints"),
    "b": ("BOOL", "bools"),
    "U": ("STRING", "strings"),
}
#: A larger constant is a weight, and no setting.
_SETTING_SIZE = 16


class MilNode(Node):
    """A parameter with several arguments has the keys `name`, `name.1`, `name.2` and so on."""

    def __init__(
        self, op: MilOp, proto: Any, block: Any, values: dict[str, Value], nested: bool
    ) -> None:
        self._proto, self._block = proto, block
        inputs: dict[Key, Value] = {
            f"{name}.{i}" if i else name: values[each] if isinstance(each, str) else _literal(each)
            for name, arguments in op.inputs.items()
            for i, each in enumerate(arguments)
        }
        settings = {
            str(name): value.constant.tolist()
            for name, value in inputs.items()
            if value.constant is not None and value.constant.size <= _SETTING_SIZE
        }
        super().__init__(op.type, inputs, [values[v.name] for v in op.outputs], settings, nested)

    def change(self, **attributes: Any) -> None:
        self.feed_all({name: np.asarray(value) for name, value in attributes.items()})

    def insert(self, key: Key, op: str, *constants: Array, **attributes: Any) -> None:
        new, operand = MIL_pb2.Operation(type=op), self[key]
        new.inputs["x"].arguments.add(name=operand.handle)
        for name, value in attributes.items():
            new.inputs[name].arguments.add(value=self._constant(np.asarray(value)))
        result = new.outputs.add(name=next(_NAMES))
        _describe(result.type, _TYPES[np.dtype(operand.dtype).kind][0], operand.shape)
        self._block.operations.insert(list(self._block.operations).index(self._proto), new)
        self._connect(key, result.name)

    def become(self, op: str, *constants: Array, **attributes: Any) -> None:
        self._proto.type = op
        for name in set(self._proto.inputs) - {"x"}:
            del self._proto.inputs[name]
        self.change(**attributes)

    def _constant(self, array: Array) -> Any:
        value, (dtype, field) = MIL_pb2.Value(), _TYPES[array.dtype.kind]
        _describe(value.type, dtype, array.shape)
        getattr(value.immediateValue.tensor, field).values.extend(array.ravel().tolist())
        return value

    def _connect(self, key: Key, handle: Any) -> None:
        name, _, position = str(key).partition(".")
        arguments = self._proto.inputs[name].arguments
        argument = arguments[int(position or 0)] if arguments else arguments.add()
        if isinstance(handle, str):
            argument.name = handle
        else:
            argument.value.CopyFrom(handle)


def read(artifact: str, folder: Path) -> Graph:
    spec = Model_pb2.Model.FromString(Path(artifact, _DATA, "model.mlmodel").read_bytes())
    main = spec.mlProgram.functions["main"]
    program = read_program(spec, f"{artifact}/{_DATA}/weights")
    nodes = list(_nodes(program, main.block_specializations[main.opset], {}, nested=False))

    def save() -> str:
        package = shutil.copytree(artifact, folder / "mutant.mlpackage")
        Path(package, _DATA, "model.mlmodel").write_bytes(spec.SerializeToString())
        return str(package)

    return Graph(nodes, save)


def _nodes(
    block: Block, proto: Any, outer: dict[str, Value], nested: bool, repeats: bool = False
) -> Iterator[Node]:
    own = block.variables().items()
    values = outer | {n: Value(n, tuple(v.shape or ()), v.dtype or "") for n, v in own}
    for op, raw in zip(block.operations, proto.operations, strict=True):
        if op.type == "const":
            values[op.outputs[0].name].load = partial(getattr, op, "value")
            continue
        yield MilNode(op, raw, proto, values, nested)
        for body, raw_body in zip(op.blocks, raw.blocks, strict=True):
            # A loop's first block is its condition.
            is_loop_body = op.type == "while_loop" and body is op.blocks[1]
            yield from _nodes(body, raw_body, values, nested=True, repeats=is_loop_body)
    if repeats:
        given: dict[Key, Value] = {i: values[name] for i, name in enumerate(proto.outputs)}
        taken = [values[each.name] for each in proto.inputs]
        yield Boundary("next_iteration", given, taken, proto.outputs.__setitem__, nested)


def _literal(array: Array | None) -> Value:
    return Value(None, () if array is None else array.shape, load=lambda: array)


def _describe(kind: Any, dtype: str, shape: tuple[int | None, ...]) -> None:
    kind.tensorType.dataType, kind.tensorType.rank = getattr(MIL_pb2, dtype), len(shape)
    for size in shape:
        axis = kind.tensorType.dimensions.add()
        if size is None:
            axis.unknown.variadic = False
        else:
            axis.constant.size = size
