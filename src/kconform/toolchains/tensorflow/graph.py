"""Reads the graphs of a SavedModel's signatures, with calls inlined, for `kconform inspect`."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import tensorflow as tf

from kconform.core.errors import InputError
from kconform.core.model_graph import GraphOp, GraphTensor, ModelGraph, side_by_side
from kconform.remedies.replay import OldOp, Replay
from kconform.remedies.trace import CALLS, IFS, LOOPS, bodies, needed, own_inputs
from kconform.worker.messages import reading

#: These only hand on their operand.
_COPIES = ("Identity", "ReadVariableOp")
_WINDOWED = (
    "Conv2D",
    "Conv3D",
    "DepthwiseConv2dNative",
    "MaxPool",
    "AvgPool",
    "MaxPool3D",
    "AvgPool3D",
)


def read(path: str) -> dict[str, Any]:
    with reading(path):
        loaded = tf.saved_model.load(path)
    if not loaded.signatures:
        raise InputError(f"{path} has no signature to show; write it with model.export()")
    graphs: dict[str, ModelGraph] = {}
    for name in sorted(loaded.signatures, key=lambda name: name != "serving_default"):
        graph = _signature(loaded.signatures[name])
        # `model.export` writes one function under two names.
        if not any(_is_alike(graph, other) for other in graphs.values()):
            graphs[name] = graph
    return asdict(side_by_side(graphs))


def _is_alike(one: ModelGraph, other: ModelGraph) -> bool:
    def ops(graph: ModelGraph) -> list[Any]:
        return [(each.op, [*map(ops, each.bodies.values())]) for each in graph.operations]

    return (one.inputs, one.outputs, ops(one)) == (other.inputs, other.outputs, ops(other))


def _signature(function: Any) -> ModelGraph:
    graph = ModelGraph([], [], [], {})
    traced = function.graph
    inputs = own_inputs(function)
    _restore_shapes(function, inputs)
    for tensor in inputs:
        graph.inputs.append(tensor.op.name)
        graph.tensors[tensor.op.name] = _declared(tensor)
    variables = {id(variable.handle): variable for variable in function.variables}
    captured = {
        f"captured {number}": _constant(variables.get(id(tensor), tensor))
        for number, tensor in enumerate(function.captured_inputs)
    }
    graph.tensors |= captured
    ends = _add(graph, traced, [*graph.inputs, *captured], captured)
    _name_outputs(graph, dict(zip(sorted(function.structured_outputs), ends, strict=True)))
    return graph


def _restore_shapes(function: Any, inputs: Sequence[Any]) -> None:
    """Set the static shapes of a loaded function's tensors, by tracing it again.

    TensorFlow's loader forgets the sizes that follow from a variable.
    """

    def measured(node: OldOp, *operands: Any) -> Any:
        if node.is_input or node.op.type == "Identity":
            return None
        inner = bodies(node.op) if node.op.type in CALLS else None
        results = node.replay.run(inner[0], operands) if inner else node.again(*operands)
        for old, new in zip(node.op.outputs, results, strict=True):
            # A loop hands on the variables that it reads.
            old.set_shape(None if isinstance(new, tf.Variable) else new.shape)
        return results

    replay = Replay(lambda op: measured)
    again = tf.function(lambda *xs: replay.function(function, xs), autograph=False)
    again.get_concrete_function(*map(tf.TensorSpec.from_tensor, inputs))


def _add(
    graph: ModelGraph, traced: Any, arguments: Sequence[str], constants: Mapping[str, GraphTensor]
) -> list[str]:
    """Append a function's ops to the graph, and return the names of its results."""
    names = {tensor.name: name for tensor, name in zip(traced.inputs, arguments, strict=True)}
    for op in needed(traced, traced.outputs):
        if op.outputs and op.outputs[0].name in names:
            continue
        operands = [names[tensor.name] for tensor in op.inputs]
        if op.type in CALLS:
            results = _add(graph, bodies(op)[0], operands, constants)
        elif op.type in _COPIES:
            results = operands
        else:
            results = [f"{each.name}#{len(graph.tensors)}#{id(graph)}" for each in op.outputs]
            describe = _constant if op.type == "Const" else _declared
            graph.tensors |= zip(results, map(describe, op.outputs), strict=True)
            if op.type != "Const":
                graph.operations.append(_operation(op, operands, results, constants))
        names |= zip((tensor.name for tensor in op.outputs), results, strict=True)
    return [names[tensor.name] for tensor in traced.outputs]


def _operation(
    op: Any, operands: list[str], results: list[str], constants: Mapping[str, GraphTensor]
) -> GraphOp:
    operation = GraphOp(op.name, op.type, operands, results)
    if "data_format" in op.node_def.attr:
        operation.attrs["channels_first"] = op.get_attr("data_format").startswith(b"NC")
    if op.type in _WINDOWED:
        spatial = slice(2, None) if operation.attrs["channels_first"] else slice(1, -1)
        pooling = "ksize" in op.node_def.attr
        kernel = op.get_attr("ksize")[spatial] if pooling else op.inputs[1].shape[:-2] or ()
        operation.attrs |= {"kernel": list(kernel), "strides": op.get_attr("strides")[spatial]}
    if inner := bodies(op):
        # A weight counts for the op that uses it, inside the body.
        operation.inputs = [name for name in operands if name not in constants]
        labels = ("cond", "body") if op.type in LOOPS else ("then_branch", "else_branch")
        # A branch does not get the first operand, which chooses it.
        passed = operands if op.type in LOOPS else operands[1:]
        for number, traced in enumerate(inner):
            label = labels[number] if op.type in LOOPS | IFS else f"branch_{number}"
            operation.bodies[label] = _body(traced, passed, constants)
    return operation


def _body(traced: Any, operands: Sequence[str], constants: Mapping[str, GraphTensor]) -> ModelGraph:
    body = ModelGraph([], [], [], {})
    arguments = []
    for tensor, operand in zip(traced.inputs, operands, strict=True):
        arguments.append(operand if operand in constants else tensor.op.name)
        if operand not in constants:
            body.inputs.append(tensor.op.name)
            body.tensors[tensor.op.name] = _declared(tensor)
    body.outputs += _add(body, traced, arguments, constants)
    return body


def _name_outputs(graph: ModelGraph, ends: Mapping[str, str]) -> None:
    """Rename each output tensor after its key in the signature.

    A constant gets an Identity op instead, and so does an input or a tensor that is output twice.
    """
    renamed = {name: name for name in graph.inputs}
    for key, tensor in ends.items():
        name = f"{key}:0" if key in graph.inputs else key
        graph.tensors[name] = graph.tensors[tensor]
        graph.outputs.append(name)
        if tensor in renamed or graph.tensors[tensor].constant:
            graph.operations.append(GraphOp(name, "Identity", [tensor], [name]))
        renamed.setdefault(tensor, name if not graph.tensors[tensor].constant else tensor)
    for op in graph.operations:
        op.inputs = [renamed.get(name, name) for name in op.inputs]
        op.outputs = [renamed.get(name, name) for name in op.outputs]


def _declared(tensor: Any) -> GraphTensor:
    shape = None if tensor.shape.rank is None else tensor.shape.as_list()
    return GraphTensor(shape, tensor.dtype.name)


def _constant(tensor: Any) -> GraphTensor:
    found = _declared(tensor)
    weights = tensor.dtype.is_floating and tensor.shape.is_fully_defined() and tensor.shape.rank
    return GraphTensor(found.shape, found.dtype, True, math.prod(tensor.shape) if weights else 0)
