"""Hypothesis strategies for Keras models. Give what they draw to the `conforms` fixture.

docs/own-layer.md shows how.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, Literal

from hypothesis import strategies as st
from hypothesis.errors import InvalidArgument

from kconform.generation import families, names
from kconform.generation import mixed as _mixed
from kconform.generation.around import Surroundings
from kconform.generation.graph import Graph

__all__ = ["around", "loops", "mixed", "named_outputs", "regularizers", "slices"]

_Models = st.SearchStrategy[Graph]


def around(
    layer: type, *, rank: int, dtype: str = "float32", input_shape: Any = None, **arguments: Any
) -> _Models:
    """Return a strategy for models that have this layer, with other layers before and after it.

    `rank` and `dtype` are those of the layer's one input, and the rank counts the batch. A layer
    that needs certain sizes gets them from `input_shape`, which has None for any size and leaves
    the batch out. That and each of the layer's `arguments` is a value or a strategy. A draw that
    Keras itself refuses is dropped.
    """
    return Surroundings(layer, rank, dtype, input_shape, arguments).graphs()


def loops(kind: Literal["control_flow", "recurrent"] | None = None) -> _Models:
    """Return a strategy for models with loops and branches, or with recurrent layers."""
    return _of(
        kind, {"control_flow": families.control_flow, "recurrent": families.recurrent_layers}
    )


def regularizers(kind: Literal["penalties", "training_only"] | None = None) -> _Models:
    """Return a strategy for models with penalties, or with dropout and noise."""
    kinds = {"penalties": families.penalties, "training_only": families.training_only_layers}
    return _of(kind, kinds)


def slices(kind: Literal["constant", "computed"] | None = None) -> _Models:
    """Return a strategy for models that index with constants, or with bounds from shapes."""
    return _of(kind, {"constant": families.basic_indexing, "computed": families.computed_bounds})


def named_outputs() -> _Models:
    """Return a strategy for models of every form, with named and nested inputs and outputs."""
    return names.graphs()


def mixed() -> _Models:
    """Return a strategy for branching models that have all four families in them."""
    return _mixed.graphs()


def _of(kind: str | None, kinds: Mapping[str, Callable[[], _Models]]) -> _Models:
    """Return the strategy of this kind, or one that draws from all the kinds if it is None."""
    if kind is None:
        return st.one_of([strategy() for strategy in kinds.values()])
    if kind not in kinds:
        raise InvalidArgument(f"unknown kind {kind!r}; choose from {', '.join(kinds)}")
    return kinds[kind]()
