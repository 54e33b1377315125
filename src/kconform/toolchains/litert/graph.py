"""The graph of a LiteRT flatbuffer, read through its schema."""

from __future__ import annotations

import math
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ai_edge_litert import schema_py_generated as schema

from kconform.core.model_graph import GraphOp, GraphTensor, ModelGraph
from kconform.worker.messages import reading


def _names(enumeration: type) -> dict[int, str]:
    return {code: name for name, code in vars(enumeration).items() if isinstance(code, int)}


_OPS, _TYPES = _names(schema.BuiltinOperator), _names(schema.TensorType)
_ACTIVATIONS = _names(schema.ActivationFunctionType)
_BODIES = ("cond", "body", "then", "else", "init", "decomposition")


def read(path: str) -> dict[str, Any]:
    with reading(path):
        model = schema.ModelT.InitFromPackedBuf(Path(path).read_bytes(), 0)
        signature = (model.signatureDefs or [None])[0]
        # Users know the inputs and outputs by the names that the signature has for them.
        ports = [*signature.inputs, *signature.outputs] if signature else []
        known = {port.tensorIndex: port.name.decode() for port in reversed(ports)}
        return asdict(_graph(model, signature.subgraphIndex if signature else 0, known))


def _graph(model: Any, index: int, known: dict[int, str]) -> ModelGraph:
    graph = model.subgraphs[index]
    names: dict[int, str] = {}
    tensors: dict[str, GraphTensor] = {}
    for number, tensor in enumerate(graph.tensors or ()):
        # A fused op's result is named after all that went into it.
        name = known.get(number) or (tensor.name or b"").decode().split(";")[0] or "tensor"
        names[number] = name = f"{name}#{number}" if name in tensors else name
        tensors[name] = _tensor(model, tensor)

    def named(numbers: Any) -> list[str]:
        return [names[number] for number in _list(numbers) if number >= 0]

    operations = []
    for op in graph.operators or ():
        code = model.operatorCodes[op.opcodeIndex]
        kind = _OPS.get(max(code.builtinCode, code.deprecatedBuiltinCode), "UNKNOWN")
        kind = code.customCode.decode() if code.customCode else kind
        inputs, outputs = named(op.inputs), named(op.outputs)
        options = op.builtinOptions or op.builtinOptions2
        bodies = {name: getattr(options, f"{name}SubgraphIndex", None) for name in _BODIES}
        operations.append(
            GraphOp(
                *((outputs or [kind.lower()])[0], kind, inputs, outputs),
                _attributes(kind, options, [tensors[name] for name in inputs]),
                {name: _graph(model, i, {}) for name, i in bodies.items() if i is not None},
            )
        )
    return ModelGraph(named(graph.inputs), named(graph.outputs), operations, tensors)


def _list(array: Any) -> list[int]:
    return [] if array is None else [int(item) for item in array]


def _tensor(model: Any, tensor: Any) -> GraphTensor:
    shape, dtype = _list(tensor.shape), _TYPES.get(tensor.type, "?").lower()
    buffer = model.buffers[tensor.buffer]
    constant = (buffer.data is not None and len(buffer.data) > 0) or buffer.offset > 1
    quantized = tensor.quantization is not None and tensor.quantization.scale is not None
    weights = constant and bool(shape) and ("float" in dtype or quantized)
    sizes = [None if size < 0 else size for size in _list(tensor.shapeSignature) or shape]
    return GraphTensor([*sizes], dtype, bool(constant), math.prod(shape) * weights)


def _attributes(kind: str, options: Any, inputs: list[GraphTensor]) -> dict[str, Any]:
    attrs: dict[str, Any] = {}
    if fused := getattr(options, "fusedActivationFunction", 0):
        attrs["activation"] = _ACTIVATIONS[fused].lower()
    if hasattr(options, "strideH"):
        attrs["strides"] = [options.strideH, options.strideW]
    if hasattr(options, "filterHeight"):
        attrs["kernel"] = [options.filterHeight, options.filterWidth]
    elif kind.endswith(("CONV_2D", "TRANSPOSE_CONV")):
        attrs["kernel"] = (inputs[1].shape or [])[1:3]
    return attrs
