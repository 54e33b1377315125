"""For `--explicit-state`: a model that takes its state as inputs, and gives the next as outputs."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from kconform.core.case import Case
from kconform.core.errors import InputError
from kconform.judge.evidence import Array, Feed, Slot
from kconform.worker.model import interface, loading
from kconform.worker.model.loading import keras
from kconform.worker.model.state_flow import CannotFollow, with_state, written_variables
from kconform.worker.server import progress

#: The length of the stream that a file is judged on.
FRAMES = 200
#: The share of an element of state that may be lost in its difference from its start.
_MOST_LOST = 1e-4


@dataclass(frozen=True, eq=False)
class _Piece:
    """One variable of state. A file holds its difference from `start`."""

    name: str
    variable: Any
    start: Array

    def absolute(self, stored: Any) -> Any:
        """Return the variable's value, given the difference that a file holds."""
        return self._moved(stored, tf.add)

    def stored(self, value: Any) -> Any:
        """Return the difference that a file holds for this value of the variable."""
        return self._moved(value, tf.subtract)

    def _moved(self, value: Any, move: Callable[[Any, Any], Any]) -> Any:
        if not self.start.any():
            return value
        if self.start.dtype == bool:
            return tf.math.logical_xor(value, self.start)
        return move(value, self.start)


@dataclass(frozen=True, eq=False)
class _Step:
    """One call of the model, as a function of its inputs and its state."""

    model: Any
    slots: Sequence[Slot]
    pack: Callable[[Sequence[Any]], Any]
    pieces: Sequence[_Piece] = ()

    @property
    def specs(self) -> list[Any]:
        return [tf.TensorSpec(slot.shape, slot.dtype) for slot in self.slots]

    def trace(self) -> Any:
        def call(*inputs: Any) -> list[Any]:
            return interface.flatten(self.model(self.pack(inputs), training=False))

        return tf.function(call, input_signature=self.specs).get_concrete_function()

    def eagerly(self, inputs: Sequence[Any], state: Sequence[Any]) -> tuple[Any, list[Any]]:
        """Run the model itself from this state, and return its outputs and its next state.

        This gives the reference, since the model uses its own variables.
        """
        try:
            for piece, value in zip(self.pieces, state, strict=True):
                piece.variable.assign(value)
            outputs = self.model(self.pack(inputs), training=False)
            return outputs, [tf.identity(piece.variable) for piece in self.pieces]
        finally:
            for piece in self.pieces:
                piece.variable.assign(piece.start)

    def __call__(self, tensors: Sequence[Any]) -> list[Any]:
        inputs, stored = tensors[: len(self.slots)], tensors[len(self.slots) :]
        state = [piece.absolute(each) for piece, each in zip(self.pieces, stored, strict=True)]
        if tf.executing_eagerly():
            outputs, state = self.eagerly(inputs, state)
        else:
            # Traced anew each time, since a remedy may have replaced the call of a layer.
            variables = [piece.variable for piece in self.pieces]
            outputs, state = with_state(self.trace(), inputs, variables, state)
        nexts = [piece.stored(each) for piece, each in zip(self.pieces, state, strict=True)]
        for piece, each in zip(self.pieces, nexts, strict=True):
            each.set_shape(piece.start.shape)
        return [*interface.flatten(outputs), *nexts]


def state_pairs(case: Case, inputs: Iterable[str], outputs: Container[str]) -> dict[str, str]:
    """Return the output that belongs to each of these inputs that is explicit state."""
    if not case.setup.explicit_state:
        return {}
    return {name: _next_of(name) for name in inputs if _next_of(name) in outputs}


def _next_of(state: str) -> str:
    return f"{state}_next"


def made_explicit(
    case: Case,
    model: Any,
    slots: Sequence[Slot],
    pack: Callable[[Sequence[Any]], Any],
    frames: Sequence[Feed],
    more: Iterable[Feed],
) -> tuple[Any, list[Feed]]:
    """Return the model with explicit state, and the stream's frames, each with Keras' state.

    The stream goes on with `more` until it is long enough.
    """
    start = f"{loading.label(case)}: --explicit-state"
    if case.graph_mode or case.convert_only:
        raise InputError(f"{start} needs a model that runs eagerly")
    step = _Step(model, slots, pack)
    with loading.blamed_on(case, "tracing the model"):
        trace = step.trace()
    variables = [v for v in written_variables(trace, step.specs) if "seed" not in v.name]
    if not variables:
        raise InputError(f"{start} finds no state: no call of this model writes a variable")
    for variable in variables:
        if variable.dtype == tf.string:
            raise InputError(f"{start} takes no text as state, and {variable.name!r} is text")
    pieces = list(_pieces(model, variables, [slot.label for slot in slots]))
    step = _Step(model, slots, pack, pieces)
    outputs, feeds = _stream(case, step, frames, more)
    try:
        return _model(step, outputs), feeds
    except CannotFollow as error:
        [name] = (piece.name for piece in pieces if piece.variable is error.variable)
        raise InputError(f"{start} cannot follow {name!r}, which {error}") from None


def _pieces(model: Any, variables: Sequence[Any], taken: Iterable[str]) -> Iterator[_Piece]:
    """Yield a piece for each variable, with a unique name that is made from its layer's."""
    stems = {}
    # An inner layer comes after those that hold it, so its name is the one that stays.
    for layer in model._flatten_layers():
        for weight in layer.weights:
            own = weight.name.split(":")[0].split("/")[-1]
            stems[id(weight.handle)] = f"{layer.name}_{own}"
        for attribute, value in vars(layer).items():
            if isinstance(value, tf.Variable):
                stems[id(value.handle)] = f"{layer.name}_{attribute.strip('_')}"
        if getattr(layer, "stateful", False):
            states = interface.flatten(getattr(layer, "states", None))
            for number, state in enumerate(states):
                suffix = f"_{number}" if len(states) > 1 else ""
                stems[id(state.handle)] = f"{layer.name}_state{suffix}"
    used = set(taken)
    for variable in variables:
        stem = re.sub(r"\W", "_", stems.get(id(variable.handle), "state"), flags=re.ASCII)
        choices = itertools.chain([stem], (f"{stem}_{n}" for n in itertools.count(1)))
        name = next(each for each in choices if used.isdisjoint((each, f"{each}_next")))
        used |= {name, f"{name}_next"}
        yield _Piece(name, variable, np.array(variable.numpy()))


def _stream(
    case: Case, step: _Step, frames: Sequence[Feed], more: Iterable[Feed]
) -> tuple[Any, list[Feed]]:
    """Return the outputs for the first frame, and each frame with the state that it meets."""
    states = [[tf.constant(piece.start) for piece in step.pieces]]
    returned: list[Any] = []
    taken: list[Feed] = []

    def advance(frame: Feed) -> None:
        progress()
        inputs = [tf.constant(frame[slot.label]) for slot in step.slots]
        outputs, state = step.eagerly(inputs, states[-1])
        states.append(state)
        taken.append(frame)
        if not returned:
            returned.append(outputs)

    for frame in frames:
        with loading.blamed_on(case, f"call {len(taken) + 1} of the stream"):
            advance(frame)
    for frame in itertools.takewhile(lambda _: len(taken) < FRAMES, more):
        try:
            advance(frame)
        except (tf.errors.InvalidArgumentError, ValueError):
            # A made-up frame may lie outside of what the model takes.
            continue
    feeds = [dict(frame) for frame in taken]
    for piece, values in zip(step.pieces, zip(*states, strict=True), strict=True):
        stored = [np.zeros_like(piece.start), *(np.array(piece.stored(v)) for v in values[1:])]
        _require_kept(case, piece, values[1:], stored[1:])
        for feed, value in zip(feeds, stored, strict=False):
            feed[piece.name] = value
    return returned[0], list[Feed](feeds)


def _require_kept(
    case: Case, piece: _Piece, values: Sequence[Any], stored: Sequence[Array]
) -> None:
    """Raise InputError if storing the state as a difference from its start would lose its values.

    Rounding does that to a float that starts very far from them, as a running maximum may.
    """
    if not (piece.variable.dtype.is_floating and piece.start.any()):
        return
    true = np.array(values, np.float64)
    back = np.array(piece.absolute(np.array(stored)))
    finite = np.isfinite(true)
    allowed = _MOST_LOST * np.where(finite, np.abs(true), 0).max(axis=0)
    with np.errstate(invalid="ignore"):
        kept = (np.abs(back - true) <= allowed) | ~finite
    if not (kept.all() and np.isfinite(piece.start).all()):
        raise InputError(
            f"{loading.label(case)}: --explicit-state stores {piece.name!r} as its difference from "
            f"its start, {np.abs(piece.start).max():g} in size, and rounding would lose its "
            "values; start it nearer to them"
        )


def _model(step: _Step, outputs: Any) -> Any:
    """Return a Functional model whose tensors have the names that the file will have."""
    slots = [*step.slots]
    slots += (Slot(p.name, p.start.shape, p.variable.dtype.name) for p in step.pieces)
    specs = [tf.TensorSpec(slot.shape, slot.dtype) for slot in slots]
    traced = tf.function(lambda *each: step(each), input_signature=specs, autograph=False)
    results = traced.get_concrete_function().structured_outputs

    class ExplicitState(keras.layers.Layer):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__(name=f"{step.model.name}_step", autocast=False)
            self.model = step.model
            self.built = True

        @tf.autograph.experimental.do_not_convert  # type: ignore[untyped-decorator]
        def call(self, inputs: Sequence[Any]) -> list[Any]:
            return step(inputs)

        def compute_output_spec(self, inputs: Sequence[Any]) -> list[Any]:
            ranks = [len(each.shape) for each in interface.flatten(outputs)]
            ranks += (piece.start.ndim for piece in step.pieces)
            pairs = zip(results, ranks, strict=True)
            return [keras.KerasTensor(tuple(t.shape.with_rank(n)), t.dtype.name) for t, n in pairs]

    inputs = [keras.Input(batch_shape=s.shape, dtype=s.dtype, name=s.label) for s in slots]
    symbolic = interface.symbolic(step.model)
    own = interface.output_slots(outputs, symbolic[1] if symbolic else None)
    nexts = [_next_of(piece.name) for piece in step.pieces]
    names = [*interface.output_names(own, [*(s.label for s in slots), *nexts]), *nexts]
    if twice := [name for name in nexts if names.count(name) > 1]:
        raise InputError(f"--explicit-state needs the name {twice[0]!r}; rename that output")
    ends = dict(zip(names, ExplicitState()(inputs), strict=True))
    tree = symbolic[1] if symbolic else outputs
    keys = [k for k in tree if tree[k] is not None] if interface.layout(tree) == "dict" else []
    written = [names[sorted(keys).index(key)] for key in keys]
    return keras.Model(inputs, {name: ends[name] for name in (*written, *names)})
