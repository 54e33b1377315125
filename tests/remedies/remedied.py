"""Runs a function in TensorFlow with and without a remedy, and draws values to run it on."""

import numpy as np
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from kconform.remedies import rules
from kconform.remedies.replay import Replay
from kconform.remedies.trace import walk

tf = rules.tf
_FLOAT = np.finfo("float32")
#: Signed zeros, poles, the thresholds of the remedies, and where float32 overflows.
EDGES = [0.0, 1.0, 0.25, 0.5, 2.0, 1e-4, 1e-20, 20.0, 88.0, 89.0, 2.0**28, 2.0**64, 1e30]
EDGES = [sign * edge for edge in (*EDGES, float(_FLOAT.max), np.inf) for sign in (1, -1)] + [np.nan]
ORDINARY = st.integers(-4000, 4000).map(lambda n: float(np.float32(n / 1000)))


def ordinary(*shape):
    return arrays("float32", shape, elements=ORDINARY, fill=st.nothing())


def floats(*shape, edges=EDGES):
    """Ordinary and extreme values. TensorFlow flushes subnormal numbers, so there are none."""
    elements = ORDINARY | st.sampled_from(edges).map(np.float32).map(float)
    return arrays("float32", shape, elements=elements, fill=st.nothing())


def integers(dtype, *shape, low=None, high=None, never=()):
    limits = np.iinfo(dtype)
    low, high = int(limits.min) if low is None else low, int(limits.max) if high is None else high
    small = st.integers(max(low, -9), min(high, 9))
    elements = st.sampled_from([low, high]) | small | st.integers(low, high)
    return arrays(dtype, shape, elements=elements.filter(lambda n: n not in never))


def bools(*shape):
    return arrays(bool, shape)


class Remedied:
    """A function, traced with its first axes dynamic, before and after a remedy."""

    def __init__(self, remedy, function, examples, dynamic=1):
        def spec(example):
            hidden = min(dynamic, example.ndim)
            return tf.TensorSpec([None] * hidden + [*example.shape[hidden:]], example.dtype)

        def traced(call):
            signature = list(map(spec, examples))
            return tf.function(call, signature, autograph=False).get_concrete_function()

        self.before = traced(function)
        self.replay = rules.rule(remedy).replay() if remedy else Replay()
        self.after = traced(lambda *inputs: self.replay.function(self.before, inputs))
        self.ops = {op.type for op, _ in walk(self.after.graph)}

    def agrees(self, *values, rtol=0.0, atol=0.0):
        tensors = list(map(tf.constant, values))
        expected, actual = (tf.nest.flatten(each(*tensors)) for each in (self.before, self.after))
        for old, new in zip(expected, actual, strict=True):
            assert old.shape == new.shape
            if old.dtype.is_floating:
                np.testing.assert_allclose(new, old, rtol, atol)
            else:
                np.testing.assert_array_equal(np.array(new), np.array(old), strict=True)
