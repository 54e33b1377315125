"""Walks a TensorFlow trace, into its loops, branches and calls."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import tensorflow as tf
from tensorflow.python.ops.control_flow_util_v2 import get_func_graph

LOOPS = frozenset({"While", "StatelessWhile"})
IFS = frozenset({"If", "StatelessIf"})
CASES = frozenset({"Case", "StatelessCase"})
CALLS = frozenset({"PartitionedCall", "StatefulPartitionedCall"})


def bodies(op: Any) -> list[Any]:
    """The graphs that an op runs: a loop's test and body, the branches, or the called function."""
    if not hasattr(op, "kconform_bodies"):
        shapes = [tensor.shape for tensor in op.inputs]
        if op.type in LOOPS:
            functions = [op.get_attr("cond"), op.get_attr("body")]
            shapes = [tensor.shape for tensor in op.outputs]
        elif op.type in IFS:
            functions, shapes = [op.get_attr("then_branch"), op.get_attr("else_branch")], shapes[1:]
        elif op.type in CASES:
            functions, shapes = op.get_attr("branches"), shapes[1:]
        elif op.type in CALLS:
            functions = [op.get_attr("f")]
        else:
            return []
        # Kept on the op, so that the ops inside are the same objects each time.
        op.kconform_bodies = [get_func_graph(op, shapes, each.name) for each in functions]
    return list(op.kconform_bodies)


def has_effect(op: Any) -> bool:
    """Whether it does more than give results, as an assignment does."""
    if inner := bodies(op):
        return any(has_effect(each) for graph in inner for each in graph.get_operations())
    return not op.outputs and op.type != "NoOp"


def needed(graph: Any, outputs: Iterable[Any], given: Iterable[Any] = ()) -> list[Any]:
    """The ops behind these tensors and the graph's effects, in order. `given` ops need nothing."""
    ops, ends = graph.get_operations(), set(given)
    found: set[Any] = set()
    waiting = [*(tensor.op for tensor in outputs), *filter(has_effect, ops)]
    while waiting:
        if (op := waiting.pop()) not in found:
            found.add(op)
            waiting += () if op in ends else (tensor.op for tensor in op.inputs)
    return [op for op in ops if op in found]


def walk(graph: Any, around: Sequence[Any] = ()) -> Iterator[tuple[Any, Sequence[Any]]]:
    """Each op that matters, with the ops that it lies in, the outermost first."""
    for op in needed(graph, graph.outputs):
        yield op, around
        for inner in bodies(op):
            yield from walk(inner, (*around, op))


def source(tensor: Any) -> Any:
    """The tensor that this one is a plain copy of."""
    while getattr(tensor, "op", None) is not None and tensor.op.type == "Identity":
        tensor = tensor.op.inputs[0]
    return tensor


def is_limited(loop: Any) -> bool:
    """Whether a loop has `maximum_iterations`. TensorFlow writes -1 for none."""
    return bool(tf.get_static_value(loop.inputs[1]) != -1)
