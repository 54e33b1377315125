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
#: A guess with fewer bounds is preferred if its distance is at most this many times the least.
_ABOUT_AS_NEAR = 1.5
#: A bound is added only if it takes the distance below this share of what it was.
_NEARER = 0.999

#: Returns how far the twin's results are from those of Keras.
Distance = Callable[[Results], float]


def likely_bounds(simulation: Simulation, distance: Distance) -> Bounds:
    """Return the best of three guesses at the model's own bounds: none, the ReLUs', or all.

    The first of those wins that is not clearly farther from Keras than the nearest.
    """
    choices = list(dict.fromkeys([frozenset(), _at_zero(simulation), _inner(simulation)]))
    if len(choices) == 1:
        return choices[0]
    distances = [distance(simulation.unrounded(each)) for each in choices]
    limit = _ABOUT_AS_NEAR * min(distances)
    return next(choice for choice, own in zip(choices, distances, strict=True) if own <= limit)


def stated_bounds(simulation: Simulation, clips: Collection[float]) -> Bounds:
    """Return the bounds at zero, and those at the values where the model clips anything."""
    bounds = set(_at_zero(simulation))
    for bound in _inner(simulation):
        activation = simulation.twin.activations[bound.activation]
        end = activation.high if bound.upper else activation.low
        near = [value for value in clips if np.all(np.abs(end - value) <= activation.step)]
        if near and 0 not in near and not np.any(end):
            # An end at zero counts as exact, but this one is a limit that was rounded to zero.
            bounds.discard(bound)
            bounds.add(bound._replace(at=max(near) if bound.upper else min(near)))
        elif near:
            bounds.add(bound)
    return frozenset(bounds)


def without_lone_ceilings(bounds: Bounds) -> Bounds:
    """Return the bounds without the upper ones whose range does not have a lower one too.

    A ReLU6 has both. A range that only ends near 6 has most likely been calibrated so by chance.
    """
    floored = {bound.activation for bound in bounds if not bound.upper}
    return frozenset(bound for bound in bounds if bound.activation in floored)


def nearest_bounds(
    simulation: Simulation, distance: Distance, start: Bounds, clips: Collection[float]
) -> Bounds:
    """Return the bounds found by adding or removing one at a time, while the twin gets nearer.

    `clips` are the values at which the model clips anything. If calibration never reached such a
    value, the file has no bound there, so bounds at these values are tried too.
    """
    lost = [bound._replace(at=at) for at in sorted(clips) for bound in sorted(_inner(simulation))]
    lost = [bound for bound in lost if _is_beyond(simulation, bound)]
    relus = _at_zero(simulation)
    # Also start from each ReLU capped at one value, as in a network with a ReLU6 in every block.
    capped = (
        relus | {b for b in lost if b.at == at and Bound(b.activation, False) in relus}
        for at in sorted({bound.at for bound in lost if bound.at and bound.upper})
    )
    stated = stated_bounds(simulation, clips)
    starts = dict.fromkeys((start, stated, *capped))
    best = min(starts, key=lambda each: distance(simulation.unrounded(each)))
    return _improved(simulation, distance, best, [*sorted(_inner(simulation)), *lost])


def pruned_bounds(simulation: Simulation, distance: Distance, bounds: Bounds) -> Bounds:
    """Return these bounds without those that take the twin away from Keras.

    A tensor's range also ends at zero if it merely was positive in calibration.
    """
    return _improved(simulation, distance, bounds, sorted(bounds, key=lambda bound: bound[:2]))


def _improved(
    simulation: Simulation, distance: Distance, best: Bounds, choices: Sequence[Bound]
) -> Bounds:
    """Add or remove one of the choices at a time, while the twin gets nearer to Keras."""
    nearest = distance(simulation.unrounded(best))
    tries = 0
    while tries < _MOST_TRIES:
        before = best
        for bound in _reached(simulation, best, choices)[: _MOST_TRIES - tries]:
            tries += 1
            other = distance(simulation.unrounded(best ^ {bound}))
            # Removing a bound may gain nothing at first, since the next tensor can have the same
            # range.
            if other < _NEARER * nearest or (bound in best and other <= nearest):
                best, nearest = best ^ {bound}, other
        if best == before:
            break
    return best


def rounded_bounds(simulation: Simulation, own: Bounds) -> Bounds:
    """Return the ends of ranges that stand for the model's own limits, to within a step."""
    return frozenset(
        bound._replace(at=None)
        for bound in own
        if bound.at is not None and not _is_beyond(simulation, bound)
    )


def idle_bounds(simulation: Simulation, own: Bounds) -> Bounds:
    """Return the bounds that clip nothing, unless rounding pushes values past them."""
    return simulation.bounds.difference(_reached(simulation, own, sorted(simulation.bounds)))


def _inner(simulation: Simulation) -> Bounds:
    """Return the bounds of all activations but the inputs."""
    activations = simulation.twin.activations
    return frozenset(b for b in simulation.bounds if not activations[b.activation].is_input)


def _at_zero(simulation: Simulation) -> Bounds:
    """Return the lower bounds that are 0, as a ReLU's is."""
    activations = simulation.twin.activations
    lower = (bound for bound in _inner(simulation) if not bound.upper)
    return frozenset(bound for bound in lower if not np.any(activations[bound.activation].low))


def _is_beyond(simulation: Simulation, bound: Bound) -> bool:
    """Return whether the bound's `at` lies outside the range that the file has."""
    activation = simulation.twin.activations[bound.activation]
    return bool(activation.past(np.array(bound.at), bound.upper).all())


def _reached(simulation: Simulation, bounds: Bounds, choices: Sequence[Bound]) -> list[Bound]:
    """Return the choices that some value is past, or may be past, in a run with these bounds."""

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
