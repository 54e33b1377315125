"""Defines a Construct: a kind of layer or operation that draws its own arguments."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from kconform.generation.graph import Tensor
from kconform.generation.graph.builder import Builder


@dataclass(frozen=True)
class Construct:
    #: Draws the arguments, and adds the nodes.
    add: Callable[..., None]
    #: The ranks that its operand may have, the plainest first. Without any, it makes its own.
    ranks: Sequence[int] = (2, 3, 4)
    #: The axes whose size Keras must know.
    static_axes: Sequence[int] = ()
    takes_empty: bool = False

    def accepts(self, tensor: Tensor) -> bool:
        return (
            tensor.dtype == "float32"
            and tensor.tracked
            and tensor.rank in self.ranks
            and (self.takes_empty or not tensor.empty)
            and not any(tensor.dims[axis].dynamic for axis in self.static_axes)
        )

    def extend(self, b: Builder) -> None:
        """Add this construct, on an earlier tensor that it accepts or else on a new input."""
        if not self.ranks:
            return self.add(b)
        # The same draws are made in both cases, so that the shrinker can delete the node that
        # feeds this one without changing what this one draws.
        pick = b.choose(0, 0, 0, *range(6))
        rank = b.choose(*(rank for rank in self.ranks if rank))
        sizes, kind = b.sizes(rank), b.input_kind()
        static = {axis % rank for axis in self.static_axes}
        dynamic = b.dynamic([axis for axis in range(1, rank) if axis not in static])
        fitting = [tensor for tensor in reversed(b.tensors) if self.accepts(tensor)]
        if fitting:
            return self.add(b, fitting[pick % len(fitting)])
        return self.add(b, b.source(*sizes, dynamic=dynamic, kind=kind))

    def __repr__(self) -> str:
        return str(getattr(self.add, "__name__", "operator"))


def construct(**record: Any) -> Callable[[Callable[..., None]], Construct]:
    """Return a decorator that makes a Construct of a function, with these fields."""
    return lambda add: Construct(add, **record)
