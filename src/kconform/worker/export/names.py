"""Chooses the names and the order of an exported file's inputs and outputs."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from kconform.core.interface import Feature, Interface, Sizes
from kconform.core.reason import Why
from kconform.judge.evidence import Reference, Slot
from kconform.worker.job import NotApplicable
from kconform.worker.model.interface import output_names
from kconform.worker.model.ranges import Domain


def interface_of(reference: Reference, input_order: Sequence[int], domain: Domain) -> Interface:
    inputs = [re.sub(r"^arr_(?=\d+$)", "input_", slot.label) for slot in reference.inputs]
    outputs = list(output_names(reference.outputs, inputs))
    fed = {
        slot.label: list(dict.fromkeys(each.feed[slot.label].shape for each in reference.samples))
        for slot in reference.inputs
    }
    given = [
        replace(slot, shape=_common([each.outputs[n].value.shape for each in reference.samples]))
        for n, slot in enumerate(reference.outputs)
    ]
    taken = _features(reference.inputs, inputs, input_order)
    labels = {feature.name: reference.inputs[feature.number].label for feature in taken}
    ranges = tuple((name, *domain[label]) for name, label in labels.items() if label in domain)
    return Interface(taken, _features(given, outputs, reference.written_order), fed, ranges)


def _common(shapes: Sequence[tuple[int, ...]]) -> Sizes | None:
    if len(set(map(len, shapes))) != 1:
        return None
    return tuple(each[0] if len(set(each)) == 1 else None for each in zip(*shapes, strict=True))


def _features(
    slots: Sequence[Slot], names: Sequence[str], order: Sequence[int]
) -> tuple[Feature, ...]:
    numbers = order if len(order) == len(slots) else range(len(slots))
    shapes = [None if slot.shape is None else tuple(slot.shape) for slot in slots]
    return tuple(Feature(names[n], n, shapes[n], slots[n].dtype) for n in numbers)


def demanded(reference: Reference, interface: Interface) -> Reference:
    """The reference for an exported file, in which each tensor is found by its name or is lost."""

    def named(slots: Sequence[Slot], features: Sequence[Feature]) -> list[Slot]:
        names = {feature.number: feature.name for feature in features}
        return [replace(slot, promised=(names[n],), exact=True) for n, slot in enumerate(slots)]

    outputs = [replace(s, label=s.promised[0]) for s in named(reference.outputs, interface.outputs)]
    return replace(reference, inputs=named(reference.inputs, interface.inputs), outputs=outputs)


def require_distinct(interface: Interface) -> None:
    """For the formats that have one set of names for all their tensors."""
    names = [feature.name for feature in (*interface.inputs, *interface.outputs)]
    if twice := [name for name in names if names.count(name) > 1]:
        raise NotApplicable(
            f"{twice[0]!r} is both an input and an output; rename one of them", Why.CANNOT_NAME
        )


def renaming(given: dict[str, str], others: Iterable[str]) -> dict[str, str]:
    """`given`, with new names for any of a graph's other tensors that are in its way."""
    used = set(others)
    new = dict(given)
    for name in sorted(used.intersection(given.values()) - set(given)):
        choices = (f"{name}_inner{n}" for n in itertools.count())
        new[name] = next(c for c in choices if c not in used and c not in new.values())
    return new
