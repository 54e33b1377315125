"""Cuts ops out of a trace, or ends it at them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from kconform.remedies.constants import constant
from kconform.remedies.replay import Replay
from kconform.remedies.trace import needed, own_inputs, source
from kconform.worker.model.cut import NothingLeft

_SHAPE_ONLY = ("Shape", "ShapeN", "Size", "Rank")


@dataclass(frozen=True)
class Remainder:
    """Part of a traced function. Its inputs and outputs are tensors of that function."""

    function: Any
    inputs: Sequence[Any]
    outputs: Sequence[Any]
    removed: frozenset[Any] = frozenset()

    def call(self, *values: Any) -> list[Any]:
        fed = {tensor.ref(): value for tensor, value in zip(self.inputs, values, strict=True)}
        live = needed(self.function.graph, self.outputs, self.removed)
        used = {t.ref() for op in live if op not in self.removed for t in op.inputs}

        def result(tensor: Any) -> Any:
            if tensor.ref() in fed or tensor.ref() not in used:
                return fed.get(tensor.ref())
            return tf.constant(constant(tensor), tensor.dtype)

        given = {op: list(map(result, op.outputs)) for op in self.removed}
        inputs = [fed.get(tensor.ref()) for tensor in own_inputs(self.function)]
        return Replay().function(self.function, inputs, self.outputs, given)


def _fed(function: Any) -> set[Any]:
    """Return the ops that work on the values of the model's inputs."""
    fed = {tensor.op for tensor in own_inputs(function)}
    for op in function.graph.get_operations():
        if op.type not in _SHAPE_ONLY and any(tensor.op in fed for tensor in op.inputs):
            fed.add(op)
    return fed


def _is_plain(tensor: Any) -> bool:
    return tensor.dtype not in (tf.variant, tf.resource)


def _unique(tensors: Iterable[Any]) -> list[Any]:
    return list({tensor.ref(): tensor for tensor in tensors}.values())


def _binds(tensor: Any) -> bool:
    """Return whether the trace cannot be cut at this tensor.

    Some toolchains take no list, string or complex tensor as an input or an output.
    """
    return bool(tensor.dtype in (tf.variant, tf.string) or tensor.dtype.is_complex)


def _with_bound(ops: Iterable[Any]) -> set[Any]:
    """Return these ops, and all that are joined to them by tensors that cannot be cut."""
    found = set()
    waiting = list(ops)
    while waiting:
        if (op := waiting.pop()) not in found:
            found.add(op)
            waiting += (t.op for t in op.inputs if _binds(t))
            waiting += (c for t in op.outputs if _binds(t) for c in t.consumers())
    return found


def without(function: Any, ops: Iterable[Any]) -> Remainder:
    """Return the function without these ops: their operands are outputs, their results inputs."""
    graph, fed = function.graph, _fed(function)
    removed = frozenset(op for op in _with_bound(ops) if op.inputs)
    operands = (t for op in graph.get_operations() if op in removed for t in op.inputs)
    ends = [*map(source, graph.outputs), *(source(t) for t in operands if t.op in fed)]
    outputs = _unique(t for t in ends if t.op not in removed and t.op.inputs and _is_plain(t))
    return _remainder(function, outputs, removed)


def up_to(function: Any, ops: Iterable[Any]) -> Remainder:
    outputs = [tensor for op in ops for tensor in op.outputs if _is_plain(tensor)]
    return _remainder(function, _unique(outputs), frozenset())


def _remainder(function: Any, outputs: Sequence[Any], removed: frozenset[Any]) -> Remainder:
    live = [op for op in needed(function.graph, outputs, removed) if op not in removed]
    own = {tensor.op for tensor in own_inputs(function)}
    inputs = _unique(
        tensor
        for op in live
        for tensor in op.inputs
        if tensor.op in own or (tensor.op in removed and constant(tensor) is None)
    )
    if not inputs or not outputs:
        raise NothingLeft
    return Remainder(function, inputs, outputs, removed)
