"""The graph inside a model file, in one form for every format. `kconform inspect` shows it."""

from __future__ import annotations

from collections.abc import Mapping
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

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> ModelGraph:
        operations = [
            GraphOp(**{**op, "bodies": {k: cls.from_json(v) for k, v in op["bodies"].items()}})
            for op in data["operations"]
        ]
        tensors = {name: GraphTensor(**tensor) for name, tensor in data["tensors"].items()}
        return cls(data["inputs"], data["outputs"], operations, tensors)

    def to_json(self) -> dict[str, Any]:
        operations = [
            {**vars(op), "bodies": {name: body.to_json() for name, body in op.bodies.items()}}
            for op in self.operations
        ]
        tensors = {name: vars(tensor) for name, tensor in self.tensors.items()}
        return {**vars(self), "operations": operations, "tensors": tensors}
