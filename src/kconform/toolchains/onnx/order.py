"""Puts each node of an ONNX graph after those that it reads, as the format demands."""

from __future__ import annotations

import graphlib
from typing import Any

import onnx

from kconform.toolchains.onnx.graph import graphs_in


def sort_nodes(graph: Any) -> None:
    """The float16 converter puts its casts last, and the quantizer overlooks what loops read."""
    makers = {name: place for place, node in enumerate(graph.node) for name in node.output if name}
    needs = {
        place: [makers[name] for name in reads(node) if name in makers]
        for place, node in enumerate(graph.node)
    }
    nodes = [graph.node[place] for place in graphlib.TopologicalSorter(needs).static_order()]
    ordered = onnx.GraphProto(node=nodes)
    del graph.node[:]
    graph.node.extend(ordered.node)


def bodies(node: Any) -> list[Any]:
    return [g for each in node.attribute if each.HasField("g") for g in graphs_in(each.g)]


def reads(node: Any) -> list[str]:
    inner = (name for body in bodies(node) for each in body.node for name in each.input)
    return [*node.input, *inner]
