"""Puts several graphs side by side in one."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

from kconform.generation.graph import Graph, Input, Keyed, Node, Tensor, tensors_in

#: What each graph adds to the numbers in its names. None has this many nodes.
_APART = 1000


def merged(graphs: Sequence[Graph]) -> Graph:
    """Merge Functional graphs that share a dtype policy. Their inputs and outputs get new names."""
    parts = [_renumbered(graph, number * _APART) for number, graph in enumerate(graphs)]
    ends = (tensor for part in parts for tensor in tensors_in(part.outputs))
    return replace(
        graphs[0],
        inputs=tuple(item for part in parts for item in part.inputs),
        nodes=tuple(node for part in parts for node in part.nodes),
        outputs=Keyed(tuple((f"y{number}", tensor) for number, tensor in enumerate(ends))),
    )


def _renumbered(graph: Graph, by: int) -> Graph:
    """Add `by` to the number in each variable and custom class, so that graphs do not clash."""

    def shifted(text: str, number: str = r"(?<=^\D)\d+") -> str:
        return re.sub(number, lambda found: str(int(found[0]) + by), text)

    def tensor(old: Tensor) -> Tensor:
        return replace(old, var=shifted(old.var))

    def node(old: Node) -> Node:
        return replace(
            old,
            operands=tuple(map(tensor, old.operands)),
            results=tuple(map(tensor, old.results)),
            layer=shifted(old.layer, r"\d+$") if old.methods else old.layer,
            shares=shifted(old.shares),
            name=None,
        )

    return replace(
        graph,
        inputs=tuple(
            Input(tensor(i.tensor), shifted(i.tensor.var), i.values) for i in graph.inputs
        ),
        nodes=tuple(map(node, graph.nodes)),
        outputs=tuple(map(tensor, tensors_in(graph.outputs))),
    )
