"""Ordinary layers and merges, which surround the constructs of each family."""

from __future__ import annotations

from dataclasses import replace

from kconform.generation.constructs.record import construct
from kconform.generation.graph import Dim, Tensor, fixed
from kconform.generation.graph.assembly import changed
from kconform.generation.graph.builder import Builder


def with_features(x: Tensor, features: int) -> Tensor:
    return replace(x, dims=x.dims[:-1] + fixed(features))


@construct(static_axes=[-1])
def dense(b: Builder, x: Tensor) -> None:
    units = b.size()
    config = {"units": units, "activation": b.choose("linear", "tanh", "relu", "sigmoid")}
    config = changed(config, activation="linear")
    b.layer("Dense", [x], [with_features(x, units)], config, weights=True)


@construct(ranks=(2, 1, 3, 4, 5, 6, 0), takes_empty=True)
def activation(b: Builder, x: Tensor) -> None:
    b.layer("Activation", [x], [x], {"activation": b.choose("tanh", "relu", "sigmoid")})


@construct(ranks=(2, 1, 3, 4, 5, 6, 0), takes_empty=True)
def arithmetic(b: Builder, x: Tensor) -> None:
    op, call = b.choose(("ops.multiply", "{0} * 1.5"), ("ops.add", "{0} + 0.75"))
    b.expression(op, call, [x], x)


@construct(static_axes=[-1])
def batch_norm(b: Builder, x: Tensor) -> None:
    b.layer("BatchNormalization", [x], [x], weights=True)


@construct()
def merge(b: Builder, x: Tensor) -> None:
    """Merge `x` with another tensor of its shape and dtype, which is made if there is none."""
    others = [t for t in reversed(b.tensors) if t != x and (t.dims, t.dtype) == (x.dims, x.dtype)]
    other = b.choose(*others) if others else b.layer("Activation", [x], [x], {"activation": "tanh"})
    kind = b.choose("Add", "Multiply", "Subtract", "Concatenate")
    result = replace(x, masked=x.masked and other.masked)
    if kind == "Concatenate":
        last = x.dims[-1]
        doubled = Dim(2 * last.first, 2 * last.second, last.dynamic)
        result = replace(x, dims=(*x.dims[:-1], doubled), masked=x.masked or other.masked)
    b.layer(kind, [x, other], [result], call="{layer}([{0}, {1}])")


CONSTRUCTS = (dense, activation, merge, arithmetic, batch_norm)
