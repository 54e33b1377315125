"""More inputs, made from the given ones so that they are likely to be valid too.

A reproduction carries the source of the function that made its inputs.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kconform.core.domain import Probe
from kconform.judge.evidence import Array, Feed, Slot

#: The limits on a resampled input with a dynamic batch.
_MOST_ROWS, _MOST_ELEMENTS = 64, 2**18


def one_more_row(data: Feed, names: Sequence[str]) -> Feed:
    return {**data, **{n: np.concatenate([data[n][::-1], data[n][:1]]) for n in names}}


def one_new_row(data: Feed, names: Sequence[str]) -> Feed:
    def unlike(row: Array) -> Array:
        if row.dtype.kind == "f" and len(np.unique(row)) == 1:
            return (row * 0.75 + 0.125).astype(row.dtype)
        if row.dtype.kind in "iu" and len(np.unique(row)) == 1:
            return np.asarray(row - row // 2)
        return np.random.default_rng(0).choice(row.ravel(), row.shape)

    return {**data, **{n: np.concatenate([data[n], unlike(data[n][:1])]) for n in names}}


def with_rows(data: Feed, names: Sequence[str], count: int) -> Feed:
    return {**data, **{n: data[n].take(range(-count, 0), 0, mode="wrap") for n in names}}


def stretched(data: Feed, shapes: Mapping[str, Sequence[int]]) -> Feed:
    def nearest(value: Array, shape: Sequence[int]) -> Array:
        return value[np.ix_(*(np.arange(n) * value.shape[i] // n for i, n in enumerate(shape)))]

    return {**data, **{name: nearest(data[name], shape) for name, shape in shapes.items()}}


def scaled(data: Feed, factor: float) -> Feed:
    floats = {name: value for name, value in data.items() if value.dtype.kind == "f"}
    return {**data, **{n: np.asarray(v * factor, v.dtype) for n, v in floats.items()}}


def resampled(data: Feed, shapes: Mapping[str, Sequence[int]], seed: int) -> Feed:
    rng = np.random.default_rng(seed)
    return {**data, **{n: rng.choice(data[n].ravel(), shape) for n, shape in shapes.items()}}


def replaced(data: Feed, other: Feed) -> Feed:
    return other


def resized(data: Feed, shapes: Mapping[str, Sequence[int]], seed: int) -> Feed:
    def picked(value: Array, shape: Sequence[int]) -> Array:
        for axis, size in enumerate(shape):
            if size != value.shape[axis]:
                rng = np.random.default_rng([seed, axis])
                value = value.take(rng.integers(0, value.shape[axis], size), axis)
        return value

    return {name: picked(value, shapes.get(name, ())) for name, value in data.items()}


def redrawn(
    data: Feed,
    shapes: Mapping[str, Sequence[int]],
    ranges: Mapping[str, Sequence[Any]],
    style: str,
    seed: int,
) -> Feed:
    def drawn(name: str, old: Array) -> Array:
        rng = np.random.default_rng([seed] if style == "alike" else [seed, *name.encode()])
        low, high = ranges[name]
        if old.dtype == object:
            new = np.full(old.shape, "", object)
        elif old.dtype.kind in "biu":
            new = rng.integers(low, high, old.shape, old.dtype, endpoint=True)
        else:
            new = 2 * rng.uniform(low / 2, high / 2, old.shape)
            new = np.clip(np.round(new), low, high) if style in ("whole", "alike") else new
        if style == "partly":
            steps = rng.random(old.shape[:2] + (1,) * (old.ndim - 2)) < 0.3
            new = np.where(steps | (rng.random(old.shape) < 0.2), new, old)
        return np.asarray(old + new if style == "added" else new, old.dtype)

    data = resized(data, shapes, seed)
    return {name: drawn(name, old) if name in ranges else old for name, old in data.items()}


@dataclass(frozen=True)
class Variation:
    """A way to make another feed from a given one."""

    function: Callable[..., Feed]
    arguments: tuple[Any, ...]
    #: The words that end a finding's detail, if it shows only with this variation.
    where: str

    def __call__(self, feed: Feed) -> Feed:
        return self.function(feed, *self.arguments)


def probing(probe: Probe) -> Variation:
    """Return the variation that makes a probe's feed."""
    shapes = dict(probe.shapes)
    ranges = {name: (low, high) for name, low, high in probe.ranges}
    if not ranges:
        return Variation(resized, (shapes, probe.seed), probe.where)
    return Variation(redrawn, (shapes, ranges, probe.style, probe.seed), probe.where)


def other_batch_sizes(feed: Feed, names: Sequence[str]) -> list[Variation]:
    """Return the variations that add a row to these inputs, the best first.

    If all the rows are the same, a different one is best: equal rows cannot show that a converter
    mixes them.
    """
    alike = all(feed[name].size and (feed[name] == feed[name][:1]).all() for name in names)
    functions = [one_new_row, one_more_row] if alike else [one_more_row]
    return [Variation(each, (list(names),), " at the second batch size") for each in functions]


def batch_size(names: Sequence[str], count: int) -> Variation:
    return Variation(with_rows, (list(names), count), f" at a batch size of {count}")


def other_lengths(feed: Feed, slots: Sequence[Slot]) -> Iterator[list[Variation]]:
    """Yield the variations that lengthen the inner dynamic axes, then those that shorten them.

    In each list the best comes first.

    Odd sizes that differ by axis show most. A model may need squares, or multiples of its strides.
    """
    longer: list[Callable[[int, int], int]] = [
        lambda n, axis: n + 2 * axis + 1,
        lambda n, _: n + 3,
        lambda n, axis: n * (axis + 2) // 2,
        lambda n, _: 2 * n,
    ]
    shorter: list[Callable[[int, int], int]] = [
        lambda n, axis: n - 2 * axis - 1,
        lambda n, _: n - 1,
        lambda n, _: n // 2,
    ]
    flexible = [s for s in slots if None in (s.shape or ())[1:] and feed[s.label].size]
    if not flexible:
        return
    for alternatives in (longer, shorter):
        choices = []
        for rule in alternatives:
            shapes = {slot.label: _resized(slot, feed[slot.label].shape, rule) for slot in flexible}
            if all(shape != feed[name].shape for name, shape in shapes.items()):
                where = f" at the input shape {' and '.join(map(str, shapes.values()))}"
                choices.append(Variation(stretched, (shapes,), where))
        yield choices


def _resized(slot: Slot, sizes: Sequence[int], rule: Callable[[int, int], int]) -> tuple[int, ...]:
    dynamic = (axis for axis, size in enumerate(slot.shape or ()) if axis and size is None)
    new = {axis: rule(sizes[axis], axis) for axis in dynamic}
    return tuple(new[i] if new.get(i, 0) > 0 else n for i, n in enumerate(sizes))


def other_scales(feed: Feed) -> list[Variation]:
    """Return variations that scale the floats, for a model that they saturate or leave idle."""
    if not any(value.dtype.kind == "f" for value in feed.values()):
        return []
    factors = (2.0**-3, 2.0**-6, 2.0**-9, 2.0**-12, 8.0, -1.0)
    return [Variation(scaled, (each,), f" with the inputs times {each:g}") for each in factors]


def other_rows(feed: Feed, dynamic: Sequence[str]) -> list[Variation]:
    """Return variations that resample the inputs, with many rows if the batch is dynamic.

    They are for a discrete output, where few rows are near enough to a boundary to change.
    """
    sizes = {name: value.shape for name, value in feed.items() if value.size and value.ndim}
    largest_row = max([1, *(feed[name][:1].size for name in sizes)])
    rows = min(_MOST_ROWS, max(2, _MOST_ELEMENTS // largest_row))
    shapes = {n: (rows, *shape[1:]) if n in dynamic else shape for n, shape in sizes.items()}
    if not shapes:
        return []
    # A fixed batch has few rows, so it is drawn more often.
    seeds = range(2 if dynamic else 24)
    return [Variation(resampled, (shapes, seed), " with the inputs resampled") for seed in seeds]
