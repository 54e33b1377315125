"""Spells ONNX's integer ops as float ops between DequantizeLinear and QuantizeLinear."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from kconform.judge.evidence import Array, NotJudged
from kconform.judge.quantized.twin import along, unpacked

QUANTIZE, DEQUANTIZE, DYNAMIC = "QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear"
#: These take (tensor, scale, zero point) for each operand, then the result's scale and zero point.
_OPERANDS = {
    **dict.fromkeys(("Conv", "MatMul", "Add", "Mul"), 2),
    **dict.fromkeys(("Sigmoid", "LeakyRelu", "Softmax", "AveragePool", "GlobalAveragePool"), 1),
}
#: In an op's name, these say that it works on quantized tensors.
_MARKS = ("Quantize", "Dequantize", "QLinear", "QGemm", "QAttention", "Integer", "NBits")


def is_quantized(node: Any) -> bool:
    return any(mark in node.op_type for mark in _MARKS)


def name_of(node: Any) -> str:
    """Return the names that may tell a node's layer: its own, and its result's."""
    return f"{node.name};{node.output[0]}".lstrip(";")


def attributes(node: Any) -> dict[str, Any]:
    return {each.name: helper.get_attribute_value(each) for each in node.attribute}


def constants_of(graph: Any) -> dict[str, Any]:
    nodes = (node for node in graph.node if node.op_type == "Constant")
    made = {n.output[0]: a.t for n in nodes for a in n.attribute if a.HasField("t")}
    return made | {tensor.name: tensor for tensor in graph.initializer}


def dtype_of(code: int) -> str:
    name = str(TensorProto.DataType.Name(code).lower())
    return {"float": "float32", "double": "float64"}.get(name, name)


def array_of(tensor: Any) -> Array:
    array: Array = numpy_helper.to_array(tensor)
    return array.astype(np.int8) if dtype_of(tensor.data_type).endswith("int4") else array


def parameters(
    node: Any, constants: Mapping[str, Any], shape: Sequence[int]
) -> tuple[Array, Array]:
    """The scale and zero point of either op, made to broadcast to a tensor of this shape."""
    given = attributes(node)
    scale, *rest = (array_of(constants[name]) for name in node.input[1:] if name)
    axis, block = given.get("axis", 1), given.get("block_size", 0)
    zero_point = rest[0] if rest else np.zeros((), np.int8)
    return along(scale, axis, shape, block), along(zero_point, axis, shape, block)


def expanded(node: Any, constants: Mapping[str, Any]) -> list[Any]:
    """Raises NotJudged for an integer op that it does not know."""
    if not is_quantized(node) or node.op_type in (QUANTIZE, DEQUANTIZE, DYNAMIC):
        return [node]
    return list(_Expansion(node, constants).nodes())


class _Expansion:
    def __init__(self, node: Any, constants: Mapping[str, Any]) -> None:
        self._node, self._constants = node, constants
        self._inputs = [*node.input, *[""] * 12]
        self._made: list[Any] = []

    def nodes(self) -> Iterator[Any]:
        kind, inputs, given = self._node.op_type, self._inputs, attributes(self._node)
        plain = kind.removeprefix("QLinear").removesuffix("Integer")
        if given.pop("channels_last", 0):
            raise NotJudged(f"no allowance: {kind} is channels-last, as for one processor only")
        given.pop("opset", None)
        # The axis of a weight's output channels.
        axis = 0 if plain == "Conv" or given.get("transB") else -1
        if kind in ("ConvInteger", "MatMulInteger"):
            one = self._constant(np.float32(1))
            operands = [self._real(inputs[n], one, inputs[n + 2], axis=axis) for n in (0, 1)]
            self._add(plain, operands, self._node.output, **given)
        elif kind == "QLinearConcat":
            operands = [self._real(*inputs[n : n + 3]) for n in range(2, len(self._node.input), 3)]
            self._result(self._add("Concat", operands, **given), *inputs[:2])
        elif kind == "QGemm":
            operands = [self._real(*inputs[:3]), self._real(*inputs[3:6], axis=axis)]
            operands += self._bias(inputs[6], given.get("alpha", 1.0))
            self._result(self._add("Gemm", operands, **given), *inputs[7:9])
        elif kind.startswith("QLinear") and plain in _OPERANDS:
            end = 3 * _OPERANDS[plain]
            operands = [self._real(*inputs[n : n + 3], axis=axis) for n in range(0, end, 3)]
            operands += self._bias(inputs[end + 2])
            self._result(self._add(plain, operands, **given), *inputs[end : end + 2])
        elif kind == "DynamicQuantizeLSTM":
            self._lstm(given)
        elif kind == "MatMulNBits" and not inputs[4]:
            self._few_bits(given)
        else:
            raise NotJudged(f"no allowance: kconform does not know the integer op {kind}")
        yield from self._made

    def _lstm(self, given: Mapping[str, Any]) -> None:
        """Its weights are stored transposed, with scales for each direction."""
        inputs, kernels = self._inputs, []
        for levels, *pair in ([inputs[1], *inputs[8:10]], [inputs[2], *inputs[10:12]]):
            directions, rows, columns = self._constants[levels].dims
            arrays = (self._array(name).reshape(directions, 1, -1) for name in pair)
            scales = (self._constant(np.broadcast_to(a, (directions, 1, columns))) for a in arrays)
            real = self._real(levels, *scales, axis=1, block_size=rows)
            kernels.append(self._add("Transpose", [real], perm=[0, 2, 1]))
        x = self._add(DEQUANTIZE, self._dynamic(inputs[0]))
        self._add("LSTM", [x, *kernels, *inputs[3:8]], self._node.output, **given)

    def _few_bits(self, given: Mapping[str, Any]) -> None:
        """Each row of its weight is padded to whole blocks, and to whole bytes."""
        x, weight, scale, zero_point, _, bias = self._inputs[:6]
        rows, bits, scales = given["N"], given.get("bits", 4), self._array(scale)
        scales = scales.reshape(rows, -1)

        def unpack(name: str, columns: int) -> Array:
            data = self._array(name)
            if data.dtype != np.uint8:
                return data.reshape(rows, columns)
            width = data.size // rows * 8 // bits
            return unpacked(data.tobytes(), f"uint{bits}", (rows, width))[:, :columns]

        middle = np.full(scales.shape, 2 ** (bits - 1), np.uint8)
        points = unpack(zero_point, scales.shape[1]) if zero_point else middle
        names = map(self._constant, (unpack(weight, given["K"]), scales, points))
        kernel = self._add("Transpose", [self._real(*names, block_size=given["block_size"])])
        product = self._add("MatMul", [x, kernel], () if bias else self._node.output)
        if bias:
            self._add("Add", [product, bias], self._node.output)

    def _dynamic(self, x: str) -> list[str]:
        names = [f"{self._name()}/{part}" for part in ("levels", "scale", "zero_point")]
        self._add(DYNAMIC, [x], names)
        return names

    def _real(self, *operands: str, axis: int = 1, block_size: int = 0) -> str:
        """From levels, a scale and a zero point."""
        return self._add(DEQUANTIZE, operands, axis=axis, block_size=block_size)

    def _bias(self, levels: str, factor: float = 1.0) -> list[str]:
        if not levels:
            return []
        scale = factor * self._array(self._inputs[1]) * self._array(self._inputs[4])
        return [self._real(levels, self._constant(scale.astype(np.float32)), axis=-1)]

    def _result(self, real: str, scale: str, zero_point: str) -> None:
        kind, inputs = (QUANTIZE, [real, scale, zero_point]) if scale else ("Identity", [real])
        self._add(kind, inputs, self._node.output)

    def _array(self, name: str) -> Array:
        return array_of(self._constants[name])

    def _constant(self, value: Any) -> str:
        return self._add("Constant", [], value=numpy_helper.from_array(np.array(value)))

    def _name(self) -> str:
        return f"{next(filter(None, self._node.output))}/expanded{len(self._made)}"

    def _add(
        self, kind: str, inputs: Sequence[str], outputs: Sequence[str] = (), **given: Any
    ) -> str:
        name = f"{self._node.name};{self._name()}"
        self._made.append(helper.make_node(kind, inputs, outputs or [self._name()], name, **given))
        return str(self._made[-1].output[0])
