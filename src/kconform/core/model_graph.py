"""The graph inside a model file, in one form for every format. `kconform inspect` shows it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

#: The op of the rows that stand for a graph's inputs.
INPUT = "Input"


@dataclass
class Scales:
    """How a tensor is quantized: each level stands for `scale * (level - zero_point)`."""

    scale: list[float]
    zero_point: list[float]
    #: The axis along which they vary, if there are several and the format names one.
    axis: int | None = None

    @classmethod
    def of(cls, scale: Iterable[Any], zero_point: Iterable[Any], axis: int | None) -> Scales:
        scales = [float(each) for each in scale]
        points = [float(each) for each in zero_point]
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
    #: The few attributes that are needed to fold ops into layers, such as a fused activation.
    attrs: dict[str, Any] = field(default_factory=dict)
    bodies: dict[str, ModelGraph] = field(default_factory=dict)
    #: A more descriptive name than its op, if there is one.
    label: str | None = None


@dataclass
class ModelGraph:
    inputs: list[str]
    outputs: list[str]
    operations: list[GraphOp]
    #: The tensors by name. A loop's or branch's body also sees those of the graphs around it.
    tensors: dict[str, GraphTensor]


def side_by_side(graphs: Mapping[str, ModelGraph]) -> ModelGraph:
    """Return a file's entry points as one graph.

    If there are several, each name gets its entry point's name as a prefix.
    """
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
