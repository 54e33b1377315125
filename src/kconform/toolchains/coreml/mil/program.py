"""Reads the ML Program of an `.mlpackage` as it was saved, with none of the converter's help."""

from __future__ import annotations

import struct
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from kconform.core.sites import Shape
from kconform.judge.evidence import Array
from kconform.judge.quantized.twin import unpacked

_BLOB_HEADER = struct.Struct("<IIQQ")
_BLOB_MARK = 0xDEADBEEF
#: The MIL dtypes that NumPy has too.
NUMPY = frozenset(
    {"bool", "float16", "float32", "float64"}
    | {f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)}
)


@dataclass(frozen=True)
class Variable:
    name: str
    #: None for a list.
    dtype: str | None
    shape: Shape | None


@dataclass(frozen=True)
class MilOp:
    type: str
    #: For each parameter, its arguments: the names of variables, or values.
    inputs: Mapping[str, tuple[Any, ...]]
    outputs: tuple[Variable, ...]
    blocks: tuple[Block, ...] = ()
    #: The value of a `const`, or None if NumPy has no type for it.
    value: Array | None = None


@dataclass(frozen=True)
class Block:
    inputs: tuple[Variable, ...]
    operations: tuple[MilOp, ...]
    outputs: tuple[str, ...]

    def walk(self) -> Iterator[MilOp]:
        for operation in self.operations:
            yield operation
            for block in operation.blocks:
                yield from block.walk()

    def variables(self) -> dict[str, Variable]:
        made = (variable for operation in self.operations for variable in operation.outputs)
        return {variable.name: variable for variable in (*self.inputs, *made)}


def main_function(spec: Any) -> str:
    return getattr(spec.description, "defaultFunctionName", "") or "main"


def read_program(spec: Any, weights: str | None, function: str | None = None) -> Block:
    """Read a function of a specification, by default the main one. `weights` is a folder."""
    main = spec.mlProgram.functions[function or main_function(spec)]
    return _block(main.block_specializations[main.opset], main.inputs, Path(weights or "."))


def _block(block: Any, inputs: Any, weights: Path) -> Block:
    operations = tuple(_operation(op, weights) for op in block.operations)
    return Block(tuple(map(_variable, inputs)), operations, tuple(block.outputs))


def _operation(op: Any, weights: Path) -> MilOp:
    inputs = {
        name: tuple(each.name or _value(each.value, weights) for each in argument.arguments)
        for name, argument in sorted(op.inputs.items())
    }
    if op.type.startswith("constexpr"):
        # Before iOS 18, their parameters are attributes.
        inputs |= {n: (_value(v, weights),) for n, v in op.attributes.items() if n != "name"}
    return MilOp(
        op.type,
        inputs,
        tuple(map(_variable, op.outputs)),
        tuple(_block(block, block.inputs, weights) for block in op.blocks),
        _value(op.attributes["val"], weights) if op.type == "const" else None,
    )


def _variable(named: Any) -> Variable:
    if not named.type.HasField("tensorType"):
        return Variable(named.name, None, None)
    return Variable(named.name, *_tensor_type(named.type.tensorType))


def _tensor_type(tensor: Any) -> tuple[str, Shape | None]:
    names = tensor.DESCRIPTOR.fields_by_name["dataType"].enum_type.values_by_number
    sizes = tuple(d.constant.size if d.HasField("constant") else None for d in tensor.dimensions)
    return names[tensor.dataType].name.lower(), None if tensor.rank < 0 else sizes


def _value(value: Any, weights: Path) -> Array | None:
    dtype, shape = _tensor_type(value.type.tensorType)
    if dtype not in NUMPY and dtype != "string" and "int" not in dtype:
        return None
    sizes = [size or 0 for size in shape or ()]
    tensor = value.immediateValue.tensor
    if value.HasField("blobFileValue"):
        data = _blob(value.blobFileValue, weights)
    elif (field := tensor.WhichOneof("value")) == "bytes":
        data = tensor.bytes.values
    else:
        items = list(getattr(tensor, field).values) if field else []
        return np.array(items, str if dtype == "string" else dtype).reshape(sizes)
    if dtype in NUMPY:
        return np.frombuffer(data, dtype).reshape(sizes)
    return unpacked(data, dtype, sizes)


def _blob(blob: Any, weights: Path) -> bytes:
    with (weights / Path(blob.fileName).name).open("rb") as file:
        file.seek(blob.offset)
        mark, _, size, start = _BLOB_HEADER.unpack(file.read(_BLOB_HEADER.size))
        if mark != _BLOB_MARK:
            raise ValueError(f"{blob.fileName} holds no weights at offset {blob.offset}")
        file.seek(start)
        return file.read(size)
