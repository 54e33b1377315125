"""Replays a trace: traces it again, op by op, and lets rewrites stand in for some of the ops."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import tensorflow as tf

from kconform.remedies.trace import CALLS, CASES, IFS, LOOPS, bodies, is_limited, needed, source

#: The name scopes that say which Keras layer an op belongs to. A replay keeps them.
LAYER_SCOPE = re.compile(r"keras_layer_(\d+)_")
#: Takes an OldOp and its operands. Gives the op's results, or None to leave the op as it is.
Rewrite = Callable[..., Any]


@dataclass(frozen=True)
class OldOp:
    """An op of the old trace, as a rewrite sees it while the new trace is being made."""

    op: Any
    replay: Replay

    def attr(self, name: str) -> Any:
        value = self.op.get_attr(name)
        return value.decode() if isinstance(value, bytes) else value

    @property
    def result(self) -> Any:
        """The op's first result in the old trace, which gives the dtype and the static shape."""
        return self.op.outputs[0]

    @property
    def is_input(self) -> bool:
        """Whether the op is an input of its graph. Even a Const can be, if it was captured."""
        return not self.op.inputs and any(t.op is self.op for t in self.op.graph.inputs)

    def again(self, *operands: Any, dtypes: Mapping[Any, Any] | None = None) -> list[Any]:
        """Make the same op on these operands, and return its results. `dtypes` maps old to new."""
        op, replay = self.op, self.replay
        if op.type in LOOPS:
            return replay.loop(op, operands)
        if op.type not in IFS | CASES | CALLS:
            return copy(op, operands, dtypes or {})
        if op.type in CALLS:
            compiled = op.node_def.attr["_XlaMustCompile"].b or None
            call = partial(replay.run, bodies(op)[0], operands)
            return list(tf.function(lambda: call(), jit_compile=compiled, autograph=False)())
        branches = [partial(replay.run, graph, operands[1:]) for graph in bodies(op)]
        if op.type in CASES:
            return list(tf.switch_case(operands[0], branches))
        return list(tf.compat.v1.cond(operands[0], *branches, strict=True))


def copy(op: Any, operands: Sequence[Any], dtypes: Mapping[Any, Any]) -> list[Any]:
    """Add a copy of an op to the current graph, with these operands and with dtypes exchanged."""
    graph = tf.compat.v1.get_default_graph()
    attrs: dict[str, Any] = {}
    for name, value in op.node_def.attr.items():
        if value.HasField("type") and tf.as_dtype(value.type) in dtypes:
            value.type = dtypes[tf.as_dtype(value.type)].as_datatype_enum
        if dtypes and value.list.type:
            listed = map(tf.as_dtype, value.list.type)
            value.list.type[:] = [dtypes.get(each, each).as_datatype_enum for each in listed]
        if not name.startswith("_"):
            attrs[name] = value
    for operand in operands:
        if isinstance(operand, tf.Variable):
            # Freezing a function finds only the variables that its graph watches.
            graph.watch_variable(operand)
    inputs = [each.handle if isinstance(each, tf.Variable) else each for each in operands]
    return list(graph.create_op(op.type, inputs, attrs=attrs).outputs)


def _keep_shape(new: Any, old: Any) -> None:
    """Give a new tensor the static shape of the old one, if it fits.

    It may not: a prediction can have a wrong shape, and a tensor list can have become a record.
    """
    if isinstance(new, tf.Tensor) and new.shape.is_compatible_with(old.shape):
        new.set_shape(old.shape)


class Replay:
    """Copies traces into the current graph. `rewrite_of` gives an op's rewrite, if it has one."""

    def __init__(
        self,
        rewrite_of: Callable[[Any], Rewrite | None] = lambda op: None,
        keeps_scopes: bool = False,
    ) -> None:
        #: Whether new ops get the whole name scopes of the old ones, and not only `LAYER_SCOPE`.
        self.keeps_scopes = keeps_scopes
        self._rewrite_of = rewrite_of
        #: How many ops have been rewritten so far.
        self.rewritten = 0

    def function(
        self,
        traced: Any,
        inputs: Sequence[Any],
        outputs: Sequence[Any] | None = None,
        given: Mapping[Any, Sequence[Any]] | None = None,
    ) -> list[Any]:
        """Replay a concrete function on these inputs, and return the new outputs.

        `outputs` names other tensors of the old trace to return. `given` maps old ops to results
        that are used in their place.
        """
        variables = {id(variable.handle): variable for variable in traced.variables}
        captured = [variables.get(id(tensor), tensor) for tensor in traced.captured_inputs]
        return self.run(traced.graph, [*inputs, *captured], outputs, given)

    def run(
        self,
        graph: Any,
        arguments: Sequence[Any],
        outputs: Sequence[Any] | None = None,
        given: Mapping[Any, Sequence[Any]] | None = None,
    ) -> list[Any]:
        """Like `function`, for a graph. `arguments` includes the tensors that it captures."""
        if outputs is None:
            outputs = graph.outputs
        given = given or {}
        values = {tensor.op: [value] for tensor, value in zip(graph.inputs, arguments, strict=True)}
        for op in needed(graph, outputs, given):
            if op in given:
                values[op] = list(given[op])
                continue
            operands = values.get(op) or [values[t.op][t.value_index] for t in op.inputs]
            with self._scope_of(op):
                values[op] = self._results(OldOp(op, self), operands)
        return [values[tensor.op][tensor.value_index] for tensor in outputs]

    def _scope_of(self, op: Any) -> Any:
        if layer := LAYER_SCOPE.findall(op.name):
            return tf.name_scope(f"keras_layer_{layer[-1]}_")
        if not (self.keeps_scopes and "/" in op.name):
            return contextlib.nullcontext()
        # With a last slash, TensorFlow takes the scope as it is, and does not number it.
        scope = f"{tf.get_current_name_scope()}/{op.name.rpartition('/')[0]}/"
        return tf.name_scope(scope.lstrip("/"))

    def _results(self, node: OldOp, operands: list[Any]) -> list[Any]:
        rewrite = self._rewrite_of(node.op)
        made = rewrite(node, *operands) if rewrite else None
        if made is not None:
            self.rewritten += 1
        elif node.op.type == "Identity" or node.is_input:
            return operands
        else:
            made = node.again(*operands)
        results = made if isinstance(made, list) else [made]
        for new, old in zip(results, node.op.outputs, strict=True):
            _keep_shape(new, old)
        return results

    def loop(
        self,
        op: Any,
        operands: Sequence[Any],
        plain: bool = False,
        at_the_end: Callable[[int, Any], Any] = lambda place, value: value,
        until: Any = None,
        trip: Callable[[list[Any]], list[Any]] | None = None,
    ) -> list[Any]:
        """Replay a While op on these operands, and return a result for each of them.

        With `plain`, a limit on the trips is part of the loop's test and not `maximum_iterations`.
        After each trip, `at_the_end` takes each carried value's position and value, and gives its
        replacement. The loop also ends when its counter reaches `until`. `trip` stands in for the
        body, and takes and gives all the operands.

        TensorFlow puts that counter at position 0 and the limit at 1, before the loop's variables.
        """
        test, body = bodies(op)
        limited = is_limited(op)
        # The positions of the loop variables that the body changes. Only those are carried.
        moving = [
            i for i, end in enumerate(body.outputs) if i > 1 and source(end) is not body.inputs[i]
        ]
        goes_on, limit = source(test.outputs[0]), None
        if limited and not plain:
            goes_on, limit = goes_on.op.inputs[1], operands[1]
        if not moving or (limited and plain) or trip or until is not None:
            moving.insert(0, 0)

        def arguments(state: Sequence[Any]) -> list[Any]:
            changed = dict(zip(moving, state, strict=True))
            return [changed.get(i, operand) for i, operand in enumerate(operands)]

        def invariant(i: int) -> Any:
            # A remedy may have replaced a tensor list by a record that has its own invariants.
            return getattr(operands[i], "shape_invariants", op.outputs[i].shape)

        def is_running(*state: Any) -> Any:
            own = self.run(test, arguments(state), [goes_on])[0]
            return own if until is None else tf.logical_and(own, state[0] < until)

        def next_state(*state: Any) -> list[Any]:
            if trip:
                ends = [end for i, end in enumerate(trip(arguments(state))) if i in moving]
            else:
                ends = self.run(body, arguments(state), [body.outputs[i] for i in moving])
            for end, i in zip(ends, moving, strict=True):
                _keep_shape(end, op.outputs[i])
            return list(map(at_the_end, moving, ends))

        state = tf.while_loop(
            is_running,
            next_state,
            [operands[i] for i in moving],
            [invariant(i) for i in moving],
            maximum_iterations=limit,
        )
        return arguments(state)
