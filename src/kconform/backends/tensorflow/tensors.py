"""What a worker does with tensors, on TensorFlow."""

from __future__ import annotations

import contextlib
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
import tensorflow as tf

from kconform.judge.evidence import Array, Slot
from kconform.worker.model.long_loops import ops_within
from kconform.worker.model.watching import watching
from kconform.worker.work import Work


def as_tensor(value: Any) -> Any:
    return value if tf.is_tensor(value) else tf.constant(value)


def as_numpy(tensor: Any) -> Array:
    return np.asarray(tensor)


def spec(slot: Slot) -> Any:
    return tf.TensorSpec(slot.shape, slot.dtype, name=slot.label)


def inference() -> AbstractContextManager[None]:
    return contextlib.nullcontext()


def counting(work: Work) -> AbstractContextManager[None]:
    """Within the block, add each op that runs to `work`."""

    def count(op: str, inputs: Any, attrs: Any, outputs: Any) -> None:
        if "Variable" in op:
            return
        halves = (each for each in outputs if each.dtype == tf.float16)
        work.overflowed |= any(np.isinf(each.numpy()).any() for each in halves)
        if op == "CombinedNonMaxSuppression":
            work.undefined |= _keeps_one_of_equals(np.array(inputs[1]), outputs[1], outputs[3])
        if op == "Cast":
            work.undefined |= _overflows_narrow_integer(inputs[0], outputs[0].dtype)
        work.add(ops_within(op, inputs), sum(each._num_elements() for each in outputs))

    return watching(count)


def _overflows_narrow_integer(x: Any, dtype: Any) -> bool:
    """TensorFlow clamps such a float or wraps it, depending on its place in the tensor."""
    if not (x.dtype.is_floating and dtype.is_integer and dtype.size < 4):
        return False
    whole = np.trunc(np.array(x, np.float64))
    return bool(np.any((whole < dtype.min) | (whole > dtype.max)))


def _keeps_one_of_equals(scores: Array, kept: Any, counts: Any) -> bool:
    """TensorFlow orders the boxes with a heap and a sort, and neither is stable."""
    rows = zip(scores, np.array(kept), np.array(counts), strict=True)
    return any(
        np.isin(row, best[:count]).sum() > len(set(best[:count])) for row, best, count in rows
    )
