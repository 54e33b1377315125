"""Turns a trace's large weights into inputs, so that a converter never holds their values."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from kconform.remedies.replay import OldOp, Replay

_READS = ("ReadVariableOp", "ResourceGather")
#: In elements: the least weight that is taken out, and the least that is worth another trace.
_LEAST_EACH, _LEAST_IN_ALL = 2**12, 2**19


def large_weights(traced: Any, fits: Callable[[Any], bool] = lambda handle: True) -> dict[str, Any]:
    """Return the variables to take out, by the name of the input that will stand for each.

    They are only read, and outside loops and branches, through which an input would be carried.
    """
    inner = {id(outer): tensor for outer, tensor in traced.graph.captures}
    large = [
        variable
        for variable in traced.variables
        if variable.dtype == tf.float32 and math.prod(variable.shape) >= _LEAST_EACH
        if (handle := inner.get(id(variable.handle))) is not None
        if all(op.type in _READS for op in handle.consumers()) and fits(handle)
    ]
    if sum(math.prod(variable.shape) for variable in large) < _LEAST_IN_ALL:
        return {}
    return {f"kconform_weight_{number:04}": variable for number, variable in enumerate(large)}


def with_weights_as_inputs(function: Any, weights: dict[str, Any]) -> Any:
    """Return a `tf.function` that takes these weights after the function's own inputs."""
    traced, own = function.get_concrete_function(), list(function.input_signature)

    def call(*inputs: Any) -> Any:
        given = dict(zip(map(id, weights.values()), inputs[len(own) :], strict=True))

        def read(node: OldOp, variable: Any, *ids: Any) -> Any:
            if (value := given.get(id(variable))) is None:
                return None
            return tf.gather(value, ids[0], batch_dims=node.attr("batch_dims")) if ids else value

        replay = Replay(lambda op: read if op.type in _READS else None, keeps_scopes=True)
        outputs = replay.function(traced, inputs[: len(own)])
        return tf.nest.pack_sequence_as(traced.structured_outputs, outputs)

    specs = [tf.TensorSpec(each.shape, each.dtype, name) for name, each in weights.items()]
    return tf.function(call, input_signature=[*own, *specs], autograph=False)
