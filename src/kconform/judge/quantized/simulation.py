"""Runs a twin without rounding, and with as much of it as an allowance takes."""

from __future__ import annotations

import copy
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from kconform.judge.allowance import RUNS, allowance
from kconform.judge.evidence import Array, NotJudged, comparable
from kconform.judge.quantized.twin import Activation, Grid, Twin, Weight

#: Noise rounds this many times as coarsely as the artifact, since a kernel may round twice.
_COARSER = (2.0, 3.0)
#: The allowance is this many times the largest deviation seen under that noise.
_MARGIN = 1.25
#: Elements that make up this share of a weight are taken to have been equal before rounding.
_COMMON = 0.25
_TINY, _HUGE = np.finfo(np.float32).tiny, np.finfo(np.float32).max

#: For each sample, an array for each of the artifact's outputs.
Results = list[list[Array]]


class Bound(NamedTuple):
    """One end of an activation's range."""

    activation: int
    upper: bool
    #: Where the model clips it, if that lies beyond the range in the file.
    at: float | None = None


Bounds = frozenset[Bound]


class Simulation:
    def __init__(self, twin: Twin, feeds: Sequence[Sequence[Array]]) -> None:
        self.twin, self._feeds = twin, feeds
        scales = [each.step for each in twin.weights] + [each.step for each in twin.activations]
        if not all(np.isfinite(scale).all() for scale in scales):
            raise NotJudged("a scale is not finite, as after calibration on NaN or an infinity")
        self.bounds: Bounds = frozenset(
            Bound(number, upper)
            for number, activation in enumerate(twin.activations)
            if not activation.dynamic
            for upper in (False, True)
        )

    def only(self, samples: Sequence[int]) -> Simulation:
        return Simulation(self.twin, [self._feeds[n] for n in samples])

    def ends(self) -> Simulation:
        """Of its first and its last sample."""
        return self.only(sorted({0, len(self._feeds) - 1}))

    def unrounded(self, bounds: Bounds) -> Results:
        """With the artifact's weights, and activations that are only clipped, at these bounds."""
        return list(self._unrounded(bounds, False))

    def taps(self, bounds: Bounds) -> Iterator[list[Array]]:
        """The activations of such a run, one sample at a time."""
        return self._unrounded(bounds, True) if self.twin.activations else iter(())

    def _unrounded(self, bounds: Bounds, tapped: bool) -> Iterator[list[Array]]:
        grids = list(map(_fine_grid, self.twin.activations))
        return self._run([weight.values for weight in self.twin.weights], grids, bounds, tapped)

    def noisy(self, seed: int, bounds: Bounds, share: float) -> Results:
        """The activations get this share of their noise. Seed 0 rounds as the artifact does."""
        rng, activations = np.random.default_rng(seed), self.twin.activations
        # A tensor that keeps its operand's scale, as after a reshape, is not rounded again.
        scales = [float(np.max(each.step)) for each in activations]
        draws, common = {scale: rng.random(4) for scale in dict.fromkeys(scales)}, rng.random()
        grids = [
            _noisy_grid(activation, seed, share, common, *draws[scale])
            for activation, scale in zip(activations, scales, strict=True)
        ]
        weights = [
            _with_noise(weight, equal, rng, sum(_COARSER) / 2) if seed else weight.values
            for weight, equal in zip(self.twin.weights, self._common, strict=True)
        ]
        return list(self._run(weights, grids, bounds, False))

    def in_part(
        self, weights: Collection[int], activations: Collection[int], own: Bounds
    ) -> Results:
        """With only these rounded, as finely as in the artifact, and only these clipped."""
        rng, twin = np.random.default_rng(0), self.twin
        values = [
            _with_noise(weight, None, rng, 1.0) if number in weights else weight.values
            for number, weight in enumerate(twin.weights)
        ]
        grids = [
            Grid(each.step, 0.0, each.low, each.high) if number in activations else _fine_grid(each)
            for number, each in enumerate(twin.activations)
        ]
        bounds = own | {bound for bound in self.bounds if bound.activation in activations}
        return list(self._run(values, grids, bounds, False))

    @cached_property
    def _common(self) -> list[Array | None]:
        return [_common_elements(weight) for weight in self.twin.weights]

    def _run(
        self, weights: Sequence[Array], grids: Sequence[Grid], kept: Bounds, tapped: bool
    ) -> Iterator[list[Array]]:
        beyond = {b[:2]: b.at for b in sorted(kept, key=lambda b: -abs(b.at or 0)) if b.at}

        def in_arrays(number: int, grid: Grid) -> Grid:
            low = grid.low if Bound(number, False) in kept else beyond.get((number, False), -_HUGE)
            high = grid.high if Bound(number, True) in kept else beyond.get((number, True), _HUGE)
            parts = np.broadcast_arrays(np.maximum(grid.step, _TINY), grid.offset, low, high)
            return Grid(*(np.array(part, np.float32) for part in np.clip(parts, -_HUGE, _HUGE)))

        run = self.twin.load(weights, [in_arrays(*each) for each in enumerate(grids)], tapped)
        return ([comparable(value) for value in run(feed)] for feed in self._feeds)


def _fine_grid(activation: Activation) -> Grid:
    """It rounds nothing, since dividing by a power of two changes no digit."""
    # A mask of -1e38 gives a tensor a scale that is vast beside its other values.
    power = np.minimum(np.frexp(activation.step)[1], 0) - 40
    return Grid(2.0**power, 0.0, activation.low, activation.high)


def _noisy_grid(
    activation: Activation, seed: int, share: float, common: float, *draws: float
) -> Grid:
    """`common` and the draws are from 0 to 1. The first is the same for all activations."""
    step, low, high = activation.step, activation.low, activation.high
    if not seed:
        return Grid(share * step, 0.0, low, high)
    coarse = step * np.interp(draws[0], (0, 1), _COARSER)
    if seed % 4 == 1:
        # Grids that are multiples of each other let tensors of different scales become equal.
        coarse = 2 ** (np.round(np.log2(np.maximum(coarse, _TINY)) - common) + common)
    offset, down, up = ((2 * draw - 1) * step for draw in draws[1:])
    # An end of a range is moved to the nearest level. Zero is always one.
    low, high = low + np.where(low == 0, 0, down), high + np.where(high == 0, 0, up)
    # In every fourth run the tensor also moves as a whole, by up to a step. A kernel with a fixed
    # range looks its results up in tables, and may well be a whole step off.
    offset = np.copysign(step, offset) if activation.fixed else offset
    if seed % 4 != 3:
        offset = np.zeros_like(offset)
    return Grid(share * coarse, share * offset, low, high)


def _common_elements(weight: Weight) -> Array | None:
    """Equal elements, such as the ones of an untrained scale, all get the same error."""
    if weight.values.size < 2:
        return None
    some = weight.values.ravel()[:: 1 + weight.values.size // 4096]
    values, counts = np.unique(some, return_counts=True)
    counts[values == 0] = 0
    common = counts.max() > max(1, _COMMON * some.size)
    return np.asarray(weight.values == values[counts.argmax()]) if common else None


def _with_noise(
    weight: Weight, common: Array | None, rng: np.random.Generator, gain: float
) -> Array:
    errors = np.asarray(rng.random(weight.values.shape, np.float32) - np.float32(0.5))
    if common is not None:
        errors[common] = rng.uniform(-0.5, 0.5)
    return np.asarray(weight.values + errors * weight.step * gain, np.float32)


class Spread:
    """How far noise moves each element from the unrounded results. Runs are made when needed."""

    def __init__(
        self, simulation: Simulation, bounds: Bounds, share: float, apart: bool = False
    ) -> None:
        """With `apart`, the runs after the first few take only the sample that needs them."""
        self._simulation, self._bounds, self._share = simulation, bounds, share
        self._alone: dict[int, Spread] | None = {} if apart else None
        self.unrounded = simulation.unrounded(bounds)
        self._runs = self._lost = 0
        self._allowed: list[list[Array | None]] = [
            [allowance(value, [value]) for value in values] for values in self.unrounded
        ]
        self._kept: dict[int, list[list[Array | None]]] = {}

    def allowance(self, sample: int, port: int, count: int) -> Array | None:
        """From the first `count` runs. None if rounding decides the output's shape."""
        if self._alone is not None and count > RUNS:
            if sample not in self._alone:
                self._alone[sample] = self._going_on_with(sample)
            return self._alone[sample].allowance(0, port, count)
        if count not in self._kept:
            while self._runs < count:
                try:
                    self._add(self._simulation.noisy(self._runs, self._bounds, self._share))
                except NotJudged:
                    # Noise may push an index out of range, but most runs must come to an end.
                    self._lost += 1
                    if self._lost > count // 2:
                        raise
                self._runs += 1
            self._kept[count] = [list(each) for each in self._allowed]
        return self._kept[count][sample][port]

    def _going_on_with(self, sample: int) -> Spread:
        self.allowance(sample, 0, RUNS)
        other = copy.copy(self)
        other._simulation, other._alone, other._kept = self._simulation.only([sample]), None, {}
        other.unrounded, other._allowed = [self.unrounded[sample]], [list(self._allowed[sample])]
        return other

    def _add(self, results: Results) -> None:
        for allowed, clean, noisy in zip(self._allowed, self.unrounded, results, strict=True):
            for port, old in enumerate(allowed):
                new = allowance(clean[port], [noisy[port]], _MARGIN)
                allowed[port] = None if old is None or new is None else np.maximum(old, new)
