"""Traces a model so that its state flows through tensors, and no variable is written."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from kconform.remedies.replay import OldOp, Replay
from kconform.remedies.trace import CALLS, CASES, IFS, LOOPS, bodies

_READS: dict[str, Callable[..., Any]] = {
    "ReadVariableOp": lambda node, value: value,
    "VariableShape": lambda node, value: tf.shape(value, node.result.dtype),
    "ResourceGather": lambda node, value, at: tf.gather(
        value, at, batch_dims=node.attr("batch_dims")
    ),
    "ResourceGatherNd": lambda node, value, at: tf.gather_nd(value, at),
}
#: Each gives the next value, from the present one and the op's other operands.
_WRITES: dict[str, Callable[..., Any]] = {
    "AssignVariableOp": lambda value, new: new,
    "AssignAddVariableOp": tf.add,
    "AssignSubVariableOp": tf.subtract,
    "ResourceScatterNdUpdate": tf.tensor_scatter_nd_update,
    "ResourceScatterNdAdd": tf.tensor_scatter_nd_add,
    "ResourceScatterNdSub": tf.tensor_scatter_nd_sub,
    "ResourceScatterUpdate": lambda v, at, new: tf.tensor_scatter_nd_update(v, at[..., None], new),
    "ResourceScatterAdd": lambda v, at, new: tf.tensor_scatter_nd_add(v, at[..., None], new),
}
_HANDS_ON = {"Identity", *CALLS, *CASES, *IFS, *LOOPS}


class CannotFollow(Exception):
    """A variable is written in a way that no tensor can stand for."""

    def __init__(self, variable: Any, how: str) -> None:
        super().__init__(how)
        self.variable = variable


def written_variables(trace: Any, specs: Sequence[Any]) -> list[Any]:
    """Return the variables that a call may write, on any input."""
    written: dict[int, Any] = {}

    def note(node: OldOp, *operands: Any) -> None:
        touches = operands and isinstance(operands[0], tf.Variable) and not node.is_input
        if touches and node.op.type not in {*_READS, *_HANDS_ON}:
            written[id(operands[0])] = operands[0]

    def replayed(*inputs: Any) -> list[Any]:
        return Replay(lambda op: note).function(trace, inputs)

    tf.function(replayed, input_signature=specs, autograph=False).get_concrete_function()
    return list(written.values())


def with_state(
    trace: Any, inputs: Sequence[Any], variables: Sequence[Any], state: Sequence[Any]
) -> tuple[list[Any], list[Any]]:
    """Return the trace's flat outputs and the variables' next values, in the open graph."""
    values = dict(zip(map(id, variables), state, strict=True))
    outermost = tf.compat.v1.get_default_graph()

    def rewrite(node: OldOp, *operands: Any) -> Any:
        kind = node.op.type
        if node.is_input or not any(id(operand) in values for operand in operands):
            return None
        if kind in CALLS:
            return node.replay.run(bodies(node.op)[0], operands)
        if kind in _HANDS_ON:
            return None
        variable, *others = operands
        if kind in _READS:
            return _READS[kind](node, values[id(variable)], *others)
        if kind not in _WRITES:
            raise CannotFollow(variable, f"is written by {kind}; assign it as a whole")
        if tf.compat.v1.get_default_graph() is not outermost:
            raise CannotFollow(variable, "is written inside a loop or a branch; assign it after")
        values[id(variable)] = _WRITES[kind](values[id(variable)], *others)
        return []

    outputs = Replay(lambda op: rewrite, keeps_scopes=True).function(trace, inputs)
    return outputs, [values[id(variable)] for variable in variables]
