"""The small immutable graph that a strategy draws."""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass
from enum import Enum
from typing import Any

from kconform.core.sites import Fact

FactItems = tuple[tuple[str, Fact], ...]


@dataclass(frozen=True)
class Dim:
    """An axis, with its size in each of two runs. The sizes differ only if an input is dynamic."""

    first: int
    second: int
    #: Whether Keras knows it only as None.
    dynamic: bool = False


def fixed(*sizes: int) -> tuple[Dim, ...]:
    return tuple(Dim(size, size) for size in sizes)


def input_dims(batch: Dim, sizes: Iterable[int], dynamic: Container[int] = ()) -> tuple[Dim, ...]:
    """Return an input's dims. `dynamic` lists the dynamic axes, counting the batch as axis 0."""
    inner = enumerate(sizes, 1)
    return batch, *(Dim(n, 2 * n + 1, True) if axis in dynamic else Dim(n, n) for axis, n in inner)


@dataclass(frozen=True)
class Tensor:
    dims: tuple[Dim, ...]
    dtype: str = "float32"
    #: Whether it carries a Keras mask.
    masked: bool = False
    #: Its variable in the source, once it belongs to a graph.
    var: str = ""
    #: False if its shape is not worked out. It then has no `dims`, and can only be an output.
    tracked: bool = True

    @property
    def rank(self) -> int:
        return len(self.dims)

    @property
    def shape(self) -> tuple[int | None, ...]:
        return tuple(None if dim.dynamic else dim.first for dim in self.dims)

    @property
    def sizes(self) -> tuple[int, ...]:
        return tuple(dim.first for dim in self.dims)

    @property
    def empty(self) -> bool:
        return any(0 in (dim.first, dim.second) for dim in self.dims)


@dataclass(frozen=True)
class Input:
    tensor: Tensor
    name: str
    #: A NumPy expression for its values, in any dtype.
    values: str


@dataclass(frozen=True)
class Step:
    """One statement in the body of a loop or branch. It keeps the shape of `h`."""

    op: str
    source: str
    #: A statement for the layer's `build`, if the step has weights.
    setup: str = ""
    facts: FactItems = ()


@dataclass(frozen=True)
class Node:
    #: Keras' public name for it.
    op: str
    operands: tuple[Tensor, ...]
    results: tuple[Tensor, ...]
    #: An expression, with {0}, {1} for the operands and {layer} for the layer.
    call: str
    facts: FactItems = ()
    #: The layer's class and constructor arguments, if it is a layer.
    layer: str = ""
    arguments: tuple[str, ...] = ()
    name: str | None = None
    #: The seed of its weights, if it has any.
    weights: int | None = None
    #: For a custom layer: its methods, and the body of its `step` method.
    methods: str = ""
    steps: tuple[Step, ...] | None = None
    #: The source of other classes that its arguments use.
    definitions: str = ""
    #: If it calls an earlier node's layer again: the variable of that node's first result.
    shares: str = ""
    #: Whether its results are given as inputs instead of being computed.
    cut: bool = False
    #: The fields that differ in Keras 2, where that takes more than a translation of the source.
    in_keras_2: tuple[tuple[str, Any], ...] = ()
    #: Whether it is a layer of the user's, whose weights must stay near their initial values.
    users_layer: bool = False


@dataclass(frozen=True)
class Keyed:
    """Outputs in a dict, in the order in which they are written."""

    items: tuple[tuple[str, Outputs], ...]


Outputs = Tensor | Keyed | tuple["Outputs", ...]


def tensors_in(outputs: Outputs) -> Iterator[Tensor]:
    if isinstance(outputs, Tensor):
        yield outputs
    else:
        for item in dict(outputs.items).values() if isinstance(outputs, Keyed) else outputs:
            yield from tensors_in(item)


class Form(Enum):
    FUNCTIONAL = "functional"
    #: Functional, with its first nodes in a model of their own.
    NESTED = "nested"
    SUBCLASSED = "subclassed"
    SEQUENTIAL = "sequential"


@dataclass(frozen=True)
class Graph:
    family: str
    inputs: tuple[Input, ...]
    nodes: tuple[Node, ...]
    outputs: Outputs
    form: Form = Form.FUNCTIONAL
    #: Whether a Functional model takes several inputs as a dict, not a list.
    keyed_inputs: bool = False
    #: Keras' dtype policy. Tensors are declared as float32 whatever it is.
    policy: str = "float32"

    def dtype_of(self, tensor: Tensor) -> str:
        """Return the dtype that a tensor has as an input, under the graph's dtype policy."""
        follows = tensor.dtype == "float32" and not self.policy.startswith("mixed")
        return self.policy if follows else tensor.dtype

    def needed_for(self, tensors: Iterable[Tensor], through_cuts: bool = False) -> list[Node]:
        """Return the nodes that compute these tensors, in order."""
        wanted, nodes = set(tensors), []
        for node in reversed(self.nodes):
            if wanted.intersection(node.results) and (through_cuts or not node.cut):
                nodes.append(node)
                wanted.update(node.operands)
        return nodes[::-1]

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        # A failure shows the source, which says more than these fields.
        printer.text(f"<{self.family} graph: {', '.join(node.op for node in self.nodes)}>")
