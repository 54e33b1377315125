"""For `--against`: finds the first layer whose result a user's artifact gets wrong.

A layer is right if any tensor of the artifact has its values. It is wrong if none has, though one
has its shape and bears its name, and no layer that is computed from it is right.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import numpy as np

from kconform.core.precision import FP16
from kconform.judge.binding import bind_inputs
from kconform.judge.evidence import Array, Feed
from kconform.judge.values import error_between, signal_of
from kconform.worker.backend import as_numpy
from kconform.worker.gpus import on_cpu
from kconform.worker.job import Artifact
from kconform.worker.layer_names import scope_of
from kconform.worker.model.facts import op_name
from kconform.worker.model.network import Call, Network, Ref, network_of
from kconform.worker.model.subject import Subject

NO_LAYER = "no first diverging layer is named"
#: Up to this share of a tensor's largest value is taken for rounding. It decides no verdict.
_ROUNDING, _HALF_ROUNDING, _QUANTIZED_ROUNDING = 1e-4, 2e-2, 1e-1


def first_diverging(subject: Subject, artifact: Artifact, feed: Feed) -> str:
    network = network_of(subject.model)
    if network is None or subject.eager.stateful:
        return f"{NO_LAYER}: the model is subclassed or stateful"
    if artifact.tensors is None:
        return f"{NO_LAYER}: this runtime does not show the tensors inside the file"
    arrays = subject.arrays(feed)
    ports = {p: s for s, p in bind_inputs(subject.inputs, artifact.inputs).items()}
    tensors = artifact.tensors([arrays[ports[p]].copy() for p in range(len(ports))])
    with on_cpu(subject.model):
        values = {r: as_numpy(v) for r, v in network.run(arrays).items()}
    share = _HALF_ROUNDING if artifact.precision is FP16 or artifact.halves else _ROUNDING
    cleared = _cleared(network, values, tensors, _QUANTIZED_ROUNDING if artifact.twin else share)
    suspects = [call for call in network.calls if call not in cleared]
    named = {call: _named(call, values[call.results[0]], tensors) for call in suspects}
    for number, call in enumerate(suspects):
        # A fused op bears the names of all its layers, and has the values of the last.
        later = {name for other in suspects[number + 1 :] for name in named[other]}
        if named[call] - later:
            hidden = [_label(each) for each in _before(call, suspects[:number])]
            text = f"first diverging layer: {_label(call)}"
            if hidden:
                text += f", or one that has no tensor of its own: {', '.join(hidden[-4:])}"
            return text
    return f"{NO_LAYER}: no tensor that bears a layer's name is far from that layer's result"


def _label(call: Call) -> str:
    return f"{call.operation.name} ({op_name(call.operation)})"


def _laid_out(value: Array, tensor: Array) -> Iterator[Array]:
    """The tensor in the layer's shape, in each way that converters store it."""
    if tensor.size == value.size and tensor.dtype.kind in "biuf" and value.dtype.kind in "biuf":
        if tensor.ndim > 2 and (moved := np.moveaxis(tensor, 1, -1)).shape == value.shape:
            yield moved
        yield tensor.reshape(value.shape)


def _cleared(
    network: Network, values: Mapping[Ref, Array], tensors: Mapping[str, Array], share: float
) -> set[Call]:
    """The calls that are right, and those that a right one is computed from."""

    def is_right(value: Array) -> bool:
        limit = share * signal_of(value) if value.dtype.kind == "f" else 0
        candidates = (each for tensor in tensors.values() for each in _laid_out(value, tensor))
        # The first elements rule out most candidates cheaply.
        likely = (c for c in candidates if _within(value.flat[:64], c.flat[:64], limit))
        return any(_within(value, each, limit) for each in likely)

    cleared: set[Call] = set()
    needed: set[Ref] = set()
    for call in reversed(network.calls):
        value = values[call.results[0]]
        # A constant result, as of a dead ReLU, says nothing about what came before it.
        telling = value.size and (value != value.flat[0]).any()
        if needed.intersection(call.results) or is_right(value):
            cleared.add(call)
            needed.update(call.operands if telling or needed.intersection(call.results) else ())
    return cleared


def _within(value: Array, other: Array, limit: float) -> bool:
    return bool((error_between(value, other) <= limit).all())


def _named(call: Call, value: Array, tensors: Mapping[str, Array]) -> set[str]:
    pattern = scope_of(call.operation.name)
    return {
        n
        for n, t in tensors.items()
        if pattern.search(n) and any(True for _ in _laid_out(value, t))
    }


def _before(call: Call, earlier: list[Call]) -> list[Call]:
    found, needed = [], set(call.operands)
    for other in reversed(earlier):
        if needed.intersection(other.results):
            found.append(other)
            needed.update(other.operands)
    return found[::-1]
