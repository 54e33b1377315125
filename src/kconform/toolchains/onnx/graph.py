"""The graph of an ONNX file, with the shapes that onnx can infer."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import Any

import onnx

from kconform.core.model_graph import GraphOp, GraphTensor, ModelGraph, Scales
from kconform.judge.evidence import NotJudged
from kconform.toolchains.onnx import qdq
from kconform.worker.messages import reading

_TYPES = onnx.TensorProto
#: These hold shapes, indices and masks.
_NOT_WEIGHTS = (_TYPES.INT64, _TYPES.INT32, _TYPES.BOOL, _TYPES.STRING)
_ATTRIBUTES = {"perm": "perm", "kernel_shape": "kernel", "strides": "strides", "group": "groups"}
#: Larger weights are emptied before shape inference, which copies the whole model but reads the
#: values of small tensors only.
_MOST_KEPT_BYTES = 1024


def onnx_proto(path: str) -> Any:
    """Load an ONNX file without its external data."""
    with reading(path):
        return onnx.load_model(path, "protobuf", load_external_data=False)


def graphs_in(graph: Any) -> Iterator[Any]:
    """Yield a graph, and then the bodies of its loops and branches at any depth."""
    yield graph
    for attribute in (each for node in graph.node for each in node.attribute):
        if attribute.HasField("g"):
            yield from graphs_in(attribute.g)


def read(path: str) -> dict[str, Any]:
    proto = onnx_proto(path)
    for tensor in proto.graph.initializer:
        # A vector may be a quantized tensor's scales.
        if tensor.ByteSize() > _MOST_KEPT_BYTES and len(tensor.dims) > 1:
            tensor.ClearField("raw_data")
            tensor.ClearField("float_data")
    # A model that inference rejects is still worth seeing, with the shapes that it declares.
    with contextlib.suppress(onnx.shape_inference.InferenceError, onnx.checker.ValidationError):
        proto = onnx.shape_inference.infer_shapes(proto, data_prop=True)
    functions = {(function.domain, function.name): function for function in proto.functions}
    return asdict(_graph(proto.graph, functions))


def _graph(graph: Any, functions: Mapping[tuple[str, str], Any]) -> ModelGraph:
    tensors = {v.name: _declared(v.type) for v in (*graph.input, *graph.value_info, *graph.output)}
    constants = {tensor.name: _constant(tensor) for tensor in graph.initializer}
    inputs = [value.name for value in graph.input if value.name not in constants]
    tensors |= constants
    operations = [_operation(node, tensors, functions) for node in graph.node]
    for name, scales in _scales(graph):
        tensors.setdefault(name, GraphTensor()).scales = scales
    return ModelGraph(inputs, [value.name for value in graph.output], operations, tensors)


def _scales(graph: Any) -> Iterator[tuple[str, Scales]]:
    """Yield each quantized tensor's name and scales, if those are constants in the file itself.

    Scales that are computed, or kept as external data, are passed over.
    """
    stored = qdq.constants_of(graph)
    constants = {n: t for n, t in stored.items() if len(t.dims) < 2 and not t.external_data}
    # onnxruntime multiplies an integer product by the scale that is named after its weight.
    for node in (each for each in graph.node if each.op_type.endswith("Integer")):
        names = [node.input[1].removesuffix("_quantized") + "_scale", *node.input[3:]]
        if all(name in constants for name in names):
            yield node.input[1], _of([constants[name] for name in names], None)
    for node in (each for each in graph.node if not each.op_type.endswith("Integer")):
        try:
            parts = qdq.expanded(node, constants)
        except (NotJudged, KeyError):
            continue
        for part in parts:
            names = [name for name in part.input[1:] if name]
            if part.op_type in (qdq.QUANTIZE, qdq.DEQUANTIZE) and set(names) <= set(constants):
                tensor = part.output[0] if part.op_type == qdq.QUANTIZE else part.input[0]
                axis = qdq.attributes(part).get("axis", 1)
                yield tensor, _of([constants[name] for name in names], axis)


def _of(parameters: Sequence[Any], axis: int | None) -> Scales:
    scale, *rest = (qdq.array_of(tensor).ravel() for tensor in parameters)
    return Scales.of(scale, rest[0] if rest else (), axis)


def _operation(
    node: Any, tensors: dict[str, GraphTensor], functions: Mapping[tuple[str, str], Any]
) -> GraphOp:
    operation = GraphOp(
        node.name or next(filter(None, node.output), node.op_type),
        node.op_type,
        [name for name in node.input if name],
        [name for name in node.output if name],
        {"channels_first": True} if "Conv" in node.op_type else {},
    )
    for attribute in node.attribute:
        if attribute.HasField("g"):
            operation.bodies[attribute.name] = _graph(attribute.g, functions)
        elif attribute.name in _ATTRIBUTES:
            operation.attrs[_ATTRIBUTES[attribute.name]] = list(attribute.ints) or attribute.i
        elif node.op_type == "Constant" and attribute.HasField("t"):
            tensors[node.output[0]] = _constant(attribute.t)
    if function := functions.get((node.domain, node.op_type)):
        others = {key: each for key, each in functions.items() if each is not function}
        inner: dict[str, GraphTensor] = {}
        steps = [_operation(each, inner, others) for each in function.node]
        operation.bodies["function"] = ModelGraph(
            [*function.input], [*function.output], steps, inner
        )
    if node.op_type == "ConstantOfShape" and node.input[0] in tensors:
        # The light models of onnx's own tests make their weights this way.
        made = tensors.get(node.output[0], GraphTensor())
        sizes = [size for size in made.shape or () if isinstance(size, int)]
        if tensors[node.input[0]].constant and "float" in str(made.dtype) and sizes == made.shape:
            made.params = math.prod(sizes) if sizes else 0
    return operation


def _dtype(code: int) -> str | None:
    return qdq.dtype_of(code) if code and code in _TYPES.DataType.values() else None


def _declared(kind: Any) -> GraphTensor:
    if not kind.HasField("tensor_type"):
        return GraphTensor(dtype=(kind.WhichOneof("value") or "").removesuffix("_type") or None)
    tensor = kind.tensor_type
    sizes = [_size(dim) for dim in tensor.shape.dim] if tensor.HasField("shape") else None
    return GraphTensor(sizes, _dtype(tensor.elem_type))


def _size(dim: Any) -> int | str | None:
    if dim.HasField("dim_value"):
        return int(dim.dim_value)
    return dim.dim_param if dim.dim_param and not dim.dim_param.startswith("unk__") else None


def _constant(tensor: Any) -> GraphTensor:
    is_weight = bool(tensor.dims) and tensor.data_type not in _NOT_WEIGHTS
    params = math.prod(tensor.dims) if is_weight else 0
    return GraphTensor([*tensor.dims], _dtype(tensor.data_type), True, params)
