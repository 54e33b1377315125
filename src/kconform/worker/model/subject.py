"""A built case: the model, its input specs and its feeds. All routes share one."""

from __future__ import annotations

import shutil
import sys
import tempfile
from collections.abc import Callable, Hashable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from kconform.core.case import Case
from kconform.core.errors import InputError
from kconform.judge.evidence import Array, Feed, Slot
from kconform.worker.gpus import on_cpu
from kconform.worker.model import cut, feeds, interface, loading, weights
from kconform.worker.model.loading import keras
from kconform.worker.model.network import network_of


class Subject:
    def __init__(self, case: Case) -> None:
        self.case = case
        self.folder = Path(tempfile.mkdtemp())
        #: Steps that several routes or devices need, and their results.
        self.shared: dict[Hashable, Any] = {}
        #: Whether the feeds are one set of rows in several batches, not two batch sizes.
        self.chunked = False
        self.inputs: list[Slot] = []
        if case.graph_mode:
            tf.compat.v1.disable_eager_execution()
        _reset_keras(case)
        try:
            self.module = loading.load_module(case, self.folder)
            self.model = loading.build_model(case, self.module)
            with on_cpu(self.model):
                self._find_inputs()
                self._cut_and_tap()
        except BaseException:
            self.close()
            raise
        #: What a program that loads this model has at hand. Classes of other cases are not.
        self.custom_objects = {
            **{
                name: cls
                for cls in map(type, self.model._flatten_layers())
                if cls.__module__.split(".")[0] not in ("keras", "tf_keras")
                for name in (cls.__name__, keras.utils.get_registered_name(cls))
            },
            **{
                name: value
                for name, value in vars(self.module).items()
                if getattr(value, "__module__", None) == self.module.__name__
            },
            **keras.utils.get_custom_objects(),
        }
        self._registered = dict(keras.utils.get_custom_objects())
        self._state = [] if case.graph_mode else _state(self.model)

    def close(self) -> None:
        sys.modules.pop(f"case_{self.folder.name}", None)
        shutil.rmtree(self.folder, ignore_errors=True)

    def reset(self) -> None:
        """Put back what other cases and earlier runs have changed."""
        keras.utils.get_custom_objects().clear()
        keras.utils.get_custom_objects().update(self._registered)
        for variable, value in self._state:
            variable.assign(value)

    @property
    def specs(self) -> Any:
        """Named specs, nested as the model takes them."""
        return self.pack([tf.TensorSpec(s.shape, s.dtype, name=s.label) for s in self.inputs])

    @property
    def dynamic(self) -> list[str]:
        """The inputs whose batch is dynamic."""
        return [slot.label for slot in self.inputs if slot.shape and slot.shape[0] is None]

    def pack(self, values: Sequence[Any]) -> Any:
        return tf.nest.pack_sequence_as(self._nest, list(values))

    def arrays(self, feed: Feed) -> list[Array]:
        return [feed[slot.label] for slot in self.inputs]

    def _find_inputs(self) -> None:
        case, module, path = self.case, self.module, self.case.setup.inputs
        given = feeds.from_file(path) if path else loading.given_inputs(case, module)
        # A generated case with nodes cut out computes their values from the original inputs.
        stand_ins: Callable[[Feed], Feed] | None = getattr(module, "stand_ins", None)
        if stand_ins and given:
            with loading.blamed_on(case, "stand_ins()"):
                both = [stand_ins(given), stand_ins(feeds.one_more_row(given, module.DYNAMIC))]
            self._describe(both[0])
            self.feeds = both if any(None in (s.shape or ()) for s in self.inputs) else both[:1]
            return
        self._describe(given)
        self.inputs = feeds.reshaped(case, self.inputs)
        given = given or feeds.suitable(case, self.inputs, network_of(self.model))
        self.feeds = feeds.fitted(path or f"{loading.label(case)}: inputs()", given, self.inputs)
        self.chunked = len(self.feeds) > 1
        if self.dynamic and not self.chunked:
            self.feeds.append(feeds.one_more_row(self.feeds[0], self.dynamic))
        if not self.model.built or case.setup.random_weights:
            first = self.pack([tf.constant(array) for array in self.arrays(self.feeds[0])])
            with loading.blamed_on(case, "calling the model"):
                self.model(first)
            if case.setup.random_weights:
                weights.randomize(self.model, first)

    def _cut_and_tap(self) -> None:
        """Make the cuts and taps that the case asks for."""
        for keys in self.case.cuts:
            self.model, self.feeds = cut.without(self.model, self.inputs, self.feeds, keys)
            self._describe_again()
        if self.case.taps:
            self.model = cut.tapped(self.model, self.inputs, self.case.taps)
            self._describe_again()

    def _describe_again(self) -> None:
        self._describe(self.feeds[0])
        if self.case.setup.shapes:
            # What the user fixed stays fixed: only an axis that differs between feeds is dynamic.
            self.inputs = [_as_fed(slot, self.feeds) for slot in self.inputs]

    def _describe(self, feed: Feed | None) -> None:
        self.symbolic = interface.symbolic(self.model)
        if self.symbolic:
            self.inputs = interface.input_slots(self.symbolic[0])
            self._nest = tf.nest.map_structure(lambda _: 0, self.symbolic[0])
            return
        if feed is None:
            raise InputError(
                f"{loading.label(self.case)}: the model has no keras.Input, "
                "so define inputs() or give --inputs"
            )
        shapes = getattr(self.module, "SHAPES", {})
        self.inputs = [_slot(name, feed[name], shapes.get(name)) for name in sorted(feed)]
        self._nest = dict.fromkeys(feed, 0) if len(feed) > 1 else 0


def _as_fed(slot: Slot, fed: Sequence[Feed]) -> Slot:
    sizes = zip(*(feed[slot.label].shape for feed in fed), strict=True)
    shape = tuple(each[0] if len(set(each)) == 1 else None for each in sizes)
    return Slot(slot.label, shape, slot.dtype, slot.promised)


def _slot(name: str, value: Array, shape: Sequence[int | None] | None) -> Slot:
    """An input of a subclassed model. As in `model.export`, its first axis is dynamic."""
    if shape is None:
        shape = (None, *value.shape[1:]) if value.ndim else ()
    dtype = "float32" if value.dtype == np.float64 else interface.dtype_name(value)
    return Slot(name, tuple(shape), dtype, () if name == "arr_0" else (name,))


def _reset_keras(case: Case) -> None:
    """Make the model's names and default weights the same in whichever worker builds it."""
    keras.backend.clear_session(**({"free_memory": False} if case.keras == 3 else {}))
    keras.utils.get_custom_objects().clear()
    keras.utils.set_random_seed(0)


def _state(model: Any) -> list[tuple[Any, Any]]:
    """The variables that a run at inference can change: RNN states, seeds and the like."""
    layers = list(model._flatten_layers())
    norms = (layer for layer in layers if isinstance(layer, keras.layers.BatchNormalization))
    # There are many of these, and they change only in training.
    steady = {id(weight) for layer in norms for weight in layer.weights}
    variables = [each for each in model.non_trainable_variables if id(each) not in steady]
    # Keras does not list the states of an RNN among them.
    for layer in layers:
        if getattr(layer, "stateful", False):
            variables += interface.flatten(getattr(layer, "states", None))
    return [(variable, variable.numpy()) for variable in variables]
