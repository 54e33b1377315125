"""Tells the bounds that are part of the model from those that only calibration has set.

A quantizer may drop a ReLU or a clip, and leave its work to the range of an activation. The file
does not say where it did, so the bounds are chosen with which the twin comes nearest to Keras.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence

import numpy as np

from kconform.judge.evidence import Array
from kconform.judge.quantized.simulation import Bound, Bounds, Results, Simulation

#: A search for single bounds ends after this many runs.
_MOST_TRIES = 200

#: How far results are from Keras' own.
Distance = Callable[[Results], float]


def likely_bounds(simulation: Simulation, distance: Distance) -> Bounds:
    """Of none, the ReLUs' and all: the nearest, and the fewer where it is not plain."""
    choices = list(dict.fromkeys([frozenset(), _at_zero(simulation), _inner(simulation)]))
    if len(choices) == 1:
        return choices[0]
    distances = [distance(simulation.unrounded(each)) for each in choices]
    return next(c for c, d in zip(choices, distances, strict=True) if d <= 1.5 * min(distances))


def nearest_bounds(
    simulation: Simulation, distance: Distance, start: Bounds, clips: Collection[float]
) -> Bounds:
    """Takes or leaves one bound at a time, for as long as that brings the twin nearer.

    `clips` are the values at which the model clips anything. Where calibration never reached
    one, the file has lost it.
    """
    lost = [bound._replace(at=at) for at in sorted(clips) for bound in sorted(_inner(simulation))]
    lost = [bound for bound in lost if _is_beyond(simulation, bound)]
    relus = _at_zero(simulation)
    # As in a network that has a ReLU6 in every block.
    capped = (
        relus | {b for b in lost if b.at == at and Bound(b.activation, False) in relus}
        for at in sorted({bound.at for bound in lost if bound.at and bound.upper})
    )
    stated = relus | {b for b in _inner(simulation) if _is_at(simulation, b, clips)}
    starts = {each: distance(simulation.unrounded(each)) for each in (start, stated, *capped)}
    best = min(starts, key=starts.__getitem__)
    nearest, tries, choices = starts[best], 0, [*sorted(_inner(simulation)), *lost]
    while tries < _MOST_TRIES:
        before = best
        for bound in _reached(simulation, best, choices)[: _MOST_TRIES - tries]:
            tries += 1
            other = distance(simulation.unrounded(best ^ {bound}))
            # Leaving one may gain nothing at first, since the next tensor can have the same range.
            if other < 0.999 * nearest or (bound in best and other <= nearest):
                best, nearest = best ^ {bound}, other
        if best == before:
            break
    return best


def idle_bounds(simulation: Simulation, own: Bounds) -> Bounds:
    """Those that clip nothing, unless rounding pushes values past them."""
    return simulation.bounds.difference(_reached(simulation, own, sorted(simulation.bounds)))


def _inner(simulation: Simulation) -> Bounds:
    activations = simulation.twin.activations
    return frozenset(b for b in simulation.bounds if not activations[b.activation].is_input)


def _at_zero(simulation: Simulation) -> Bounds:
    activations = simulation.twin.activations
    lower = (bound for bound in _inner(simulation) if not bound.upper)
    return frozenset(bound for bound in lower if not np.any(activations[bound.activation].low))


def _is_at(simulation: Simulation, bound: Bound, values: Collection[float]) -> bool:
    activation = simulation.twin.activations[bound.activation]
    end = activation.high if bound.upper else activation.low
    return any(np.all(np.abs(end - value) <= activation.step) for value in values)


def _is_beyond(simulation: Simulation, bound: Bound) -> bool:
    activation = simulation.twin.activations[bound.activation]
    return bool(activation.past(np.array(bound.at), bound.upper).all())


def _reached(simulation: Simulation, bounds: Bounds, choices: Sequence[Bound]) -> list[Bound]:
    """Those of the choices that some value is past, or may be, in a run with these bounds."""

    def is_reached(bound: Bound, values: Array) -> bool:
        if bound.at is None:
            return bool(activations[bound.activation].past(values, bound.upper).any())
        return bool((values > bound.at if bound.upper else values < bound.at).any())

    activations = simulation.twin.activations
    reached = {
        bound
        for taps in simulation.taps(bounds)
        for bound in choices
        if not taps[bound.activation].size or is_reached(bound, taps[bound.activation])
    }
    return [bound for bound in choices if bound in reached]
