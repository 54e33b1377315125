"""Reads the graph of a LiteRT flatbuffer, for `kconform inspect`."""

from __future__ import annotations

import math
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ai_edge_litert import schema_py_generated as schema

from kconform.core.model_graph import GraphOp, GraphTensor, ModelGraph, Scales, side_by_side
from kconform.toolchains.litert.flatbuffer import has_scale, is_constant, kind_of, names_in, numbers
from kconform.worker.messages import reading

_TYPES = names_in(schema.TensorType)
_ACTIVATIONS = names_in(schema.ActivationFunctionType)
_BODIES = ("cond", "body", "then", "else", "init", "decomposition")


def read(path: str) -> dict[str, Any]:
    with reading(path):
        model = schema.ModelT.InitFromPackedBuf(Path(path).read_bytes(), 0)
        graphs = {}
        unseen = set(range(len(model.subgraphs)))
        for signature in model.signatureDefs or ():
            # Users know the inputs and outputs by the names that the signature has for them.
            ports = [*(signature.inputs or ()), *(signature.outputs or ())]
            known = {port.tensorIndex: port.name.decode() for port in reversed(ports)}
            if signature.subgraphIndex in unseen:
                name = (signature.signatureKey or b"").decode()
                graphs[name] = _graph(model, signature.subgraphIndex, known, unseen)
        # The interpreter prepares every subgraph, so those that no op seems to call are shown too.
        while unseen:
            index = min(unseen)
            graphs[f"subgraph {index}"] = _graph(model, index, {}, unseen)
        return asdict(side_by_side(graphs))


def _graph(model: Any, index: int, known: dict[int, str], unseen: set[int]) -> ModelGraph:
    """Read a subgraph and its bodies, and take their numbers out of `unseen`."""
    unseen.discard(index)
    graph = model.subgraphs[index]
    names: dict[int, str] = {}
    tensors: dict[str, GraphTensor] = {}
    for number, tensor in enumerate(graph.tensors or ()):
        # A fused op's result has the names of all the fused ops, joined by semicolons.
        name = known.get(number) or (tensor.name or b"").decode().split(";")[0] or "tensor"
        if name in tensors:
            name = f"{name}#{number}"
        names[number] = name
        tensors[name] = _tensor(model, tensor)

    def named(places: Any) -> list[str]:
        return [names[number] for number in numbers(places) if number >= 0]

    operations = []
    for op in graph.operators or ():
        kind, inputs, outputs = kind_of(model, op), named(op.inputs), named(op.outputs)
        options = op.builtinOptions or op.builtinOptions2
        bodies = {name: getattr(options, f"{name}SubgraphIndex", None) for name in _BODIES}
        operations.append(
            GraphOp(
                outputs[0] if outputs else kind.lower(),
                kind,
                inputs,
                outputs,
                _attributes(kind, options, [tensors[name] for name in inputs]),
                {name: _graph(model, i, {}, unseen) for name, i in bodies.items() if i is not None},
            )
        )
    return ModelGraph(named(graph.inputs), named(graph.outputs), operations, tensors)


def _tensor(model: Any, tensor: Any) -> GraphTensor:
    shape = numbers(tensor.shape)
    dtype = _TYPES.get(tensor.type, "?").lower()
    constant = is_constant(model, tensor)
    scales = None
    if has_scale(tensor):
        given = tensor.quantization
        scales = Scales.of(given.scale, numbers(given.zeroPoint), given.quantizedDimension)
    is_weight = constant and bool(shape) and ("float" in dtype or scales is not None)
    sizes = [None if size < 0 else size for size in numbers(tensor.shapeSignature) or shape]
    return GraphTensor([*sizes], dtype, constant, math.prod(shape) if is_weight else 0, scales)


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
