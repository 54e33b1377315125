"""Lets TensorFlow run the long loops of Keras' own RNN layers, as `predict` does.

An eager call takes each step through Python, at about a millisecond.
"""

from __future__ import annotations

from contextlib import AbstractContextManager
from functools import partial
from typing import Any

import tensorflow as tf

from kconform.worker.backend import BACKEND
from kconform.worker.model.layer_calls import in_place
from kconform.worker.model.loading import keras

#: From this many steps on, a trace costs less than one eager call.
_LONG = 200
_CELLS = ("LSTMCell", "GRUCell", "SimpleRNNCell")
#: Roughly what a step of those cells takes.
_OPS_PER_STEP = 25
_NAME = "kconform_long_loop"


class LongLoops:
    def __init__(self, model: Any) -> None:
        """Find the RNN layers whose cells are Keras' own.

        A user's cell may do things in Python that a trace would leave out.
        """
        cells = [getattr(keras.layers, name) for name in _CELLS]
        self._loops = [
            (layer, partial(_run, layer.inner_loop, _as_function(layer.inner_loop)))
            for layer in model._flatten_layers()
            if hasattr(layer, "inner_loop") and type(layer).__module__.startswith("keras.")
            if type(layer.cell) in cells and not layer.unroll and BACKEND.traces
        ]

    def traced(self) -> AbstractContextManager[None]:
        """Return a scope in which those layers run their long loops as traced functions."""
        return in_place(self._loops, "inner_loop")


def ops_within(op: str, inputs: Any) -> int:
    """Return how many ops an eager op stands for."""
    return _OPS_PER_STEP * int(inputs[0].shape[1]) if _NAME in op else 1


def _as_function(inner_loop: Any) -> Any:
    def loop(sequences: Any, initial_state: Any, mask: Any) -> Any:
        return inner_loop(sequences, initial_state, mask, training=False)

    loop.__name__ = _NAME
    return tf.function(loop, autograph=False, reduce_retracing=True)


def _run(
    eager: Any, traced: Any, sequences: Any, initial_state: Any, mask: Any, training: Any = False
) -> Any:
    if training or not tf.executing_eagerly() or sequences.shape[1] < _LONG:
        return eager(sequences, initial_state, mask, training)
    return traced(sequences, initial_state, mask)
