"""Remedies for loops, branches and state. A loop stays a loop."""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple

import tensorflow as tf

from kconform.remedies.constants import constant
from kconform.remedies.replay import OldOp
from kconform.remedies.rules import rewrites, size, sizes
from kconform.remedies.trace import IFS, LOOPS, bodies, source, walk


@rewrites("plain_loop_test", *LOOPS)
def plain_loop(node: OldOp, *operands: Any) -> Any:
    return node.replay.loop(node.op, operands, plain=True)


@rewrites("fixed_branches", *IFS)
def taken_branch(node: OldOp, test: Any, *operands: Any) -> Any:
    if (holds := constant(test)) is None or holds.ndim:
        return None
    return node.replay.run(bodies(node.op)[0 if holds else 1], operands)


@rewrites("fixed_branches", *LOOPS)
def idle_loop(node: OldOp, *operands: Any) -> Any:
    (test,) = node.replay.run(bodies(node.op)[0], operands)
    parts = source(test).op.inputs if source(test).op.type == "LogicalAnd" else [test]
    never = any((holds := constant(part)) is not None and not holds.any() for part in parts)
    return list(operands) if never else None


@rewrites("no_seed_updates", "AssignVariableOp")
def seed_update(node: OldOp, variable: Any, value: Any) -> Any:
    return [] if "seed" in getattr(variable, "name", "") else None


#: A vector of this length holds the sizes of a list's elements, whatever their rank.
_MOST_AXES = 8


class Writes(NamedTuple):
    """In place of a tensor list of unknown shape: all that was written to it, in order.

    `numbers` and `places` begin with a filler, since runtimes mishandle empty tensors.
    """

    #: The elements, flattened and joined.
    numbers: Any
    #: The index of each.
    places: Any
    sizes: Any
    length: Any

    @property
    def shape_invariants(self) -> Writes:
        return Writes(*map(tf.TensorShape, ([None], [None], [_MOST_AXES], [])))

    def written(self, item: Any, index: Any) -> Writes:
        return Writes(
            tf.concat([self.numbers, tf.reshape(item, [-1])], 0),
            tf.concat([self.places, [index]], 0),
            tf.stack([*sizes(item), *[0] * (_MOST_AXES - item.shape.rank)]),
            tf.maximum(self.length, index + 1),
        )

    def stacked(self, element: Any) -> Any:
        """One row for each index: the last that was written there, or zeros."""
        shape = [self.sizes[i] if n is None else n for i, n in enumerate(element)]
        count = size(self.places, 0)
        zeros = tf.zeros([tf.reduce_prod(tf.cast(shape, tf.int32))], self.numbers.dtype)
        rows = tf.reshape(tf.concat([zeros, self.numbers[1:]], 0), [count, *shape])
        hits = tf.equal(tf.expand_dims(tf.range(self.length), 1), self.places)
        return tf.gather(rows, tf.reduce_max(tf.cast(hits, tf.int32) * tf.range(count), 1))


class Rows(NamedTuple):
    """In place of a tensor list that keeps its length: its elements, stacked."""

    tensor: Any

    @property
    def shape_invariants(self) -> Rows:
        return Rows(self.tensor.shape)

    def written(self, item: Any, index: Any) -> Rows:
        count = size(self.tensor, 0)
        places = tf.range(count)
        places += (count - places) * tf.cast(tf.equal(places, index), tf.int32)
        rows = tf.gather(tf.concat([self.tensor, tf.expand_dims(item, 0)], 0), places)
        rows.set_shape(self.tensor.shape)
        return Rows(rows)


_lists = partial(rewrites, "no_tensor_lists", everywhere=True)


def _may_grow(graph: Any) -> bool:
    flags = (op.node_def.attr["resize_if_index_out_of_bounds"].b for op, _ in walk(graph))
    return any(flags) or any(op.type == "TensorListResize" for op, _ in walk(graph))


@_lists("TensorListReserve")
def reserve(node: OldOp, element_shape: Any, length: Any) -> Any:
    dtype, shape, count = node.attr("element_dtype"), constant(element_shape), constant(length)
    if count and shape is not None and (shape >= 0).all() and not _may_grow(node.op.graph):
        return [Rows(tf.zeros([count, *shape], dtype))]
    return [
        Writes(tf.zeros([1], dtype), tf.constant([-1]), tf.zeros([_MOST_AXES], tf.int32), length)
    ]


@_lists("TensorListFromTensor")
def from_tensor(node: OldOp, x: Any, element_shape: Any) -> Any:
    return [Rows(x)]


@_lists("TensorListSetItem")
def set_item(node: OldOp, items: Writes | Rows, index: Any, item: Any) -> Any:
    return [items.written(item, index)]


@_lists("TensorListResize")
def resize(node: OldOp, items: Writes, length: Any) -> Any:
    return [items._replace(length=length)]


@_lists("TensorListLength")
def list_length(node: OldOp, items: Writes | Rows) -> Any:
    return tf.shape(items.tensor)[0] if isinstance(items, Rows) else items.length


def _stacked(items: Writes | Rows, element: Any) -> Any:
    return items.tensor if isinstance(items, Rows) else items.stacked(element)


@_lists("TensorListGetItem")
def get_item(node: OldOp, items: Writes | Rows, index: Any, element_shape: Any) -> Any:
    return tf.gather(_stacked(items, node.result.shape), index)


@_lists("TensorListStack")
def stack(node: OldOp, items: Writes | Rows, element_shape: Any) -> Any:
    rows = _stacked(items, node.result.shape[1:])
    # A converter must be able to work out the sizes that the old trace knew.
    pairs = zip(node.result.shape, sizes(rows), strict=True)
    return tf.reshape(rows, [new if old is None else old for old, new in pairs])
