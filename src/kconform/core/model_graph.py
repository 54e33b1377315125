"""The graph inside a model file, in one form for every format. `kconform inspect` shows it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

#: The op of the rows that stand for a graph's inputs.
INPUT = "Input"


@dataclass
class GraphTensor:
    #: None if even the rank is unknown. An axis is a size, a symbol's name, or None.
    shape: list[int | str | None] | None = None
    dtype: str | None = None
    constant: bool = False
    #: How many weights it holds. Shapes, axes and scalars hold none.
    params: int = 0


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
