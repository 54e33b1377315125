"""Converts a model without its large weights, and then puts them into the ONNX graph.

tf2onnx holds about fifty copies of every constant. Its own `large_model` fails on NumPy 2.
"""

from __future__ import annotations

import importlib.util
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

from kconform.judge.evidence import Array
from kconform.toolchains.onnx import convert
from kconform.toolchains.onnx.graph import graphs_in
from kconform.worker.export.weights import large_weights, with_weights_as_inputs

#: These bring a weight into the layout of its kernel, or compute the sizes for that.
_FOLDED = frozenset(
    {"Transpose", "Reshape", "Squeeze", "Unsqueeze", "Identity", "Cast", "Split", "Slice"}
    | {"Shape", "Concat", "ReduceProd"}
)


def from_function(function: Any, opset: int | None) -> Any:
    """Return the serialized model, as `convert.from_function` does."""
    weights = large_weights(function.get_concrete_function())
    # `put_back` needs the reference evaluator, which onnx has had only since 1.13.
    if not weights or importlib.util.find_spec("onnx.reference") is None:
        return convert.from_function(function, opset)
    content = convert.from_function(with_weights_as_inputs(function, weights), opset)
    proto = onnx.load_model_from_string(content)
    put_back(proto, {name: variable.numpy() for name, variable in weights.items()})
    return proto.SerializeToString()


def put_back(proto: Any, weights: dict[str, Array]) -> None:
    """Make constants of these inputs, and do now what tf2onnx would have done to constants."""
    from onnx.reference import ReferenceEvaluator

    graph = proto.graph
    _keep(graph.input, [port for port in graph.input if port.name not in weights])
    small = {tensor.name: tensor for tensor in graph.initializer}
    folded = _nodes_to_fold(graph, set(weights), set(small))
    opsets = {each.domain: each.version for each in proto.opset_import}
    values = dict(weights)
    for node in folded:
        feed = {
            name: values[name] if name in values else numpy_helper.to_array(small[name])
            for name in filter(None, node.input)
        }
        results: Any = ReferenceEvaluator(node, opsets=opsets).run(None, feed)
        values.update(zip(node.output, results, strict=True))
    _keep(graph.node, [node for node in graph.node if values.keys().isdisjoint(node.output)])
    used = {name for each in graphs_in(graph) for node in each.node for name in node.input}
    used.update(port.name for each in graphs_in(graph) for port in each.output)
    _keep(graph.initializer, [tensor for tensor in graph.initializer if tensor.name in used])
    for name in [name for name in values if name in used]:
        graph.initializer.append(numpy_helper.from_array(np.asarray(values.pop(name)), name))


def _nodes_to_fold(graph: Any, weights: set[str], constants: set[str]) -> list[Any]:
    """Return the nodes that only rearrange weights, in order.

    A weight that some node takes as it is stays as it is, or the file would hold it twice.
    """
    outputs = {port.name for port in graph.output}

    def rearranging(sources: set[str]) -> list[Any]:
        made, found = set(sources), []
        for node in graph.node:
            inputs = set(filter(None, node.input))
            is_constant = all(name in made or name in constants for name in inputs)
            is_plain = node.op_type in _FOLDED and outputs.isdisjoint(node.output)
            if is_constant and is_plain and not made.isdisjoint(inputs):
                made.update(node.output)
                found.append(node)
        return found

    made = {name for node in rearranging(weights) for name in node.output}
    taken = {name for node in graph.node if made.isdisjoint(node.output) for name in node.input}
    return rearranging(weights - taken)


def _keep(field: Any, kept: list[Any]) -> None:
    del field[:]
    field.extend(kept)
