"""Remedies for the tensor lists in which loops keep their steps. A loop stays a loop."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import tensorflow as tf

from kconform.remedies.blocks import fills_in_order, in_blocks
from kconform.remedies.constants import constant
from kconform.remedies.replay import OldOp
from kconform.remedies.rules import rewrites, size, sizes
from kconform.remedies.trace import LOOPS, bodies, has_effect, source, walk

#: A vector of this length holds the sizes of a list's elements, whatever their rank.
_MOST_AXES = 8
#: A loop that is known to fill no more elements than this runs in one piece.
_SHORT = 128


class Writes(NamedTuple):
    """Stands in for a tensor list of unknown shape, as a record of all the writes to it, in order.

    `numbers` and `places` begin with a filler element, since runtimes mishandle empty tensors.
    """

    #: The elements, flattened and joined.
    numbers: Any
    #: The list index of each write.
    places: Any
    #: The shape of the last element written, padded with zeros to `_MOST_AXES`.
    sizes: Any
    length: Any

    @property
    def shape_invariants(self) -> Writes:
        return type(self)(*map(tf.TensorShape, ([None], [None], [_MOST_AXES], [])))

    def written(self, item: Any, index: Any) -> Writes:
        return self._replace(
            numbers=tf.concat([self.numbers, tf.reshape(item, [-1])], 0),
            places=tf.concat([self.places, [index]], 0),
            sizes=tf.stack([*sizes(item), *[0] * (_MOST_AXES - item.shape.rank)]),
            length=tf.maximum(self.length, index + 1),
        )

    def emptied(self) -> Writes:
        return self._replace(numbers=tf.zeros([1], self.numbers.dtype), places=tf.constant([-1]))

    def followed_by(self, later: Writes) -> Writes:
        return later._replace(
            numbers=tf.concat([self.numbers, later.numbers[1:]], 0),
            places=tf.concat([self.places, later.places[1:]], 0),
        )

    def stacked(self, element: Any) -> Any:
        """Return a tensor with a row for each index: the last one written there, or zeros."""
        shape = [self.sizes[i] if n is None else n for i, n in enumerate(element)]
        count = size(self.places, 0)
        zeros = tf.zeros([tf.reduce_prod(tf.cast(shape, tf.int32))], self.numbers.dtype)
        rows = tf.reshape(tf.concat([zeros, self.numbers[1:]], 0), [count, *shape])
        return tf.gather(rows, self.last_writes(count))

    def last_writes(self, count: Any) -> Any:
        """Return the number of the last write at each index, or 0, the filler's, if it had none."""
        hits = tf.equal(tf.expand_dims(tf.range(self.length), 1), self.places)
        return tf.reduce_max(tf.cast(hits, tf.int32) * tf.range(count), 1)


class InOrder(Writes):
    """Stands in for a list that is written once at each index, from 0 up."""

    def last_writes(self, count: Any) -> Any:
        writes = tf.range(self.length) + 1
        return writes * tf.cast(writes < count, tf.int32)


class Latest(Writes):
    """Stands in for a list of one element, as in an RNN that returns only its last step."""

    def written(self, item: Any, index: Any) -> Writes:
        return Writes.written(self.emptied(), item, index)


class Rows(NamedTuple):
    """Stands in for a tensor list that keeps its length, as one tensor with a row per element."""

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
    dtype = node.attr("element_dtype")
    shape, count = constant(element_shape), constant(length)
    fixed = count and not _may_grow(node.op.graph)
    if fixed and shape is not None and (shape >= 0).all():
        return [Rows(tf.zeros([count, *shape], dtype))]
    return [_empty(Latest if fixed and count == 1 else Writes, dtype, length)]


def _empty(kind: type[Writes], dtype: Any, length: Any) -> Writes:
    return kind(tf.zeros([1], dtype), tf.constant([-1]), tf.zeros([_MOST_AXES], tf.int32), length)


@_lists(*LOOPS)
def long_loop(node: OldOp, *operands: Any) -> Any:
    """Run a loop in blocks if it fills a long list in order. See blocks.py."""
    loop, start = node.op, list(operands)
    lists = [i for i, each in enumerate(start) if _may_be_long(each) and fills_in_order(loop, i)]
    if not lists or any(map(has_effect, bodies(loop)[0].get_operations())):
        return None
    for i in lists:
        if isinstance(items := start[i], Rows):
            start[i] = _empty(InOrder, items.tensor.dtype, tf.constant(items.tensor.shape[0]))
        else:
            start[i] = InOrder(*items)
    return in_blocks(node, start, lists)


def may_have_a_long_list(graph: Any) -> bool:
    """Return whether a loop fills a list that `long_loop` would collect in blocks."""
    return any(
        fills_in_order(op, place) and not _is_short(source(tensor).op.inputs[1])
        for op, _ in walk(graph)
        if op.type in LOOPS
        for place, tensor in enumerate(op.inputs)
    )


def _may_be_long(items: Any) -> bool:
    if isinstance(items, Rows):
        # coremltools takes a list of scalars only at a fixed size.
        return items.tensor.shape.rank > 1 and (items.tensor.shape[0] or 0) > _SHORT
    return isinstance(items, Writes) and not _is_short(items.length)


def _is_short(length: Any) -> bool:
    count = constant(length)
    return count is not None and bool(count <= _SHORT)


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


@dataclass(frozen=True)
class Unsized:
    """Stands in for a tensor list that is not reserved until its length is known."""

    reserve: OldOp
    element_shape: Any
    length: Any
    #: The ops that have written to it so far, each with its index and its item.
    writes: tuple[tuple[OldOp, Any, Any], ...] = ()

    def reserved(self) -> Any:
        (items,) = self.reserve.again(self.element_shape, self.length)
        for node, index, item in self.writes:
            (items,) = node.again(items, index, item)
        return items


class Length(NamedTuple):
    """Stands in for a tensor list during the first run of a loop, which only finds its length."""

    length: Any

    @property
    def shape_invariants(self) -> Length:
        return Length(tf.TensorShape([]))


_sized = partial(rewrites, "count_trips_first", everywhere=True)


@_sized("TensorListReserve")
def put_off(node: OldOp, element_shape: Any, length: Any) -> Any:
    return [Unsized(node, element_shape, length)] if _may_grow(node.op.graph) else None


@_sized("TensorListSetItem")
def counted(node: OldOp, items: Any, index: Any, item: Any) -> Any:
    if not isinstance(items, (Unsized, Length)):
        return None
    length = tf.maximum(items.length, index + 1)
    if isinstance(items, Length):
        return [Length(length)]
    return [replace(items, length=length, writes=(*items.writes, (node, index, item)))]


@_sized("*")
def with_reserved(node: OldOp, *operands: Any) -> Any:
    """Reserve each `Unsized` operand. A loop that may grow one first runs to find its length."""
    if node.op.type == "Identity" or not any(isinstance(each, Unsized) for each in operands):
        return None
    grows = node.op.type in LOOPS and _may_grow(bodies(node.op)[1])
    if grows and not has_effect(node.op):
        ends = node.again(*(Length(x.length) if isinstance(x, Unsized) else x for x in operands))
        pairs = zip(operands, ends, strict=True)
        operands = tuple(
            replace(x, length=end.length) if isinstance(x, Unsized) else x for x, end in pairs
        )
    return node.again(
        *(each.reserved() if isinstance(each, Unsized) else each for each in operands)
    )


def _gathered(x: Any) -> Any:
    """Return a copy of `x` whose dynamic sizes coremltools does not know as formulas.

    It cannot make a list of elements with such sizes. It follows a formula through `range`, but not
    through `maximum`.
    """
    for axis in range(x.shape.rank or 0):
        if x.shape[axis] is None:
            x = tf.gather(x, tf.range(tf.maximum(size(x, axis), 0)), axis=axis)
    return x


@rewrites("gather_before_write", "TensorListSetItem")
def gathered_item(node: OldOp, items: Any, index: Any, item: Any) -> Any:
    return node.again(items, index, _gathered(item))


@rewrites("gather_before_write", "TensorListFromTensor")
def gathered_items(node: OldOp, x: Any, element_shape: Any) -> Any:
    return node.again(_gathered(x), element_shape)
