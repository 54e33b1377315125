"""A built case: the model, its inputs and its batches. All routes of a case share one."""

from __future__ import annotations

import copy
import importlib
import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import tensorflow as tf

from kconform.core.case import Case
from kconform.core.domain import Probe
from kconform.core.errors import InputError
from kconform.core.finding import Stage
from kconform.judge.evidence import Array, Feed, Slot
from kconform.worker import backend, tracing
from kconform.worker.gpus import on_cpu
from kconform.worker.model import cut, interface, loading
from kconform.worker.model.batches import Batch, with_probes
from kconform.worker.model.eager import EagerModel
from kconform.worker.model.feeds import sized_as_fed
from kconform.worker.model.input_setup import set_up_inputs
from kconform.worker.model.loading import keras
from kconform.worker.server import progress
from kconform.worker.steps import once, run_step, step_key


class Subject:
    def __init__(self, case: Case, calls: Sequence[Batch] = ()) -> None:
        """Build the case. If it has cuts or taps, `calls` may be the whole model's batches."""
        self.case = case
        self.folder = Path(tempfile.mkdtemp())
        #: Steps that several routes or devices need, and their results.
        self.shared: dict[Hashable, Any] = {}
        #: The calls of a check, in order. No reset comes between them.
        self.batches: list[Batch] = []
        #: Where the first batch begins among the given rows.
        self.first_row = 0
        self.inputs: list[Slot] = []
        #: Whether the inputs are made up, since nobody gave any.
        self.made_up = False
        #: For `--against`: the classes, labels and clamps that made-up inputs miss, in words.
        self.unreached: str | None = None
        #: The dynamic inputs whose sizes were fixed, since the device takes no others.
        self.fixed: list[str] = []
        #: For a changed trace: the layers behind its numbered name scopes.
        self.scopes: Sequence[Sequence[tuple[str, str]]] = ()
        #: After a cut in the trace: for each output's key, its label in the whole model.
        self.former_labels: Mapping[str, str] = {}
        #: The structure of the model's argument, with 0 in the place of each input.
        self.nest: Any = 0
        if case.graph_mode:
            tf.compat.v1.disable_eager_execution()
        try:
            with loading.in_turn(case):
                self.module = loading.load_module(case, self.folder)
                self.model = loading.build_model(case, self.module)
            #: The user's model, before any part was taken of it.
            self.whole = self.model
            with on_cpu(self.model):
                set_up_inputs(self, calls)
                self._cut_and_tap()
        except BaseException:
            self.close()
            raise
        #: The model that holds the variables, even when `model` is a changed trace of it.
        self.owner = self.model
        #: The custom objects with which to load this model. Those of other cases are left out.
        self.custom_objects = _custom_objects(self.model, self.module)
        self._registered = dict(keras.utils.get_custom_objects())
        self._scopes = list(_open_scopes(case))

    def close(self) -> None:
        sys.modules.pop(f"case_{self.folder.name}", None)
        shutil.rmtree(self.folder, ignore_errors=True)

    def reset(self) -> None:
        """Put back what other cases and earlier runs have changed."""
        loading.restore_registered(self._registered)
        _open_scopes(self.case)[:] = self._scopes
        self.eager.reset()

    def with_model(self, case: Case, model: Any, fed: Sequence[Feed] | None) -> Subject:
        """Return a subject for another model that uses this one's variables.

        With `fed`, it is called with those feeds, and gives its own reference.
        """
        other = copy.copy(self)
        other.case, other.model = case, model
        other.shared = {}
        other.folder = Path(tempfile.mkdtemp())
        other.symbolic = interface.symbolic(model)
        if fed is not None:
            other._replace_model(model, fed)
        return other

    def probed(self, case: Case) -> Subject:
        """Return the same model as the subject of a case that only adds probes."""
        other = self.with_model(case, self.model, None)
        other.batches = with_probes(self.batches, case.setup.probes, self.eager.stateful)
        return other

    def briefly_with(self, probes: Sequence[Probe], alone: bool) -> Subject:
        """Return a subject whose calls are the first batch and then these probes.

        With `alone`, they are only the probes. A stateful model keeps all its batches before them.
        The result shares this one's folder and steps, so do not close it.
        """
        stateful = self.eager.stateful
        other = self.with_batches(with_probes(self.batches, probes, stateful))
        if not stateful:
            kept = 0 if alone else 1
            del other.batches[kept : len(self.batches)]
        return other

    def called_with(self, feeds: Sequence[Feed]) -> Subject:
        """Return a subject with these calls. It shares this one's folder, so do not close it."""
        other = copy.copy(self)
        other.case = replace(self.case, convert_only=False)
        other.start(list(map(Batch, feeds)))
        return other

    def with_batches(self, batches: Sequence[Batch]) -> Subject:
        """Return a subject with other calls from the same state. Do not close it."""
        other = copy.copy(self)
        other.case = replace(self.case, setup=replace(self.case.setup, fitness=None))
        other.batches = list(batches)
        return other

    def standing_for(self, model: Any, feeds: Sequence[Feed]) -> Subject:
        """Return a subject for a model with other inputs, which is only to be converted.

        It has no reference of its own.
        """
        other = self.with_model(self.case, model, None)
        other.read_inputs(None)
        other.batches = list(map(Batch, feeds))
        return other

    @property
    def specs(self) -> Any:
        """The inputs' named specs, nested as the model takes them."""
        return self.pack(list(map(backend.spec, self.inputs)))

    @property
    def feeds(self) -> list[Feed]:
        return [batch.feed for batch in self.batches]

    @property
    def input_order(self) -> list[int]:
        """For a dict of inputs, their positions in the order in which the keys were written."""
        keys = [*self.nest] if isinstance(self.nest, Mapping) else []
        return [sorted(keys).index(key) for key in keys]

    def routes_trace(self) -> Any:
        """Return the trace that the routes share, for work that is no part of a route."""

        def shared(step: Callable[..., Any], *args: Any) -> Any:
            progress()
            work = partial(run_step, Stage.EXPORT, step, *args)
            return once(self.shared, step_key(step, *args), work)

        return shared(tracing.trace, shared(tracing.as_function, self.model, self.specs))

    def pack(self, values: Sequence[Any]) -> Any:
        """Return the values, one for each input, nested as the model takes them."""
        return tf.nest.pack_sequence_as(self.nest, list(values))

    def arrays(self, feed: Feed) -> list[Array]:
        return [feed[slot.label] for slot in self.inputs]

    def read_inputs(self, feed: Feed | None) -> None:
        """Set `symbolic`, `inputs` and `nest` from the model, or from the feed for a subclass."""
        self.symbolic = interface.symbolic(self.model)
        if self.symbolic:
            self.inputs = interface.input_slots(self.symbolic[0])
            self._require_dense(interface.flatten(self.symbolic[0]))
            self.nest = tf.nest.map_structure(lambda _: 0, self.symbolic[0])
            return
        if feed is None:
            raise InputError(
                f"{loading.label(self.case)}: the model has no keras.Input, "
                "so define inputs() or give --inputs"
            )
        shapes = getattr(self.module, "SHAPES", {})
        self.inputs = [_slot(name, feed[name], shapes.get(name)) for name in sorted(feed)]
        self.nest = dict.fromkeys(feed, 0) if len(feed) > 1 else 0

    def start(self, batches: list[Batch]) -> None:
        """Use these batches, and take the model's present state as its initial one."""
        self.batches = batches
        self.eager = EagerModel(self.model, lambda feed: self.pack(self.arrays(feed)))
        if not self.case.convert_only:
            self.eager.watch(batches[0].feed)

    def _cut_and_tap(self) -> None:
        """Make the cuts and taps that the case asks for."""
        for keys in self.case.cuts:
            self._replace_model(*cut.without(self.model, self.inputs, self.feeds, keys))
        if self.case.taps:
            self._replace_model(cut.tapped(self.model, self.inputs, self.case.taps), self.feeds)

    def _replace_model(self, model: Any, fed: Sequence[Feed]) -> None:
        """Switch to a changed model, with a new feed for each batch."""
        self.eager.reset()
        self.model = model
        self.read_inputs(fed[0])
        if self.case.setup.shapes or self.case.setup.static:
            # What the user fixed stays fixed: only an axis that differs between feeds is dynamic.
            self.inputs = [sized_as_fed(slot, fed) for slot in self.inputs]
        pairs = zip(self.batches, fed, strict=True)
        self.start([replace(batch, feed=feed, shifts={}) for batch, feed in pairs])

    def _require_dense(self, tensors: Sequence[Any]) -> None:
        for slot, tensor in zip(self.inputs, tensors, strict=True):
            if interface.is_ragged(tensor):
                raise InputError(
                    f"{loading.label(self.case)}: the input {slot.label!r} is ragged, and a "
                    "converted file takes only dense tensors; give the model padded rows and a "
                    "mask, or the values and their row lengths as two inputs"
                )


def _custom_objects(model: Any, module: ModuleType) -> dict[str, Any]:
    """Return the model's custom layers, what its module defines, and what Keras has registered."""
    layers = {
        name: cls
        for cls in map(type, model._flatten_layers())
        if cls.__module__.split(".")[0] not in ("keras", "tf_keras")
        for name in (cls.__name__, keras.utils.get_registered_name(cls))
    }
    defined = {
        name: value
        for name, value in vars(module).items()
        if getattr(value, "__module__", None) == module.__name__
    }
    return {**layers, **defined, **keras.utils.get_custom_objects()}


def _slot(name: str, value: Array, shape: Sequence[int | None] | None) -> Slot:
    """Return an input of a subclassed model. As in `model.export`, its first axis is dynamic."""
    if shape is None:
        shape = (None, *value.shape[1:]) if value.ndim else ()
    dtype = "float32" if value.dtype == np.float64 else interface.dtype_name(value)
    return Slot(name, tuple(shape), dtype, () if re.fullmatch(r"arr_\d+", name) else (name,))


def _open_scopes(case: Case) -> list[Any]:
    """Return Keras 3's own list of open name scopes, so that it can be saved and restored.

    Keras 3 never closes a scope whose name was refused, which changes what later traces do.
    """
    if case.keras == 2:
        return []
    state = importlib.import_module("keras.src.backend.common.global_state")
    scopes: list[Any] = state.get_global_attribute("name_scope_stack", [], set_to_default=True)
    return scopes
