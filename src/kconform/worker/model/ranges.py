"""The values that each input of a model may have: by its dtype, or by `--range`."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import numpy as np
import tensorflow as tf

from kconform.core.case import Case
from kconform.core.domain import Number, spelled_range
from kconform.core.errors import InputError
from kconform.judge.evidence import Array, Feed, Slot

Range = tuple[Number, Number]
#: By the label of an input.
Domain = Mapping[str, Range]


def limits_of(slot: Slot) -> Range | None:
    """Return the least and the greatest value of the input's dtype, or None if it is no number."""
    dtype = tf.as_dtype(slot.dtype)
    if dtype.is_floating:
        return float(dtype.min), float(dtype.max)
    return (int(dtype.min), int(dtype.max)) if dtype.is_integer else None


def sole_input(case: Case, slots: Sequence[Slot]) -> str:
    """Return the input that an option means when it names none. Explicit state comes last."""
    return slots[0].label if len(slots) == 1 or (slots and case.setup.explicit_state) else ""


def given_ranges(case: Case, slots: Sequence[Slot]) -> Domain:
    """Return what `--range` sets, within each input's dtype."""
    by_label = {slot.label: slot for slot in slots}
    ranges: dict[str, Range] = {}
    for name, low, high in case.setup.ranges:
        name = name or sole_input(case, slots)
        if name not in by_label:
            raise InputError(f"--range must name one of the model's inputs: {list(by_label)}")
        if name in ranges:
            raise InputError(f"--range is given twice for {name!r}")
        dtype, limits = by_label[name].dtype, limits_of(by_label[name])
        if limits is None:
            raise InputError(f"--range is for numbers, and {name!r} takes {dtype}")
        if isinstance(limits[0], int):
            wanted: Range = math.ceil(low), math.floor(high)
        else:
            wanted = float(low), float(high)
        if (shared := overlap(wanted, limits)) is None:
            raise InputError(
                f"--range gives {name!r} {spelled_range(low, high)}, where {dtype} has no value"
            )
        ranges[name] = shared
    return ranges


def overlap(first: Range, second: Range) -> Range | None:
    low, high = max(first[0], second[0]), min(first[1], second[1])
    return (low, high) if low <= high else None


def span_of(value: Array) -> Range | None:
    """Return the least and the greatest finite number, if there is one."""
    finite = value[np.isfinite(value)] if value.dtype.kind in "fiu" else np.empty(0)
    return (finite.min().item(), finite.max().item()) if finite.size else None


def is_within(feed: Feed, ranges: Domain) -> bool:
    spans = ((span_of(feed[name]), allowed) for name, allowed in ranges.items() if name in feed)
    return all(span is None or overlap(span, allowed) == span for span, allowed in spans)


def moved_into(feed: Feed, ranges: Domain) -> Feed:
    """Return made-up inputs shifted and scaled into their ranges.

    Values that overlap their range keep their spread, as far as it fits. Those that lie wholly
    outside are spread over all of it.
    """
    moved = dict(feed)
    for name, (low, high) in ranges.items():
        value, span = feed[name], span_of(feed[name])
        if span is None or overlap(span, (low, high)) == span:
            continue
        width = min(span[1] - span[0], high - low) if overlap(span, (low, high)) else high - low
        start = min(max(span[0], low), high - width)
        shares = (value.astype(np.float64) - span[0]) / ((span[1] - span[0]) or 1)
        # As Python's numbers, since a float holds neither a large id nor the width of an int64.
        kind = np.frompyfunc(round if isinstance(low, int) else float, 1, 1)
        steps = np.asarray(kind(shares * width), object)
        moved[name] = np.asarray(np.clip(steps + start, low, high), value.dtype)
    return moved
