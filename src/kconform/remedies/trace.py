"""Walks a TensorFlow trace, into its loops, branches and calls."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import tensorflow as tf
from tensorflow.python.ops.control_flow_util_v2 import get_func_graph

LOOPS = frozenset({"While", "StatelessWhile"})
IFS = frozenset({"If", "StatelessIf"})
SELECTS = ("Select", "SelectV2")
CASES = frozenset({"Case", "StatelessCase"})
CALLS = frozenset({"PartitionedCall", "StatefulPartitionedCall"})


def bodies(op: Any) -> list[Any]:
    """Return the graphs that an op runs: a loop's test and body, branches, or a called function."""
    if op.type not in LOOPS | IFS | CASES | CALLS:
        return []
    if not hasattr(op, "kconform_bodies"):
        # Kept on the op, so that the ops inside are the same objects each time.
        op.kconform_bodies = _as_traced(op) or _from_library(op)
    return list(op.kconform_bodies)


def _as_traced(op: Any) -> list[Any]:
    """Return the bodies that TensorFlow keeps on an op for its gradients, if it has any.

    Unlike the definitions in the function library, they have static shapes.
    """
    names = ("_cond_graph", "_body_graph", "_true_graph", "_false_graph")
    return [getattr(op, name) for name in names if hasattr(op, name)]


def _from_library(op: Any) -> list[Any]:
    shapes = [tensor.shape for tensor in (op.outputs if op.type in LOOPS else op.inputs)]
    if op.type in CASES:
        functions = op.get_attr("branches")
    else:
        names = ("cond", "body", "then_branch", "else_branch", "f")
        functions = [op.get_attr(name) for name in names if name in op.node_def.attr]
    if op.type in IFS | CASES:
        # The first operand chooses the branch, and is not passed to it.
        shapes = shapes[1:]
    return [get_func_graph(op, shapes, each.name) for each in functions]


def has_effect(op: Any) -> bool:
    """Return whether an op does more than give results, as an assignment does."""
    if inner := bodies(op):
        return any(has_effect(each) for graph in inner for each in graph.get_operations())
    return not op.outputs and op.type != "NoOp"


def own_inputs(function: Any) -> list[Any]:
    """Return a traced function's inputs, without the tensors that it has captured."""
    return list(function.inputs[: len(function.inputs) - len(function.captured_inputs)])


def needed(graph: Any, outputs: Iterable[Any], given: Iterable[Any] = ()) -> list[Any]:
    """Return, in order, the ops that these tensors and the graph's side effects depend on.

    The search does not go past the ops in `given`, whose results the caller has.
    """
    ops, ends = graph.get_operations(), set(given)
    found: set[Any] = set()
    waiting = [*(tensor.op for tensor in outputs), *filter(has_effect, ops)]
    while waiting:
        op = waiting.pop()
        if op in found:
            continue
        found.add(op)
        if op not in ends:
            waiting.extend(tensor.op for tensor in op.inputs)
    return [op for op in ops if op in found]


def walk(graph: Any, around: Sequence[Any] = ()) -> Iterator[tuple[Any, Sequence[Any]]]:
    """Yield each needed op, also in bodies, with the ops that enclose it, the outermost first."""
    for op in needed(graph, graph.outputs):
        yield op, around
        for inner in bodies(op):
            yield from walk(inner, (*around, op))


def source(tensor: Any) -> Any:
    """Return the tensor that this one is a plain copy of, by following Identity ops back."""
    while getattr(tensor, "op", None) is not None and tensor.op.type == "Identity":
        tensor = tensor.op.inputs[0]
    return tensor


def is_limited(loop: Any) -> bool:
    """Return whether a loop has `maximum_iterations`. TensorFlow writes -1 for none."""
    return bool(tf.get_static_value(loop.inputs[1]) != -1)


def handed_on(loop: Any) -> list[int]:
    """Return the positions of the loop variables that a trip sets to another one's old value."""
    body = bodies(loop)[1]
    places = {id(tensor): place for place, tensor in enumerate(body.inputs)}
    return [i for i, end in enumerate(body.outputs) if places.get(id(source(end)), i) != i]


def reads_state(op: Any) -> bool:
    """Return whether the variable that an op reads is also written to in its graph."""
    return any(other.type.startswith("Assign") for other in op.inputs[0].consumers())
