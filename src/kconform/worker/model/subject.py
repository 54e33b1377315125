"""A built case: the model, its input specs and its feeds. All routes share one."""

from __future__ import annotations

import copy
import importlib
import math
import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from kconform.core.case import Case
from kconform.core.domain import Probe
from kconform.core.errors import InputError
from kconform.core.finding import Stage
from kconform.judge.evidence import Array, Feed, Slot
from kconform.judge.quantized.twin import LARGE
from kconform.worker import backend, tracing
from kconform.worker.gpus import on_cpu
from kconform.worker.messages import summarize
from kconform.worker.model import cut, feeds, interface, loading, stored, weights
from kconform.worker.model.batches import Batch, as_stream, other_sizes, revealing, with_probes
from kconform.worker.model.eager import EagerModel
from kconform.worker.model.explicit_state import FRAMES, made_explicit
from kconform.worker.model.given import samples_in
from kconform.worker.model.holdout import half_held_out
from kconform.worker.model.loading import keras
from kconform.worker.model.made_up import suitable
from kconform.worker.model.network import network_of
from kconform.worker.model.portion import portion
from kconform.worker.model.preprocessing import at_own_image_size
from kconform.worker.model.ranges import given_ranges, moved_into
from kconform.worker.model.reaching import reaching
from kconform.worker.model.variations import other_batch_sizes, probing
from kconform.worker.server import progress
from kconform.worker.steps import Breakdown, once, run_step, step_key

_MOST_OUTPUT_BYTES = 4 * 2**30
_MANY_WEIGHTS = 100


class Subject:
    def __init__(self, case: Case, calls: Sequence[Batch] = ()) -> None:
        """For a case with cuts or taps, `calls` may be the whole model's batches."""
        self.case = case
        self.folder = Path(tempfile.mkdtemp())
        #: Steps that several routes or devices need, and their results.
        self.shared: dict[Hashable, Any] = {}
        #: The calls of a check, in order. No reset comes between them.
        self.batches: list[Batch] = []
        #: Where the first batch begins among the given rows.
        self.first_row = 0
        self.inputs: list[Slot] = []
        #: Whether nobody gave inputs.
        self.made_up = False
        #: For `--against`: the classes, labels and clamps that made-up inputs miss, in words.
        self.unreached: str | None = None
        #: The dynamic inputs whose sizes were fixed, since the device takes no others.
        self.fixed: list[str] = []
        #: For a changed trace: the layers behind its numbered name scopes.
        self.scopes: Sequence[Sequence[tuple[str, str]]] = ()
        #: For what a cut left: by its key, the label that an output had in the whole model.
        self.former_labels: Mapping[str, str] = {}
        #: The structure of the model's argument.
        self._nest: Any = 0
        if case.graph_mode:
            tf.compat.v1.disable_eager_execution()
        try:
            with loading.in_turn(case):
                self.module = loading.load_module(case, self.folder)
                self.model = loading.build_model(case, self.module)
            #: The user's model, before any part was taken of it.
            self.whole = self.model
            with on_cpu(self.model):
                self._find_inputs(calls)
                self._cut_and_tap()
        except BaseException:
            self.close()
            raise
        #: The model that holds the variables, even when `model` is a changed trace of it.
        self.owner = self.model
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
        """A subject that shares this one's state. With `fed`, the model is its own reference."""
        other = copy.copy(self)
        other.case, other.model, other.shared = case, model, {}
        other.folder = Path(tempfile.mkdtemp())
        other.symbolic = interface.symbolic(model)
        if fed is not None:
            other._change(model, fed)
        return other

    def probed(self, case: Case) -> Subject:
        """Return the same model as the subject of a case that only adds probes."""
        other = self.with_model(case, self.model, None)
        other.batches = with_probes(self.batches, case.setup.probes, self.eager.stateful)
        return other

    def briefly_with(self, probes: Sequence[Probe], alone: bool) -> Subject:
        """Return a subject with these probes: after the first batch, or `alone`, or in its stream.

        It shares this one's folder and steps, and so must not be closed.
        """
        stateful = self.eager.stateful
        other = self.with_batches(with_probes(self.batches, probes, stateful))
        if not stateful:
            del other.batches[0 if alone else 1 : len(self.batches)]
        return other

    def called_with(self, feeds: Sequence[Feed]) -> Subject:
        """Return a subject with these calls. It shares this one's folder, so do not close it."""
        other = copy.copy(self)
        other.case = replace(self.case, convert_only=False)
        other._start(list(map(Batch, feeds)))
        return other

    def with_batches(self, batches: Sequence[Batch]) -> Subject:
        """Return a subject with other calls from the same state. Do not close it."""
        other = copy.copy(self)
        other.case = replace(self.case, setup=replace(self.case.setup, fitness=None))
        other.batches = list(batches)
        return other

    def standing_for(self, model: Any, feeds: Sequence[Feed]) -> Subject:
        """A subject with other inputs, to be converted only. It has no reference of its own."""
        other = self.with_model(self.case, model, None)
        other._describe(None)
        other.batches = list(map(Batch, feeds))
        return other

    @property
    def specs(self) -> Any:
        """Named specs, nested as the model takes them."""
        return self.pack(list(map(backend.spec, self.inputs)))

    @property
    def feeds(self) -> list[Feed]:
        return [batch.feed for batch in self.batches]

    @property
    def input_order(self) -> list[int]:
        """For a dict of inputs: their positions in the order in which the keys were written."""
        keys = [*self._nest] if isinstance(self._nest, Mapping) else []
        return [sorted(keys).index(key) for key in keys]

    def routes_trace(self) -> Any:
        """Return the trace that the routes share, for work that is no part of a route."""

        def shared(step: Callable[..., Any], *args: Any) -> Any:
            progress()
            work = partial(run_step, Stage.EXPORT, step, *args)
            return once(self.shared, step_key(step, *args), work)

        return shared(tracing.trace, shared(tracing.as_function, self.model, self.specs))

    def pack(self, values: Sequence[Any]) -> Any:
        return tf.nest.pack_sequence_as(self._nest, list(values))

    def arrays(self, feed: Feed) -> list[Array]:
        return [feed[slot.label] for slot in self.inputs]

    def _find_inputs(self, calls: Sequence[Batch]) -> None:
        case, module, path = self._about_the_whole(), self.module, self.case.setup.inputs
        given = samples_in(path, case, self.model) if path else loading.given_inputs(case, module)
        if hasattr(module, "stand_ins") and given:
            self._stand_in(given)
            return
        self._describe(given)
        if given and not (self.symbolic or case.generated) and len(given) > 1:
            self._choose_nest(given)
        case = self._about_the_whole()
        self.inputs = feeds.reshaped(case, self.inputs)
        self.made_up = not given
        ranges = given_ranges(case, self.inputs)
        if not given:
            slots = at_own_image_size(self.model, self.inputs)
            given = moved_into(suitable(case, slots, network_of(self.model)), ranges)
        origin = path or f"{loading.label(case)}: inputs()"
        in_order = not isinstance(self._nest, Mapping)
        # Of a large model's batches, the twin of a quantized file runs only a few.
        large = sum(math.prod(weight.shape) for weight in self.model.weights) > LARGE
        divided = case.setup.holds_out or (large and case.setup.fitness is not None)
        parts = feeds.fitted(origin, given, self.inputs, in_order, bool(path), divided)
        if case.setup.static:
            self._fix_sizes(parts[0])
            # The last rows are repeated to fill their batch.
            parts[-1] = {k: np.resize(v, parts[0][k].shape) for k, v in parts[-1].items()}
        self._build(parts[0])
        if self.case.setup.derives:
            case, parts = self.case, self._derive(parts)
            ranges = given_ranges(case, self.inputs)
        self._start([Batch(parts[0])])
        if calls and len(parts) == 1:
            self.batches = list(calls)
            return
        if len(parts) > 1:
            self._require_room(origin, parts)
            self.batches = [Batch(feed, f" in batch {n + 1}", n) for n, feed in enumerate(parts)]
        narrowed = case.setup.batch is not None or case.cuts or case.taps
        if len(parts) > 1 and narrowed and not self.eager.stateful:
            # Every cut holds a layer's results, which for all the batches would fill the memory.
            number = case.setup.batch or 0
            self.batches = self.batches[number : number + 1]
            self.first_row = number * max(len(value) for value in parts[0].values() if value.ndim)
        if case.setup.holds_out:
            stream = self.eager.stateful or case.setup.explicit_state
            self.batches = half_held_out(self.batches, stream)
        if not case.convert_only:
            self.batches += other_sizes(self.eager, self.batches[0], self.inputs, case.setup.rows)
        if not (case.convert_only or case.graph_mode):
            self.batches += revealing(
                self._quickest(), self.batches, self.inputs, ranges, not case.generated
            )
        follows_gradients = backend.BACKEND.traces and not (case.convert_only or case.graph_mode)
        if case.setup.brought and self.made_up and follows_gradients:
            reached = reaching(self.eager, self.batches, self.inputs, ranges)
            self.batches += reached.batches
            self.unreached = reached.missing
        if self.eager.stateful:
            self.batches = as_stream(self.batches)
        self.batches = with_probes(self.batches, case.setup.probes, self.eager.stateful)

    def _about_the_whole(self) -> Case:
        """Return the case without the shapes and ranges of inputs that only its file will have."""
        setup, tensors = self.case.setup, interface.symbolic(self.model)
        if not setup.derives:
            return self.case
        slots = interface.input_slots(tensors[0]) if tensors else self.inputs
        return _only_about(self.case, slots, unnamed=not setup.after)

    def _derive(self, parts: list[Feed]) -> list[Feed]:
        """Put the model that the file is to hold in the user's place, and return its feeds."""
        case, setup = self.case, self.case.setup
        if setup.after or setup.until:
            self.model, parts = portion(case, self.model, self.inputs, parts)
            self._describe(None)
            own = _only_about(case, self.inputs, unnamed=True) if setup.explicit_state else case
            self.inputs = feeds.reshaped(own, self.inputs)
            ranges = given_ranges(own, self.inputs) if self.made_up else {}
            parts = [each for part in parts for each in self._fitted(moved_into(part, ranges))]
        if setup.explicit_state:
            more = self._more_frames(parts[0]) if setup.fitness is None else ()
            pack = partial(tf.nest.pack_sequence_as, self._nest)
            self.model, parts = made_explicit(case, self.model, self.inputs, pack, parts, more)
            self._describe(None)
            self.inputs = feeds.reshaped(case, self.inputs)
        return parts

    def _fitted(self, feed: Feed) -> list[Feed]:
        return feeds.fitted(loading.label(self.case), feed, self.inputs, True, from_a_file=False)

    def _more_frames(self, first: Feed) -> Iterator[Feed]:
        """Made-up frames of the first one's sizes."""
        slots, network = [_as_fed(slot, [first]) for slot in self.inputs], network_of(self.model)
        ranges = given_ranges(_only_about(self.case, slots, unnamed=True), slots)
        for seed in range(1, 2 * FRAMES):
            yield from self._fitted(moved_into(suitable(self.case, slots, network, seed), ranges))

    def _quickest(self) -> EagerModel:
        """For many calls of a deep model, the routes' trace is worth making at once."""
        deep = len(self.model.weights) > _MANY_WEIGHTS and not self.case.generated
        if not (deep and backend.BACKEND.traces):
            return self.eager
        if self.eager.changes or tf.config.get_visible_devices("GPU"):
            return self.eager
        try:
            trace = self.routes_trace()
        except Breakdown:
            return self.eager
        traced = self.eager.through(lambda feed: trace(*map(tf.constant, self.arrays(feed))))
        return traced if traced.outputs(self.feeds[0]) else self.eager

    def _fix_sizes(self, feed: Feed) -> None:
        self.fixed = [slot.label for slot in self.inputs if None in (slot.shape or ())]
        self.inputs = [_as_fed(slot, [feed]) for slot in self.inputs]

    def _require_room(self, origin: str, parts: Sequence[Feed]) -> None:
        """Keras' outputs and an artifact's are kept for every batch."""
        first = None if self.case.convert_only else self.eager.outputs(parts[0])
        if (size := len(parts) * sum(value.nbytes for value in first or ())) > _MOST_OUTPUT_BYTES:
            raise InputError(
                f"{origin} would give {size >> 30} GiB of outputs, and the limit is "
                f"{_MOST_OUTPUT_BYTES >> 30} GiB; give fewer samples"
            )

    def _choose_nest(self, given: Feed) -> None:
        """A subclass does not say whether it takes a dict or a tuple, so it is called with each."""
        slots = {slot.label: slot for slot in self.inputs}
        if sum(value.nbytes for value in given.values()) > stored.LARGE:
            given = {name: np.array(v[:2] if v.ndim else v) for name, v in given.items()}
        tensors = {
            name: backend.as_tensor(value.astype("float32") if value.dtype == np.float64 else value)
            for name, value in given.items()
        }
        state, errors = EagerModel(self.model, dict), []
        for inputs in (tensors, tuple(tensors.values())):
            try:
                self.model(inputs, training=False)
            except Exception as error:
                errors.append(summarize(error))
                continue
            finally:
                state.reset()
            if isinstance(inputs, tuple):
                self.inputs, self._nest = [slots[name] for name in given], (0,) * len(given)
            return
        raise InputError(
            f"{loading.label(self.case)}: the model takes {list(given)} neither as a dict "
            f"({errors[0]}) nor as a tuple ({errors[1]}); its call must take them as one argument"
        )

    def _stand_in(self, given: Feed) -> None:
        """A generated case with nodes cut out computes their values from the original inputs."""
        module = self.module
        more = other_batch_sizes(given, module.DYNAMIC)[0]
        with loading.blamed_on(self.case, "stand_ins()"):
            first, second = (module.stand_ins(feed) for feed in (given, more(given)))
        self._describe(first)
        if self.case.setup.static:
            self._fix_sizes(first)
        self._build(first)
        batches = [Batch(first)]
        if any(None in (slot.shape or ()) for slot in self.inputs):
            batches.append(Batch(second, more.where, None, more))
        self._start(batches)
        if self.eager.stateful:
            self.batches = as_stream(self.batches)
        for probe in map(probing, self.case.setup.probes):
            with loading.blamed_on(self.case, "stand_ins()"):
                feed = module.stand_ins(probe(given))
            self.batches.append(Batch(feed, probe.where, None, probe, searched=True))

    def _build(self, feed: Feed) -> None:
        if not self.model.built or self.case.setup.random_weights:
            first = self.pack(list(map(backend.as_tensor, self.arrays(feed))))
            with loading.blamed_on(self.case, "calling the model"):
                self.model(first)
            if self.case.setup.random_weights:
                weights.randomize(self.model, first)
        if self.case.setup.weights:
            with loading.blamed_on(self.case, "giving it the weights of another back end"):
                weights.restore(self.model, self.case.setup.weights)

    def _start(self, batches: list[Batch]) -> None:
        """Take the model's present state as its initial one."""
        self.batches = batches
        self.eager = EagerModel(self.model, lambda feed: self.pack(self.arrays(feed)))
        if not self.case.convert_only:
            self.eager.watch(batches[0].feed)

    def _cut_and_tap(self) -> None:
        """Make the cuts and taps that the case asks for."""
        for keys in self.case.cuts:
            self._change(*cut.without(self.model, self.inputs, self.feeds, keys))
        if self.case.taps:
            self._change(cut.tapped(self.model, self.inputs, self.case.taps), self.feeds)

    def _change(self, model: Any, fed: Sequence[Feed]) -> None:
        self.eager.reset()
        self.model = model
        self._describe(fed[0])
        if self.case.setup.shapes or self.case.setup.static:
            # What the user fixed stays fixed: only an axis that differs between feeds is dynamic.
            self.inputs = [_as_fed(slot, fed) for slot in self.inputs]
        pairs = zip(self.batches, fed, strict=True)
        self._start([replace(batch, feed=feed, shifts={}) for batch, feed in pairs])

    def _require_dense(self, tensors: Sequence[Any]) -> None:
        for slot, tensor in zip(self.inputs, tensors, strict=True):
            if interface.is_ragged(tensor):
                raise InputError(
                    f"{loading.label(self.case)}: the input {slot.label!r} is ragged, and a "
                    "converted file takes only dense tensors; give the model padded rows and a "
                    "mask, or the values and their row lengths as two inputs"
                )

    def _describe(self, feed: Feed | None) -> None:
        self.symbolic = interface.symbolic(self.model)
        if self.symbolic:
            self.inputs = interface.input_slots(self.symbolic[0])
            self._require_dense(interface.flatten(self.symbolic[0]))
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


def _only_about(case: Case, slots: Sequence[Slot], unnamed: bool) -> Case:
    """Return the case with the shapes and ranges of these inputs alone."""
    names = {slot.label for slot in slots} | ({""} if unnamed else set())
    shapes = tuple(each for each in case.setup.shapes if each[0] in names)
    ranges = tuple(each for each in case.setup.ranges if each[0] in names)
    return replace(
        case, setup=replace(case.setup, shapes=shapes, ranges=ranges, explicit_state=False)
    )


def _as_fed(slot: Slot, fed: Sequence[Feed]) -> Slot:
    sizes = zip(*(feed[slot.label].shape for feed in fed), strict=True)
    shape = tuple(each[0] if len(set(each)) == 1 else None for each in sizes)
    return Slot(slot.label, shape, slot.dtype, slot.promised)


def _slot(name: str, value: Array, shape: Sequence[int | None] | None) -> Slot:
    """An input of a subclassed model. As in `model.export`, its first axis is dynamic."""
    if shape is None:
        shape = (None, *value.shape[1:]) if value.ndim else ()
    dtype = "float32" if value.dtype == np.float64 else interface.dtype_name(value)
    return Slot(name, tuple(shape), dtype, () if re.fullmatch(r"arr_\d+", name) else (name,))


def _open_scopes(case: Case) -> list[Any]:
    """Keras 3 never closes a scope whose name was refused, which changes what later traces do."""
    if case.keras == 2:
        return []
    state = importlib.import_module("keras.src.backend.common.global_state")
    scopes: list[Any] = state.get_global_attribute("name_scope_stack", [], set_to_default=True)
    return scopes
