"""Runs a quantized artifact's twin, without rounding and with noise, to measure allowances."""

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
#: About this many elements of a large weight are sampled to find its common value.
_SAMPLED = 4096
#: The step of a grid that rounds nothing is this many bits below the artifact's step.
_FINER_BITS = 40
_TINY, _HUGE = np.finfo(np.float32).tiny, np.finfo(np.float32).max

#: For each sample, an array for each of the artifact's outputs.
Results = list[list[Array]]


class Bound(NamedTuple):
    """One end of an activation's range."""

    activation: int
    upper: bool
    #: The value at which the model clips the activation, if that is not the end of its range.
    at: float | None = None


Bounds = frozenset[Bound]


class Simulation:
    """Runs a twin on fixed samples, with a chosen amount of rounding and clipping."""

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
        """Return the simulation of only these samples."""
        return Simulation(self.twin, [self._feeds[n] for n in samples])

    def ends(self) -> Simulation:
        """Return the simulation of only the first and the last sample."""
        return self.only(sorted({0, len(self._feeds) - 1}))

    def unrounded(self, bounds: Bounds) -> Results:
        """Run with the artifact's weights. Activations are clipped at `bounds`, but not rounded."""
        return list(self._unrounded(bounds, False))

    def taps(self, bounds: Bounds) -> Iterator[list[Array]]:
        """Yield all the activations of an unrounded run, one sample at a time."""
        return self._unrounded(bounds, True) if self.twin.activations else iter(())

    def _unrounded(self, bounds: Bounds, tapped: bool) -> Iterator[list[Array]]:
        grids = list(map(_fine_grid, self.twin.activations))
        return self._run([weight.values for weight in self.twin.weights], grids, bounds, tapped)

    def noisy(self, seed: int, bounds: Bounds, share: float) -> Results:
        """Run with noise, of which the activations get `share`.

        With seed 0 nothing is random: activations are rounded to `share` of the artifact's step.
        """
        rng = np.random.default_rng(seed)
        activations = self.twin.activations
        # A tensor that keeps its operand's scale, as after a reshape, is not rounded again.
        scales = [float(np.max(each.step)) for each in activations]
        draws = {scale: rng.random(4) for scale in dict.fromkeys(scales)}
        common = rng.random()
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
        """Run with only these weights and activations quantized as in the artifact.

        The other activations are clipped only at the model's `own` bounds.
        """
        rng = np.random.default_rng(0)
        twin = self.twin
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
        """Yield the twin's results for each sample, clipping only at the bounds in `kept`."""
        # Of several bounds beyond one end of a range, the one nearest to zero comes last and wins.
        widest_first = sorted(kept, key=lambda bound: -abs(bound.at or 0))
        beyond = {(bound.activation, bound.upper): bound.at for bound in widest_first if bound.at}

        def in_arrays(number: int, grid: Grid) -> Grid:
            low = grid.low if Bound(number, False) in kept else beyond.get((number, False), -_HUGE)
            high = grid.high if Bound(number, True) in kept else beyond.get((number, True), _HUGE)
            parts = np.broadcast_arrays(np.maximum(grid.step, _TINY), grid.offset, low, high)
            return Grid(*(np.array(part, np.float32) for part in np.clip(parts, -_HUGE, _HUGE)))

        run = self.twin.load(weights, [in_arrays(*each) for each in enumerate(grids)], tapped)
        return ([comparable(value) for value in run(feed)] for feed in self._feeds)


def _fine_grid(activation: Activation) -> Grid:
    """Return a grid that rounds nothing: its step is a tiny power of two, which divides exactly."""
    # The exponent is capped, since a mask of -1e38 gives a tensor a scale that is vast beside its
    # other values.
    power = np.minimum(np.frexp(activation.step)[1], 0) - _FINER_BITS
    return Grid(2.0**power, 0.0, activation.low, activation.high)


def _noisy_grid(
    activation: Activation, seed: int, share: float, common: float, *draws: float
) -> Grid:
    """Return a randomly coarsened and shifted grid for an activation in one noisy run.

    `common` and the draws are random numbers from 0 to 1. `common` is the same for all activations.
    """
    step, low, high = activation.step, activation.low, activation.high
    if not seed:
        return Grid(share * step, 0.0, low, high)
    coarse = step * np.interp(draws[0], (0, 1), _COARSER)
    if seed % 4 == 1:
        # Grids that are multiples of each other let tensors of different scales become equal.
        coarse = 2 ** (np.round(np.log2(np.maximum(coarse, _TINY)) - common) + common)
    offset, down, up = ((2 * draw - 1) * step for draw in draws[1:])
    # A quantizer moves each end of a range to the nearest level, but zero is always exact.
    low, high = low + np.where(low == 0, 0, down), high + np.where(high == 0, 0, up)
    # In every fourth run the tensor also moves as a whole, by up to a step. A kernel with a fixed
    # range looks its results up in tables, and may well be a whole step off.
    if activation.fixed:
        offset = np.copysign(step, offset)
    if seed % 4 != 3:
        offset = np.zeros_like(offset)
    return Grid(share * coarse, share * offset, low, high)


def _common_elements(weight: Weight) -> Array | None:
    """Return a mask of the weight's most frequent value other than 0, or None if none is common.

    Equal elements, such as the ones of an untrained scale, all get the same rounding error.
    """
    if weight.values.size < 2:
        return None
    some = weight.values.ravel()[:: 1 + weight.values.size // _SAMPLED]
    values, counts = np.unique(some, return_counts=True)
    counts[values == 0] = 0
    common = counts.max() > max(1, _COMMON * some.size)
    return np.asarray(weight.values == values[counts.argmax()]) if common else None


def _with_noise(
    weight: Weight, common: Array | None, rng: np.random.Generator, gain: float
) -> Array:
    """Return the weight's values, each moved at random by up to `gain` half steps."""
    errors = np.asarray(rng.random(weight.values.shape, np.float32) - np.float32(0.5))
    if common is not None:
        errors[common] = rng.uniform(-0.5, 0.5)
    return np.asarray(weight.values + errors * weight.step * gain, np.float32)


class Spread:
    """Measures how far noise moves each element from the unrounded results, running on demand."""

    def __init__(
        self, simulation: Simulation, bounds: Bounds, share: float, apart: bool = False
    ) -> None:
        """With `apart`, runs beyond the first `RUNS` take only the sample that needs them."""
        self._simulation = simulation
        self._bounds = bounds
        self._share = share
        self._alone: dict[int, Spread] | None = {} if apart else None
        self.unrounded = simulation.unrounded(bounds)
        self._runs = self._lost = 0
        self._allowed: list[list[Array | None]] = [
            [allowance(value, [value]) for value in values] for values in self.unrounded
        ]
        self._kept: dict[int, list[list[Array | None]]] = {}

    def allowance(self, sample: int, port: int, count: int) -> Array | None:
        """Return an output's allowance from the first `count` runs, or None if its shape varies."""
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
        """Return a copy that keeps the runs so far, and makes further ones on this sample alone."""
        self.allowance(sample, 0, RUNS)
        other = copy.copy(self)
        other._simulation = self._simulation.only([sample])
        other._alone = None
        other._kept = {}
        other.unrounded = [self.unrounded[sample]]
        other._allowed = [list(self._allowed[sample])]
        return other

    def _add(self, results: Results) -> None:
        for allowed, clean, noisy in zip(self._allowed, self.unrounded, results, strict=True):
            for port, old in enumerate(allowed):
                new = allowance(clean[port], [noisy[port]], _MARGIN)
                allowed[port] = None if old is None or new is None else np.maximum(old, new)
