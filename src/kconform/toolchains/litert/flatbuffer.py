"""Reads, changes and writes LiteRT flatbuffers through their schema."""

from __future__ import annotations

import math
from collections.abc import Iterator
from importlib.metadata import version
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from kconform.judge.evidence import Array
from kconform.worker.job import HalfConstants


def names_in(enumeration: type) -> dict[int, str]:
    """Return the names of a schema enumeration, by their codes."""
    return {code: name for name, code in vars(enumeration).items() if isinstance(code, int)}


_OPS = names_in(schema.BuiltinOperator)


def table(kind: type, **fields: Any) -> Any:
    """Return a new object of a schema class, with these fields set."""
    made = kind()
    vars(made).update(fields)
    return made


class _Builder1(flatbuffers.Builder):  # type: ignore[misc]
    """A builder for flatbuffers 1, which wants a vector's length again at the vector's end.

    TensorFlow 2.9 requires that release.
    """

    def StartVector(self, size: int, length: int, alignment: int) -> Any:
        self._length = length
        return super().StartVector(size, length, alignment)

    def EndVector(self, length: int | None = None) -> Any:
        return super().EndVector(self._length if length is None else length)


_Builder: Any = _Builder1 if version("flatbuffers").startswith("1.") else flatbuffers.Builder
#: The schema demands this alignment of a buffer's data, which its generated Python code ignores.
_ALIGNMENT = 16
#: The largest code that fits into the old one-byte field, where it stands for any larger one.
_MOST_DEPRECATED_CODE = 127


class _AligningBuilder(_Builder):  # type: ignore[misc]
    def CreateNumpyVector(self, array: Array) -> Any:
        if array.dtype == np.uint8:
            self.Prep(_ALIGNMENT, array.size)
        return super().CreateNumpyVector(array)


def packed(model: Any, size: int = 0) -> bytearray:
    """Serialize a model. `size` is an estimate of the result's length, to allocate at once."""
    builder = _AligningBuilder(size + 2**16)
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytearray(builder.Output())


def repacked(model: Any, original: bytes) -> list[bytearray | memoryview]:
    """Serialize a changed model, and return the pieces of its file in order.

    A large model keeps its data after the flatbuffer, which holds only offsets from the file's
    start. That data is taken from `original`, and the offsets are moved to match.
    """
    buffers = [buffer for buffer in model.buffers if buffer.offset > 1]
    every_op = (op for graph in model.subgraphs for op in graph.operators or ())
    ops = [op for op in every_op if op.largeCustomOptionsOffset > 1]
    offsets = [*(each.offset for each in buffers), *(op.largeCustomOptionsOffset for op in ops)]
    if not offsets:
        return [packed(model, len(original))]
    start = min(offsets) - min(offsets) % _ALIGNMENT
    # Offsets have a fixed width, so moving them leaves this length as it is.
    length = math.ceil(len(packed(model)) / _ALIGNMENT) * _ALIGNMENT
    for buffer in buffers:
        buffer.offset += length - start
    for op in ops:
        op.largeCustomOptionsOffset += length - start
    return [packed(model).ljust(length, b"\0"), memoryview(original)[start:]]


def kind_of(model: Any, op: Any) -> str:
    code = model.operatorCodes[op.opcodeIndex]
    builtin = _OPS.get(max(code.builtinCode, code.deprecatedBuiltinCode), "UNKNOWN")
    return str(code.customCode.decode()) if code.customCode else builtin


def code_of(model: Any, kind: str) -> int:
    """Return the index of a builtin op among the model's operator codes, adding it if need be."""
    code = getattr(schema.BuiltinOperator, kind)
    codes = [max(each.builtinCode, each.deprecatedBuiltinCode) for each in model.operatorCodes]
    if code not in codes:
        fields = {"builtinCode": code, "deprecatedBuiltinCode": min(code, _MOST_DEPRECATED_CODE)}
        model.operatorCodes.append(table(schema.OperatorCodeT, **fields))
    return [*codes, code].index(code)


def numbers(array: Any) -> list[int]:
    return [] if array is None else [int(item) for item in array]


def is_constant(model: Any, tensor: Any) -> bool:
    buffer = model.buffers[tensor.buffer]
    return bool((buffer.data is not None and len(buffer.data) > 0) or buffer.offset > 1)


def has_scale(tensor: Any) -> bool:
    scales = tensor.quantization and tensor.quantization.scale
    return scales is not None and len(scales) > 0 and tensor.type != schema.TensorType.FLOAT32


def count_loops(flatbuffer: bytes) -> int:
    ops = schema.BuiltinOperator
    # How many of the model's loops each op stands for.
    weights = {ops.WHILE: 1, ops.STABLEHLO_WHILE: 1}
    weights |= {ops.UNIDIRECTIONAL_SEQUENCE_LSTM: 1, ops.UNIDIRECTIONAL_SEQUENCE_RNN: 1}
    weights |= {ops.BIDIRECTIONAL_SEQUENCE_LSTM: 2, ops.BIDIRECTIONAL_SEQUENCE_RNN: 2}
    model = schema.Model.GetRootAs(flatbuffer)
    count = 0
    for graph in map(model.Subgraphs, range(model.SubgraphsLength())):
        for op in map(graph.Operators, range(graph.OperatorsLength())):
            code = model.OperatorCodes(op.OpcodeIndex())
            count += weights.get(max(code.BuiltinCode(), code.DeprecatedBuiltinCode()), 0)
    return count


def main_outputs(flatbuffer: bytes) -> dict[str, int]:
    """Return the tensor index of each output name, in the signatures of subgraph 0.

    That is the subgraph which the interpreter runs when it is called without a signature.
    """
    model = schema.Model.GetRootAs(flatbuffer)
    signatures = map(model.SignatureDefs, range(model.SignatureDefsLength()))
    return {
        port.Name().decode(): port.TensorIndex()
        for signature in signatures
        if signature.SubgraphIndex() == 0
        for port in map(signature.Outputs, range(signature.OutputsLength()))
    }


def _tensors(flatbuffer: bytes) -> Iterator[Any]:
    model = schema.Model.GetRootAs(flatbuffer)
    for graph in map(model.Subgraphs, range(model.SubgraphsLength())):
        yield from map(graph.Tensors, range(graph.TensorsLength()))


def halves_in(flatbuffer: bytes) -> HalfConstants | None:
    """Return the file's float16 constants, or None if it has no float16 tensor."""
    if all(tensor.Type() != schema.TensorType.FLOAT16 for tensor in _tensors(flatbuffer)):
        return None
    half = _constants(flatbuffer, schema.TensorType.FLOAT16, np.float16)
    wide = _constants(flatbuffer, schema.TensorType.FLOAT32, np.float32)
    return HalfConstants(sum(a.size for a in half), sum(a.size for a in wide), lambda: half)


def _constants(flatbuffer: bytes, tensor_type: int, dtype: type) -> list[Array]:
    """Return the constants of that type, as flat views of the file's bytes."""
    model = schema.Model.GetRootAs(flatbuffer)
    numbers = {tensor.Buffer() for tensor in _tensors(flatbuffer) if tensor.Type() == tensor_type}
    arrays: list[Array] = []
    for buffer in map(model.Buffers, numbers):
        if buffer.Offset() > 1:
            data = np.frombuffer(flatbuffer, np.uint8, buffer.Size(), buffer.Offset())
            arrays.append(data.view(dtype))
        elif buffer.DataLength():
            arrays.append(buffer.DataAsNumpy().view(dtype))
    return arrays


def is_quantized(flatbuffer: bytes) -> bool:
    return any(t.Quantization() and t.Quantization().ScaleLength() for t in _tensors(flatbuffer))


def smallest_model() -> bytes:
    """Return the model `y = a + b`, to try an accelerator on without importing a converter."""
    tensors = [table(schema.TensorT, name=name, shape=[1, 4]) for name in "aby"]
    add = table(
        schema.OperatorT,
        inputs=[0, 1],
        outputs=[2],
        builtinOptionsType=schema.BuiltinOptions.AddOptions,
        builtinOptions=schema.AddOptionsT(),
    )
    model = table(
        schema.ModelT,
        version=3,
        buffers=[schema.BufferT()],
        operatorCodes=[table(schema.OperatorCodeT, builtinCode=schema.BuiltinOperator.ADD)],
        subgraphs=[
            table(schema.SubGraphT, tensors=tensors, inputs=[0, 1], outputs=[2], operators=[add])
        ],
    )
    return bytes(packed(model))
