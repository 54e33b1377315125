"""Adapts a graph to how one would build it in Keras 2, before its source is translated."""

from __future__ import annotations

import re
from dataclasses import replace

from kconform.generation.graph import Form, Graph, Node
from kconform.generation.keras2.translation import Untranslatable


def adapted(graph: Graph) -> Graph:
    nodes = tuple(map(_adapted, graph.nodes))
    broken_chain = graph.form is Form.SEQUENTIAL and not all(node.layer for node in nodes)
    return replace(graph, nodes=nodes, form=Form.FUNCTIONAL if broken_chain else graph.form)


def _adapted(node: Node) -> Node:
    if node.op == "ops.mean" and node.operands[0].dtype != "float32":
        raise Untranslatable("in Keras 2, the mean of integers is an integer")
    if node.op == "layers.IntegerLookup" and "output_mode" in dict(node.facts):
        raise Untranslatable("in Keras 2, a lookup's counts are floats")
    if node.op == "layers.Attention" and dict(node.facts).get("variant") == "masked":
        raise Untranslatable("Keras 2 gives other values for an Attention with a mask")
    # A layer's name is a name scope there, and Keras refuses one that TensorFlow would not take.
    name = node.name and re.sub(r"^_|[^\w.-]", "x", node.name, flags=re.ASCII)
    return replace(node, **{"name": name, **dict(node.in_keras_2), "in_keras_2": ()})
