"""Chooses the calls of a check, so that a wrong conversion has a chance to show."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from kconform.core.domain import Probe
from kconform.judge.blindness import is_clear, shift_between
from kconform.judge.evidence import Array, Feed, Slot
from kconform.judge.quantized.twin import LARGE
from kconform.worker.model import variations, windows
from kconform.worker.model.eager import EagerModel
from kconform.worker.model.network import network_of
from kconform.worker.model.ranges import Domain, is_within
from kconform.worker.model.variations import Variation

#: A stateful model is called at least this often. The third call shows a state that is one late.
_CALLS = 3
#: The error that is planted in each weight, as a share of it.
_PLANTED = 0.1
#: Of many given batches, at most this many are tried with the planted error.
_MOST_PROBED = 32


@dataclass
class Batch:
    """The inputs of one call."""

    feed: Feed
    #: Ends the detail of a finding that shows only in this call.
    where: str = ""
    #: The number of the given batch that it is, or is made from. None if only one was given.
    number: int | None = None
    #: The variation that makes it from a given batch. None for a given batch itself.
    variation: Variation | None = None
    #: For each output that depends on the weights: how far the planted error moves it.
    shifts: dict[int, Array] = field(default_factory=dict)
    #: Whether a search of the domain has found it.
    searched: bool = False
    #: Whether it is kept from calibration, and from the search for layers to leave in floats.
    held_out: bool = False

    def varied(self, variation: Variation) -> Batch:
        return Batch(variation(self.feed), variation.where, self.number, variation)


def other_sizes(
    model: EagerModel, first: Batch, slots: Sequence[Slot], rows: Sequence[int]
) -> list[Batch]:
    """Return batches with another batch size, and with longer and shorter inputs.

    `rows` are further batch sizes to try. Sizes that Keras itself refuses are left out.
    """
    dynamic = dynamic_batches(slots)
    groups = [variations.other_batch_sizes(first.feed, dynamic)] if dynamic else []
    lengths = list(variations.other_lengths(first.feed, slots))
    groups += lengths
    if dynamic:
        wanted = (count for count in rows if len(first.feed[dynamic[0]]) != count)
        groups += ([variations.batch_size(dynamic, count)] for count in wanted)
    found: list[Batch] = []
    for choices in groups:
        batches = map(first.varied, choices)
        if choices in lengths:
            taken = (batch for batch in batches if windows.fit(model, first.feed, batch.feed))
        else:
            taken = (batch for batch in batches if model.outputs(batch.feed) is not None)
        found += itertools.islice(taken, 1)
    return found


def dynamic_batches(slots: Sequence[Slot]) -> list[str]:
    """Return the labels of the inputs whose first axis is dynamic."""
    return [slot.label for slot in slots if slot.shape and slot.shape[0] is None]


def as_stream(batches: Sequence[Batch]) -> list[Batch]:
    """Return the batches as the numbered calls of a stateful model.

    Each call starts from the state that the last one left. If there are too few batches, the first
    is repeated.
    """
    again = [Batch(batches[0].feed)] * (_CALLS - len(batches))
    later = enumerate([*batches[1:], *again], 2)
    calls = [replace(batch, where=f" in call {n}", number=None) for n, batch in later]
    return [replace(batches[0], number=None), *calls]


def probed(batches: Sequence[Batch], probe: Probe) -> Batch:
    """Return the call that a probe stands for."""
    named = (batch for batch in batches if probe.batch is not None and batch.number == probe.batch)
    start = next(named, batches[0])
    return replace(start.varied(variations.probing(probe)), searched=True)


def with_probes(batches: Sequence[Batch], probes: Sequence[Probe], stateful: bool) -> list[Batch]:
    """Return the batches, followed by a call for each probe."""
    calls = list(batches)
    for probe in probes:
        batch = probed(batches, probe)
        where = f"{batch.where} in call {len(calls) + 1}" if stateful else batch.where
        calls.append(replace(batch, where=where))
    return calls


def revealing(
    model: EagerModel,
    batches: Sequence[Batch],
    slots: Sequence[Slot],
    ranges: Domain,
    thorough: bool,
) -> list[Batch]:
    """Return further batches on which an error in the weights shows in the outputs.

    An error is planted in the weights. For an output that hides it on the given batches, other
    scales and rows are tried. Each batch that was tried gets its `shifts`, from which the judge can
    tell that a check is blind. With `thorough`, the first kernel is also tried by itself.
    """
    weights = [w for w in model.weights if "float" in str(w.dtype) and math.prod(w.shape)]
    first = batches[0]
    scales = variations.other_scales(first.feed)
    scales = [each for each in scales if not ranges or is_within(each(first.feed), ranges)]
    if not weights or model.outputs(first.feed) is None:
        return []
    rows = variations.other_rows(first.feed, dynamic_batches(slots))
    found = _search(model, weights, batches, [*scales, *rows], record=True)
    kernels = [weight for weight in weights if len(weight.shape) > 1]
    if thorough and len(kernels) > 1:
        # A saturated layer hides those before it, while those after it still show.
        found += _search(model, kernels[:1], [*batches, *found], scales, record=False)
    return found


def _search(
    model: EagerModel,
    weights: Sequence[Any],
    batches: Sequence[Batch],
    candidates: Sequence[Variation],
    record: bool,
) -> list[Batch]:
    """Return the batches, made by `candidates`, on which an error in these weights newly shows.

    With `record`, each batch that is tried gets its `shifts`.
    """
    first = batches[0]
    originals = [np.array(weight.numpy()) for weight in weights]
    plain = model.outputs(first.feed) or []
    hidden = {index for index, value in enumerate(plain) if value.size}

    def shifts(feed: Feed, change: Callable[[Array, Any], Array], seed: int) -> dict[int, Array]:
        """Return how far each output moves when `change` is applied to the weights."""
        before = model.outputs(feed)
        rng = np.random.default_rng(seed)
        try:
            for weight, value in zip(weights, originals, strict=True):
                weight.assign(change(value, rng).astype(value.dtype))
            after = model.outputs(feed, keep=False) if before else None
        finally:
            for weight, value in zip(weights, originals, strict=True):
                weight.assign(value)
        pairs = zip(before or (), after or (), strict=False)
        return {index: shift_between(*pair) for index, pair in enumerate(pairs)}

    def shown(batch: Batch) -> set[int]:
        """Return the hidden outputs in which this batch clearly shows the planted error."""
        moved = shifts(batch.feed, _nudged, 0)
        values = model.outputs(batch.feed) or []
        if record:
            batch.shifts = moved
        return {index for index in hidden & set(moved) if is_clear(values[index], moved[index])}

    # If the rows were split only to hold some out, every batch gets its shifts, as it would have as
    # part of one large batch.
    small = sum(value.size for value in originals) <= LARGE
    divided = record and small and any(batch.held_out for batch in batches)
    tries_all = divided and bool(hidden)
    for batch in batches[:_MOST_PROBED]:
        if hidden or tries_all:
            hidden -= shown(batch)
    covered = _covered(model, plain, hidden)
    hidden -= covered
    # An output that even other weights leave as it is has nothing to hide.
    independent = set(hidden)
    for seed, change in enumerate([_negated, _replaced, _replaced]):
        moved = shifts(first.feed, change, seed) if independent else {}
        independent -= {index for index, shift in moved.items() if shift.any()}
    hidden -= independent
    exempt = covered | independent
    found = []
    for variation in candidates:
        if hidden and _as_finite(model, batch := first.varied(variation), plain):
            gained = shown(batch)
            if gained:
                found.append(batch)
            hidden -= gained
    if record:
        for batch in (*batches, *found):
            batch.shifts = {i: s for i, s in batch.shifts.items() if s.size and i not in exempt}
    return found


def _covered(model: EagerModel, values: Sequence[Array], hidden: set[int]) -> set[int]:
    """Return the hidden outputs whose weights show in other outputs.

    For example, the weights behind a label also show in its probabilities.
    """
    if not hidden:
        return set()
    shown = [index for index, value in enumerate(values) if value.size and index not in hidden]
    if network := network_of(model.model):
        behind = network.weights_behind()
        seen = set[int]().union(*(behind[index] for index in shown))
        return {index for index in hidden if behind[index] <= seen}
    # A subclassed model does not tell, so only its discrete outputs are taken to follow the rest.
    floats = {index for index, value in enumerate(values) if value.dtype.kind == "f"}
    return hidden - floats if floats.intersection(shown) else set()


def _nudged(value: Array, rng: Any) -> Array:
    signs = 1 - 2 * rng.integers(0, 2, value.shape, np.int8)
    return np.asarray(value * (1 + np.float32(_PLANTED) * signs.astype(np.float32)))


def _negated(value: Array, rng: Any) -> Array:
    return np.asarray(-value)


def _replaced(value: Array, rng: Any) -> Array:
    return np.asarray(rng.normal(0, float(np.abs(value).mean()) + 0.1, value.shape))


def _as_finite(model: EagerModel, batch: Batch, plain: Sequence[Array]) -> bool:
    """Return whether Keras takes the batch, and each output that is finite in `plain` stays so."""
    values = model.outputs(batch.feed)
    return values is not None and all(
        _finite(new) or not _finite(old) for new, old in zip(values, plain, strict=False)
    )


def _finite(value: Array) -> bool:
    return value.dtype.kind != "f" or bool(np.isfinite(value).all())
