"""Spells a generated model with `keras.ops` alone, so that every back end can build it."""

from __future__ import annotations

import re
from dataclasses import replace

from kconform.generation.graph import Graph, Node

_SCAN = '''\
def scan(step, rows, start, reverse=False):
    """Gives the state after each row, as TensorFlow's scan does."""
    return ops.scan(lambda state, row: (step(state, row),) * 2, start, rows, reverse=reverse)[1]
'''
_SPELLINGS = {
    "tf.constant": "ops.convert_to_tensor",
    "tf.range": "ops.arange",
    "tf.scan": "scan",
    "tf.shape": "ops.shape",
    "tf.while_loop": "ops.while_loop",
}
_OPERATORS = {"tf.scan": "ops.scan", "tf.while_loop": "ops.while_loop"}


def respelled(graph: Graph) -> Graph:
    """Return the graph with `keras.ops` in its own layers. Operators of `tf` stay as they are."""
    return replace(graph, nodes=tuple(map(_respelled, graph.nodes)))


def _respelled(node: Node) -> Node:
    if not node.methods:
        return node
    methods = re.sub(r"\btf\.\w+", lambda name: _SPELLINGS.get(name[0], name[0]), node.methods)
    # Only TensorFlow needs to be told a shape.
    methods = re.sub(r"(?m)^ *y\.set_shape\(.*\n", "", methods)
    definitions = _SCAN if "tf.scan" in node.methods else node.definitions
    return replace(
        node, op=_OPERATORS.get(node.op, node.op), methods=methods, definitions=definitions
    )


def needs_tensorflow(graph: Graph) -> bool:
    """Return whether a respelled graph still calls TensorFlow, or has strings."""
    tensors = [
        *(item.tensor for item in graph.inputs),
        *(t for n in graph.nodes for t in n.results),
    ]
    sources = (f"{n.call} {n.methods} {n.arguments} {n.definitions}" for n in graph.nodes)
    has_text = any(tensor.dtype == "string" for tensor in tensors)
    return has_text or any(re.search(r"\btf\.", source) for source in sources)
