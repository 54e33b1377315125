"""The graph inside a model file, in one form for every format. `kconform inspect` shows it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

#: The op of the rows that stand for a graph's inputs.
INPUT = "Input"


@dataclass
class Scales:
    """A quantized tensor stands for `scale * (level - zero_point)`."""

    scale: list[float]
    zero_point: list[float]
    #: The axis along which they vary, if there are several and the format names one.
    axis: int | None = None

    @classmethod
    def of(cls, scale: Iterable[Any], zero_point: Iterable[Any], axis: int | None) -> Scales:
        scales, points = [float(each) for each in scale], [float(each) for each in zero_point]
        return cls(scales, points or [0.0], axis if len(scales) > 1 else None)


@dataclass
class GraphTensor:
    #: None if even the rank is unknown. An axis is a size, a symbol's name, or None.
    shape: list[int | str | None] | None = None
    dtype: str | None = None
    constant: bool = False
    #: How many weights it holds. Shapes, axes and scalars hold none.
    params: int = 0
    scales: Scales | None = None


@dataclass
class GraphOp:
    name: str
    op: str
    inputs: list[str]
    outputs: list[str]
    #: The few attributes that folding needs, such as a fused activation.
    attrs: dict[str, Any] = field(default_factory=dict)
    bodies: dict[str, ModelGraph] = field(default_factory=dict)
    #: What a person would call it, where that says more than its op.
    label: str | None = None


@dataclass
class ModelGraph:
    inputs: list[str]
    outputs: list[str]
    operations: list[GraphOp]
    #: A body also sees the tensors of the graphs around it.
    tensors: dict[str, GraphTensor]


def side_by_side(graphs: Mapping[str, ModelGraph]) -> ModelGraph:
    """Return a file's entry points as one graph. Of several, each name begins with its own's."""
    if len(graphs) == 1:
        return next(iter(graphs.values()))
    parts = [_prefixed(graph, f"{name}/") for name, graph in graphs.items()]
    return ModelGraph(
        [name for part in parts for name in part.inputs],
        [name for part in parts for name in part.outputs],
        [operation for part in parts for operation in part.operations],
        {name: tensor for part in parts for name, tensor in part.tensors.items()},
    )


def _prefixed(graph: ModelGraph, prefix: str) -> ModelGraph:
    def named(names: Iterable[str]) -> list[str]:
        return [prefix + name for name in names]

    operations = [
        replace(
            each,
            name=prefix + each.name,
            inputs=named(each.inputs),
            outputs=named(each.outputs),
            bodies={name: _prefixed(body, prefix) for name, body in each.bodies.items()},
        )
        for each in graph.operations
    ]
    tensors = {prefix + name: tensor for name, tensor in graph.tensors.items()}
    return ModelGraph(named(graph.inputs), named(graph.outputs), operations, tensors)
