"""Calls a Keras model the way that the reference is defined: on the CPU, not training."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import tensorflow as tf

from kconform.judge.allowance import same
from kconform.judge.evidence import Array, Feed, comparable
from kconform.worker import backend
from kconform.worker.gpus import on_cpu
from kconform.worker.messages import out_of_memory
from kconform.worker.model import interface
from kconform.worker.model.loading import keras
from kconform.worker.model.long_loops import LongLoops
from kconform.worker.server import progress

#: A nest of outputs, and the losses.
Returned = tuple[Any, list[Array]]


class EagerModel:
    """Calls a model, and keeps its initial state and its results from that state."""

    def __init__(self, model: Any, pack: Callable[[Feed], Any]) -> None:
        self.model = model
        self._pack = pack
        self.long_loops = LongLoops(model)
        self._state = _snapshot(changeable(model)) if tf.executing_eagerly() else []
        self._returned: dict[int, tuple[Feed, Returned | Exception]] = {}
        #: Whether a call changes a variable other than a random seed. Known after `watch`.
        self.stateful = False
        #: Whether a call changes any variable, so that it depends on the calls before it.
        self.changes = False
        #: The weights that a call leaves as they are. Known after `watch` too.
        self.weights: list[Any] = []

    def reset(self) -> None:
        """Put the model back into its initial state."""
        for variable, value in self._state:
            variable.assign(value)

    def call(self, feed: Feed) -> Returned:
        """Call the model in its present state, and return its outputs and losses as arrays."""
        progress()
        model = self.model
        if not tf.executing_eagerly():
            fed = dict(zip(model.inputs, tf.nest.flatten(self._pack(feed)), strict=True))
            session = tf.compat.v1.keras.backend.get_session()
            outputs, losses = session.run((model.output, model.losses), fed)
        else:
            outputs = self.tensors(feed)
            with on_cpu(model):
                losses = model.losses
        values = [comparable(backend.as_numpy(each)) for each in interface.flatten(outputs)]
        penalties = [np.array(backend.as_numpy(loss)) for loss in losses]
        return interface.with_leaves(outputs, values), penalties

    def tensors(self, feed: Feed) -> Any:
        """Like `call`, but return only the outputs, as tensors. The feed may hold tensors too."""
        with on_cpu(self.model), self.long_loops.traced(), backend.inference():
            inputs = tf.nest.map_structure(backend.as_tensor, self._pack(feed))
            return self.model(inputs, training=False)

    def through(self, function: Callable[[Feed], Any]) -> EagerModel:
        """Return a copy that calls `function`, a trace of the model, in place of the model.

        The copy shares this one's state. Its results must not be used as a reference.
        """

        def call(feed: Feed) -> Returned:
            progress()
            return list(map(comparable, interface.flatten(function(feed)))), []

        other = copy.copy(self)
        vars(other).update(call=call, _returned={})
        return other

    def watch(self, feed: Feed) -> None:
        """Make the first call, and note which variables it changes.

        The trainable ones are watched too, since a model may keep state in one.
        """
        trainable = _snapshot(self.model.trainable_variables) if tf.executing_eagerly() else []
        self._returned[id(feed)] = feed, self._attempt(feed)
        changed = [(v, old) for v, old in (*self._state, *trainable) if not _holds(v, old)]
        self._state += changed
        moving = {id(variable) for variable, _ in changed}
        self.weights = [weight for weight in self.model.weights if id(weight) not in moving]
        self.changes = bool(changed)
        self.stateful = any("seed" not in variable.name for variable, _ in changed)
        self.reset()

    def first_call(self, feed: Feed) -> Returned:
        """Like `call`, but from the initial state. The result is cached for each feed."""
        if id(feed) not in self._returned:
            self._returned[id(feed)] = feed, self._attempt(feed)
            self.reset()
        _, returned = self._returned[id(feed)]
        if isinstance(returned, Exception):
            raise returned
        return returned

    def outputs(self, feed: Feed, keep: bool = True) -> list[Array] | None:
        """Return the flat outputs of a call from the initial state, or None if Keras raises."""
        try:
            outputs, _ = self.first_call(feed) if keep else self.call(feed)
            return interface.flatten(outputs)
        except MemoryError:
            raise
        except Exception:
            return None
        finally:
            self.reset()

    def _attempt(self, feed: Feed) -> Returned | Exception:
        try:
            return self.call(feed)
        except Exception as error:
            return MemoryError() if out_of_memory(error) else error


def _snapshot(variables: Iterable[Any]) -> list[tuple[Any, Array]]:
    return [(variable, np.asarray(variable.numpy())) for variable in variables]


def _holds(variable: Any, value: Array) -> bool:
    now = np.asarray(variable.numpy())
    return np.array_equal(now, value) or (now.shape == value.shape and bool(same(now, value).all()))


def changeable(model: Any) -> list[Any]:
    """Return the variables that a call at inference may change, such as RNN states and seeds."""
    layers = list(model._flatten_layers())
    norms = (layer for layer in layers if isinstance(layer, keras.layers.BatchNormalization))
    # There are many of these, and they change only in training.
    steady = {id(weight) for owner in norms for weight in owner.weights}
    steady.update(map(id, model.trainable_weights))
    variables = list(model.non_trainable_variables)
    # Keras lists neither the states of an RNN nor a layer's own tf.Variables among them.
    for layer in layers:
        variables += (each for each in vars(layer).values() if isinstance(each, tf.Variable))
        if getattr(layer, "stateful", False):
            variables += interface.flatten(getattr(layer, "states", None))
    return [each for each in variables if id(each) not in steady]
