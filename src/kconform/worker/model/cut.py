"""Cuts nodes out of a built model, or makes their results outputs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf

from kconform.judge.evidence import Feed, Slot
from kconform.worker.backend import as_numpy
from kconform.worker.model import interface
from kconform.worker.model.feeds import as_fed
from kconform.worker.model.loading import keras
from kconform.worker.model.network import Call, Network, Ref, mapped, network_of, refs_in

#: The name prefix of the inputs and outputs that a cut adds.
ADDED = "cut_"


class NothingLeft(Exception):
    """The cut nodes were the whole model."""


def without(
    model: Any, slots: Sequence[Slot], feeds: Sequence[Feed], keys: Sequence[str]
) -> tuple[Any, list[Feed]]:
    """Return the model with these nodes cut out, and its feeds.

    The nodes' operands become outputs. Their results become inputs, with the values that Keras
    gives.
    """
    network = _network(model)
    removed = {network.calls[int(key)] for key in keys}
    kept = [call for call in network.calls if call not in removed]
    made = {ref for call in kept for ref in call.results}
    # A number that no earlier cut of this model has used.
    stem = f"{ADDED}{len(network.calls)}"
    outputs = _pruned(network.outputs, made)
    operands = (ref for call in network.calls if call in removed for ref in call.operands)
    extra = [ref for ref in dict.fromkeys(operands) if ref in made - set(refs_in(outputs))]
    if outputs is None or isinstance(outputs, dict):
        outputs = {**(outputs or {}), **{f"{stem}_out{i}": ref for i, ref in enumerate(extra)}}
    elif extra:
        outputs = [*(outputs if isinstance(outputs, list) else [outputs]), *extra]
    if not outputs:
        raise NothingLeft
    results = (ref for call in network.calls if call in removed for ref in call.results)
    names = input_names(network, slots) | {r: f"{stem}_in{i}" for i, r in enumerate(results)}
    rest, sources = rebuilt(kept, names, outputs)

    def extended(feed: Feed) -> Feed:
        values = network.run(feed[slot.label] for slot in slots)
        # A layer may give another dtype than it declares, as a one-hot IntegerLookup does.
        return {names[ref]: as_fed(tf.cast(as_numpy(values[ref]), ref.dtype)) for ref in sources}

    return rest, [extended(feed) for feed in feeds]


def tapped(model: Any, slots: Sequence[Slot], keys: Sequence[str]) -> Any:
    """Return a model whose outputs are these nodes' first results, each named `node_KEY`."""
    network = _network(model)
    outputs = {f"node_{key}": network.calls[int(key)].results[0] for key in keys}
    return rebuilt(network.calls, input_names(network, slots), outputs)[0]


def _network(model: Any) -> Network:
    network = network_of(model)
    assert network is not None, "only a model that has sites can be changed"
    return network


def input_names(network: Network, slots: Sequence[Slot]) -> dict[Ref, str]:
    return {ref: s.label for ref, s in zip(interface.flatten(network.inputs), slots, strict=True)}


def _pruned(outputs: Any, made: set[Ref]) -> Any:
    """Return the nest of outputs with only the tensors in `made`, or None if that leaves none."""
    if isinstance(outputs, Ref):
        return outputs if outputs in made else None
    if isinstance(outputs, Mapping):
        by_key = {key: _pruned(item, made) for key, item in outputs.items()}
        return {key: item for key, item in by_key.items() if item} or None
    items = [_pruned(item, made) for item in outputs or ()]
    return [item for item in items if item] or None


def rebuilt(calls: Sequence[Call], names: Mapping[Ref, str], outputs: Any) -> tuple[Any, list[Ref]]:
    """Return a model of the calls that the outputs need, and the named tensors that it takes."""
    wanted = set(refs_in(outputs))
    needed = []
    for call in reversed(calls):
        if wanted.intersection(call.results):
            needed.append(call)
            wanted.update(call.operands)
    sources = [ref for ref in names if ref in wanted]
    if not sources:
        raise NothingLeft
    tensors = {r: keras.Input(batch_shape=r.shape, dtype=r.dtype, name=names[r]) for r in sources}
    starts = list(tensors.values())
    _make_names_unique(needed, set(names.values()))
    for call in reversed(needed):
        call.apply(tensors)
    ends = mapped(outputs, Ref, tensors.__getitem__)
    return keras.Model(starts if len(starts) > 1 else starts[0], ends), sources


def _make_names_unique(calls: Sequence[Call], taken: set[str]) -> None:
    """Rename the operations whose names are already taken.

    Layers of different nested models may share a name, which one model does not allow.
    """
    for operation in {id(call.operation): call.operation for call in calls}.values():
        name = operation.name
        while name in taken:
            name += "_1"
        if name != operation.name:
            setattr(operation, "name" if "name" in vars(operation) else "_name", name)
        taken.add(name)
