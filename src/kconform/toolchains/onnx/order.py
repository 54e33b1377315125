"""Which nodes of an ONNX graph read which tensors, and the order that this gives them."""

from __future__ import annotations

import graphlib
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import onnx

from kconform.toolchains.onnx.graph import graphs_in


def sort_nodes(graph: Any) -> None:
    """Sort a graph's nodes in place, so that each comes after those whose results it reads.

    The float16 converter puts its casts last, and the quantizer overlooks what loop bodies read.
    """
    makers = {name: place for place, node in enumerate(graph.node) for name in node.output if name}
    needs = {
        place: [makers[name] for name in reads(node) if name in makers]
        for place, node in enumerate(graph.node)
    }
    nodes = [graph.node[place] for place in graphlib.TopologicalSorter(needs).static_order()]
    ordered = onnx.GraphProto(node=nodes)
    del graph.node[:]
    graph.node.extend(ordered.node)


def readers_in(nodes: Iterable[Any]) -> dict[str, list[Any]]:
    """Return, for any name, the nodes that have it as an operand, in their order."""
    readers = defaultdict(list)
    for node in nodes:
        for name in node.input:
            readers[name].append(node)
    return readers


def bodies(node: Any) -> list[Any]:
    return [g for each in node.attribute if each.HasField("g") for g in graphs_in(each.g)]


def reads(node: Any) -> list[str]:
    """Return the names of a node's operands, and of those of the nodes in its bodies."""
    inner = (name for body in bodies(node) for each in body.node for name in each.input)
    return [*node.input, *inner]
