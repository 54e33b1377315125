"""Works out the tensors of a trace that are the same in every call, such as sizes and axes."""

from __future__ import annotations

from typing import Any

import numpy as np
import tensorflow as tf

from kconform.remedies.replay import copy
from kconform.remedies.trace import bodies

#: For each op that only moves elements: which operands it moves. Those may be only partly known.
_MOVED = {
    "ConcatV2": slice(-1),
    "GatherV2": slice(1),
    "Identity": slice(1),
    "Pack": slice(None),
    "Reshape": slice(1),
    "Slice": slice(1),
    "Squeeze": slice(1),
    "StridedSlice": slice(1),
    "Unpack": slice(1),
}
#: How many ops back the search for a value goes.
_DEEPEST = 40
#: An array of values, and a mask of those that are known.
_Partial = tuple[Any, Any]


def constant(tensor: Any) -> Any:
    """Return a tensor's value if it is the same in every call, and otherwise None.

    Unlike `tf.get_static_value`, this also finds the fixed sizes in a shape that is partly dynamic.
    """
    found = _partial(tensor, {}, _DEEPEST)
    return found[0] if found and np.all(found[1]) else None


def _partial(tensor: Any, seen: dict[int, _Partial | None], depth: int) -> _Partial | None:
    if id(tensor) not in seen:
        seen[id(tensor)] = _computed(tensor, seen, depth) if depth else None
    return seen[id(tensor)]


def _computed(tensor: Any, seen: dict[int, _Partial | None], depth: int) -> _Partial | None:
    """Return a tensor's values and a mask of those that are known, or None if it cannot tell."""
    if (value := tf.get_static_value(tensor)) is not None:
        return np.asarray(value), np.ones(np.shape(value), bool)
    op = tensor.op
    if op.type == "Shape" and op.inputs[0].shape.rank is not None:
        sizes = op.inputs[0].shape.as_list()
        known = np.array([size is not None for size in sizes], bool)
        return np.array([size or 0 for size in sizes], tensor.dtype.as_numpy_dtype), known
    if not op.inputs or op.op_def.is_stateful or bodies(op):
        return None
    operands = []
    for operand in op.inputs:
        if (found := _partial(operand, seen, depth - 1)) is None:
            return None
        operands.append(found)
    values, masks = map(list, zip(*operands, strict=True))
    moved = range(len(values))[_MOVED.get(op.type, slice(0))]
    if op.type == "Cast":
        return _evaluated(tensor, values), masks[0]
    if not all(np.all(mask) for i, mask in enumerate(masks) if i not in moved):
        return None
    value = _evaluated(tensor, values)
    if all(map(np.all, masks)):
        return value, np.ones(value.shape, bool)
    # The op moves the masks just as it moved the values.
    marks = [masks[i].astype(v.dtype) if i in moved else v for i, v in enumerate(values)]
    return value, _evaluated(tensor, marks).astype(bool)


def _evaluated(tensor: Any, values: list[Any]) -> Any:
    """Run the op that makes this tensor on these operand values, outside the current trace."""

    def call() -> Any:
        return copy(tensor.op, [tf.constant(value) for value in values], {})[tensor.value_index]

    with tf.init_scope():
        return np.asarray(tf.function(call, autograph=False)())
