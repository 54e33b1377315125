"""Rows in topological order, each with its producers and consumers."""

from __future__ import annotations

import heapq
from collections import ChainMap
from collections.abc import Iterator, Mapping, MutableMapping
from dataclasses import asdict, dataclass, field
from typing import Any

from kconform.core.errors import InputError
from kconform.core.model_graph import INPUT, GraphOp, GraphTensor, ModelGraph, Scales


@dataclass
class Row:
    name: str
    op: str
    position: str
    inputs: list[str]
    shapes: list[Any]
    dtypes: list[str | None]
    params: int
    #: The loop or branch that it is inside, which of its bodies, and how deep.
    parent: str | None
    body: str | None
    depth: int
    label: str | None = None
    consumers: list[str] = field(default_factory=list)
    #: The names under which its results leave its graph.
    outputs: list[str] = field(default_factory=list)
    #: For each result, and for each quantized constant that it takes, by name.
    scales: list[Scales | None] = field(default_factory=list)
    weight_scales: dict[str, Scales] = field(default_factory=dict)

    @property
    def quantized(self) -> bool:
        return any(self.scales) or bool(self.weight_scales)

    def to_json(self) -> dict[str, Any]:
        left_out = () if self.quantized else ("scales", "weight_scales")
        return {name: value for name, value in asdict(self).items() if name not in left_out}


def link(graph: ModelGraph) -> list[Row]:
    """Return the graph's rows, with those of each loop or branch after its op."""
    return _Linker().rows(graph, {}, {}, None, None)


def needs(operation: GraphOp) -> Iterator[str]:
    """Yield the tensors that an op needs: its inputs, and those its bodies take from outside."""
    yield from operation.inputs
    for body in operation.bodies.values():
        own = {*body.inputs, *(name for op in body.operations for name in op.outputs)}
        taken = (name for op in body.operations for name in needs(op))
        yield from (name for name in (*taken, *body.outputs) if name not in own)


def ordered(graph: ModelGraph) -> list[GraphOp]:
    """Return the ops in topological order, as near to the file's own order as possible."""
    operations = graph.operations
    maker = {name: i for i, op in enumerate(operations) for name in op.outputs}
    waiting = [
        {maker[name] for name in needs(op) if name in maker} - {i}
        for i, op in enumerate(operations)
    ]
    users: dict[int, list[int]] = {}
    for i, producers in enumerate(waiting):
        for producer in producers:
            users.setdefault(producer, []).append(i)
    ready = [i for i, producers in enumerate(waiting) if not producers]
    order = []
    while ready:
        done = heapq.heappop(ready)
        order.append(done)
        for user in users.get(done, ()):
            waiting[user].remove(done)
            if not waiting[user]:
                heapq.heappush(ready, user)
    if len(order) < len(operations):
        raise InputError("the graph has a cycle, so the file is damaged; export it again")
    return [operations[i] for i in order]


def _position(operation: GraphOp, leaves: bool) -> str:
    if operation.op == INPUT:
        return "input"
    return "output" if leaves else "hidden"


class _Linker:
    def __init__(self) -> None:
        self._names: dict[str, int] = {}
        #: The weights counted so far. Shared weights count only for the first node that uses them.
        self._counted: set[int] = set()

    def rows(
        self,
        graph: ModelGraph,
        outer_makers: MutableMapping[str, Row],
        outer_tensors: MutableMapping[str, GraphTensor],
        parent: Row | None,
        body: str | None,
    ) -> list[Row]:
        makers = ChainMap({}, outer_makers)
        tensors = ChainMap(graph.tensors, outer_tensors)
        sources = [GraphOp(name, INPUT, [], [name]) for name in graph.inputs]
        rows = []
        for operation in (*sources, *ordered(graph)):
            results = [tensors.get(name, GraphTensor()) for name in operation.outputs]
            producers = {id(makers[n]): makers[n] for n in operation.inputs if n in makers}.values()
            leaving = [name for name in operation.outputs if name in graph.outputs]
            node = Row(
                self._unique(operation.name),
                operation.op,
                "hidden" if parent else _position(operation, bool(leaving)),
                [producer.name for producer in producers],
                [result.shape for result in results],
                [result.dtype for result in results],
                self._params(operation, tensors),
                parent.name if parent else None,
                body,
                parent.depth + 1 if parent else 0,
                label=operation.label,
                outputs=leaving,
                scales=[result.scales for result in results],
                weight_scales={
                    name: each.scales
                    for name in operation.inputs
                    if (each := tensors.get(name)) and each.constant and each.scales
                },
            )
            for producer in producers:
                producer.consumers.append(node.name)
            rows.append(node)
            for name, inner in operation.bodies.items():
                rows += self.rows(inner, makers, tensors, node, name)
            makers.update(dict.fromkeys(operation.outputs, node))
        return rows

    def _unique(self, name: str) -> str:
        self._names[name] = self._names.get(name, 0) + 1
        return name if self._names[name] == 1 else f"{name}#{self._names[name]}"

    def _params(self, operation: GraphOp, tensors: Mapping[str, GraphTensor]) -> int:
        weights = {id(t): t for name in operation.inputs if (t := tensors.get(name)) and t.params}
        fresh = weights.keys() - self._counted
        self._counted |= fresh
        return sum(weights[key].params for key in fresh)
