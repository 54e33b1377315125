"""For `--from` and `--until`: the part of a model that lies between the results of some layers."""

from __future__ import annotations

import difflib
import math
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from kconform.core.case import Case
from kconform.core.errors import InputError
from kconform.judge.allowance import same
from kconform.judge.evidence import Feed, Slot, comparable
from kconform.worker.model import cut, interface, loading
from kconform.worker.model.eager import EagerModel
from kconform.worker.model.feeds import as_fed
from kconform.worker.model.network import Call, Network, Ref, network_of, refs_in
from kconform.worker.server import progress


def portion(
    case: Case, model: Any, slots: Sequence[Slot], feeds: Sequence[Feed]
) -> tuple[Any, list[Feed]]:
    """Return that part, and what the layers before it make of the feeds."""
    label, network = loading.label(case), network_of(model)
    if network is None:
        raise InputError(f"{label}: --from and --until need a Functional or Sequential model")
    starts = _results(case, network, "--from", case.setup.after)
    ends = _results(case, network, "--until", case.setup.until)
    outputs = {name: ref for ref, name in ends.items()} or network.outputs
    names = cut.input_names(network, slots) | starts
    calls = _needed(network, starts, refs_in(outputs))
    read = {ref for call in calls for ref in call.operands}
    if unread := [name for ref, name in starts.items() if ref not in read]:
        raise InputError(f"{label}: no layer is left to read {unread[0]!r}, which --from names")
    whole = EagerModel(model, dict)
    taken = {ref: name for ref, name in names.items() if ref in read}
    fed: list[Feed] = []
    expected = []
    for feed in feeds:
        progress()
        with loading.blamed_on(case, "calling the model"):
            values = network.run(tf.constant(feed[slot.label]) for slot in slots)
        fed.append({name: as_fed(tf.cast(values[ref], ref.dtype)) for ref, name in taken.items()})
        expected.append([comparable(values[ref]) for ref in interface.flatten(outputs)])
    whole.reset()
    part = cut.rebuilt(calls, names, outputs)[0]
    _require_same(case, part, fed, expected)
    return part, fed


def _results(case: Case, network: Network, flag: str, layers: Sequence[str]) -> dict[Ref, str]:
    """Return the results of those layers, each with its name in the file."""
    calls = (*network.calls, *network.models)
    named: dict[Ref, str] = {}
    for layer in layers:
        found = [call for call in calls if call.operation.name == layer]
        start = f"{loading.label(case)}: {flag} {layer}"
        if not found:
            known = [call.operation.name for call in calls]
            near = difflib.get_close_matches(layer, known, 5, 0)
            raise InputError(f"{start}: it has no such layer after its inputs; the nearest: {near}")
        if len(found) > 1:
            raise InputError(f"{start}: {len(found)} calls have that name; name another layer")
        results = found[0].results
        for number, ref in enumerate(results):
            named[ref] = f"{layer}_{number}" if len(results) > 1 else layer
    return named


def _needed(network: Network, starts: Collection[Ref], outputs: Sequence[Ref]) -> list[Call]:
    wanted = set(outputs) - set(starts)
    needed = []
    for call in reversed(network.calls):
        if wanted.intersection(call.results):
            needed.append(call)
            wanted.update(ref for ref in call.operands if ref not in starts)
    return needed[::-1]


def _require_same(
    case: Case, part: Any, feeds: Sequence[Feed], expected: Sequence[Sequence[Any]]
) -> None:
    """Raise InputError unless the part alone gives the same values as in the whole model.

    A Keras mask travels beside its tensor, and may be lost where the model is cut.
    """
    slots = interface.input_slots(part.input)
    eager = EagerModel(
        part, lambda feed: tf.nest.pack_sequence_as(part.input, [feed[s.label] for s in slots])
    )
    for feed, wanted in zip(feeds, expected, strict=True):
        with loading.blamed_on(case, "calling the part"):
            given = interface.flatten(eager.call(feed)[0])
        pairs = zip(given, wanted, strict=True)
        if not all(a.shape == b.shape and np.all(same(a, b)) for a, b in pairs):
            raise InputError(
                f"{loading.label(case)}: that part alone gives other values than in the whole "
                "model, as when a mask is cut off; name another layer"
            )
    eager.reset()


def ways_around(model: Any, blockers: Collection[str]) -> Iterator[tuple[list[str], list[str]]]:
    """Yield the layers for `--from` and `--until` with which the `blockers` are left out.

    Only a part that keeps at least half of the weights is offered.
    """
    network = network_of(model)
    if network is None:
        return
    blocking = [call for call in network.calls if _holds(call, blockers)]
    made_by = {ref: call for call in network.calls for ref in call.results}
    behind = {ref for call in blocking for ref in call.results}
    for call in network.calls:
        if behind.intersection(call.operands):
            behind.update(call.results)
    outputs = interface.flatten(network.outputs)
    read = [ref for call in blocking for ref in call.operands]
    before = [ref for ref in (*outputs, *read) if ref in made_by and ref not in behind]
    starts = [ref for call in blocking for ref in call.results]
    rest = _needed(network, starts, outputs)
    used = [ref for ref in starts if any(ref in call.operands for call in rest)]

    def names(refs: Sequence[Ref]) -> list[str]:
        return list(dict.fromkeys(made_by[ref].operation.name for ref in refs))

    total = _parameters(network.calls)
    if used and 2 * _parameters(rest) >= total:
        yield names(used), []
    if blocking and before and 2 * _parameters(_needed(network, (), before)) >= total:
        yield [], names(before)


def _holds(call: Call, names: Collection[str]) -> bool:
    inner = getattr(call.operation, "_flatten_layers", lambda: [call.operation])
    return any(layer.name in names for layer in inner())


def _parameters(calls: Sequence[Call]) -> int:
    weights = {id(w): w for call in calls for w in getattr(call.operation, "weights", ())}
    return sum(math.prod(weight.shape) for weight in weights.values())
