"""Makes a change to a model's trace, and wraps the result as a Keras model that any route takes."""

from __future__ import annotations

import contextlib
import traceback
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from kconform.core.case import Case
from kconform.core.patterns import Action, TraceChange
from kconform.judge.evidence import Feed
from kconform.remedies import FLAT_OUTPUTS, OWN_OUTPUTS, TIED_OUTPUTS
from kconform.remedies.barriers import own_copies, tied
from kconform.remedies.replay import Replay
from kconform.remedies.rules import rule
from kconform.remedies.trace import bodies, source, walk
from kconform.worker.gpus import on_cpu
from kconform.worker.messages import out_of_memory, summarize
from kconform.worker.model import interface
from kconform.worker.model.cut import NothingLeft
from kconform.worker.model.eager import changeable
from kconform.worker.model.feeds import as_fed
from kconform.worker.model.loading import keras
from kconform.worker.model.subject import Subject
from kconform.worker.trace import cut
from kconform.worker.trace.sites import Located, locate
from kconform.worker.trace.traces import Trace, trace_of, traced


class CannotChange(Exception):
    """The change does not fit this model. The message says why."""


@contextlib.contextmanager
def changing() -> Iterator[None]:
    """Turn an error while a trace is read or changed into CannotChange.

    A trace can hold anything at all, so such an error must not end the whole run as a bug.
    """
    try:
        yield
    except (NothingLeft, CannotChange):
        raise
    except Exception as error:
        if out_of_memory(error):
            raise MemoryError from None
        traceback.print_exc()
        raise CannotChange(summarize(error)) from None


@changing()
def changed(
    subject: Subject, trace: Trace, case: Case, labels: Sequence[str] = ()
) -> tuple[Subject, Trace]:
    """Return the subject and the trace after the last of the case's changes.

    `labels` are those of the trace's outputs.
    """
    change = case.changes[-1]
    found = locate(subject, trace, change.pattern) if change.pattern else None
    if change.action in (Action.CUT, Action.END):
        return _part(subject, trace, case, found or [], labels)
    specs = tf.nest.flatten(subject.specs)
    new = Trace(traced(_rewritten(trace, change, found), specs), trace.layers)
    model = _as_model(new, subject, specs, subject.pack)
    fed = subject.feeds if change.action is Action.PREDICT else None
    return subject.with_model(case, model, fed), new


@changing()
def with_layers_replaced(subject: Subject, case: Case) -> tuple[Subject, Trace]:
    """Return the subject and the trace for a case whose changes all replace layers."""
    trace = trace_of(subject, case.as_exported, case.remedies)
    model = _as_model(trace, subject, tf.nest.flatten(subject.specs), subject.pack)
    return subject.with_model(case, model, None), trace


def _rewritten(
    trace: Trace, change: TraceChange, found: Sequence[Located] | None
) -> Callable[..., Any]:
    """Return a function that replays the trace, with the change's rule applied to its ops."""
    chosen = None
    if found is not None:
        inner = (op for outer, _ in found for graph in bodies(outer) for op, _ in walk(graph))
        chosen = {*(op for op, _ in found), *inner}
    rewrites = rule(change.name)
    replay = rewrites.replay(chosen)

    def call(*inputs: Any) -> Any:
        outputs = replay.function(trace.function, inputs)
        if rewrites.rewrites and not replay.rewritten:
            raise CannotChange(f"{change.name} takes none of its ops")
        if change.action is Action.REMEDY:
            pairs = zip(outputs, trace.function.graph.outputs, strict=True)
            outputs = [
                tf.cast(new, old.dtype) if new.dtype != old.dtype else new for new, old in pairs
            ]
        if change.name == TIED_OUTPUTS:
            ends = zip(outputs, trace.function.graph.outputs, strict=True)
            outputs = [
                tied(x, inputs) if source(end).op in (chosen or ()) else x for x, end in ends
            ]
        tree = trace.nested(own_copies(outputs) if change.name == OWN_OUTPUTS else outputs)
        if change.name != FLAT_OUTPUTS:
            return tree
        return {_joined(path): tensor for path, tensor in interface.leaves(tree)}

    return call


def _joined(path: interface.TreePath) -> str:
    name = "_".join(map(str, path))
    return f"output_{name}" if isinstance(path[0], int) else name


def _part(
    subject: Subject, trace: Trace, case: Case, found: Sequence[Located], labels: Sequence[str]
) -> tuple[Subject, Trace]:
    """Return the subject and the trace with the found ops cut out, or ending at them.

    An op inside a loop or a branch stands for all of it, since those cannot take or give tensors in
    mid-run.
    """
    ops = [around[0] if around else op for op, around in found]
    take = cut.without if case.changes[-1].action is Action.CUT else cut.up_to
    rest = take(trace.function, ops)
    stem = f"cut{len(subject.inputs)}"
    names = [f"{stem}_in{number}" for number in range(len(rest.inputs))]
    batches = _values(subject, rest)
    shapes = [t.shape.with_rank(v.ndim) for t, v in zip(rest.inputs, batches[0], strict=True)]
    # Core ML takes no scalar, so a scalar goes in as a vector of one.
    feeds = [dict(zip(names, map(np.atleast_1d, values), strict=True)) for values in batches]
    specs = [
        tf.TensorSpec(shape if shape.rank else [1], tensor.dtype, name)
        for name, tensor, shape in zip(names, rest.inputs, shapes, strict=True)
    ]

    keys = [f"{stem}_out{number:03}" for number in range(len(rest.outputs))]

    def call(*inputs: Any) -> dict[str, Any]:
        given = [x if shape.rank else x[0] for x, shape in zip(inputs, shapes, strict=True)]
        return dict(zip(keys, rest.call(*given), strict=True))

    new = Trace(traced(call, specs), trace.layers)
    model = _as_model(new, subject, specs, lambda inputs: inputs if len(inputs) > 1 else inputs[0])
    part = subject.with_model(case, model, feeds)
    ends = zip(trace.function.graph.outputs, labels, strict=False)
    former = {source(tensor).ref(): label for tensor, label in ends}
    kept = zip(keys, rest.outputs, strict=True)
    part.former_labels = {key: former[t.ref()] for key, t in kept if t.ref() in former}
    return part, new


def _values(subject: Subject, rest: cut.Remainder) -> list[list[Any]]:
    """Return for each batch what the whole model computes for the inputs of the remainder."""
    if subject.case.convert_only:
        shapes = ([size or 1 for size in tensor.shape] for tensor in rest.inputs)
        return [[np.zeros(shape) for shape in shapes]] * len(subject.batches)
    specs = tf.nest.flatten(subject.specs)
    compute = traced(lambda *inputs: Replay().function(rest.function, inputs, rest.inputs), specs)

    def values(feed: Feed) -> list[Any]:
        return list(map(as_fed, compute(*map(tf.constant, subject.arrays(feed)))))

    try:
        with on_cpu(subject.model):
            return list(map(values, subject.feeds))
    finally:
        subject.reset()


@tf.autograph.experimental.do_not_convert  # type: ignore[untyped-decorator]
def _replayed(trace: Trace, inputs: Sequence[Any]) -> Any:
    if tf.executing_eagerly():
        return trace.function(*inputs)
    return trace.nested(Replay().function(trace.function, inputs))


class _Replayed(keras.layers.Layer):  # type: ignore[misc]
    """Writes the ops of a trace into whatever graph it is called in."""

    def __init__(self, trace: Trace, model: Any) -> None:
        super().__init__(name="replayed", dtype="float32", autocast=False)
        self.trace = trace
        variables = [*model.variables, *changeable(model)]
        handles = {id(getattr(each, "handle", None)) for each in variables}
        captured = (each for each in trace.function.captured_inputs if each.dtype == tf.resource)
        #: An export must find what the trace has captured. Where the variables are enough, it gets
        #: only those: it would trace a whole model too, and write tables that are no longer used.
        self.model = variables if handles.issuperset(map(id, captured)) else model
        self.built = True

    def call(self, inputs: Sequence[Any], training: Any = None) -> Any:
        return _replayed(self.trace, inputs)

    def compute_output_spec(self, inputs: Sequence[Any]) -> Any:
        ends = self.trace.function.graph.outputs
        shapes = (() if t.shape.rank is None else tuple(t.shape) for t in ends)
        dtypes = (t.dtype.name for t in ends)
        return self.trace.nested(list(map(keras.KerasTensor, shapes, dtypes)))


class _Changed(keras.Model):  # type: ignore[misc]
    @property
    def losses(self) -> list[Any]:
        """No losses, since a trace of the outputs computes no penalty."""
        return []


def _as_model(
    trace: Trace, subject: Subject, specs: Sequence[Any], pack: Callable[..., Any]
) -> Any:
    inputs = [
        keras.Input(batch_shape=tuple(s.shape), dtype=s.dtype.name, name=s.name) for s in specs
    ]
    outputs = _Replayed(trace, subject.owner)(inputs)
    return _Changed(inputs=pack(inputs), outputs=outputs, name="changed")
