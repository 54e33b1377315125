"""Tells the bounds that are part of the model from those that only calibration has set.

A quantizer may drop a ReLU or a clip, and leave its work to the range of an activation. The file
does not say where it did, so the bounds are chosen with which the twin comes nearest to Keras.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from kconform.judge.quantized.simulation import Bound, Bounds, Results, Simulation

#: The search for single bounds ends after this many runs.
_MOST_TRIES = 200

#: How far results are from Keras' own.
Distance = Callable[[Results], float]


def likely_bounds(simulation: Simulation, distance: Distance) -> Bounds:
    """Of none, the ReLUs' and all: the nearest, and the fewer where it is not plain."""
    inner = _inner(simulation)
    activations = simulation.twin.activations
    at_zero = {b for b in inner if not (b.upper or np.any(activations[b.activation].low))}
    choices = list(dict.fromkeys([frozenset(), frozenset(at_zero), inner]))
    if len(choices) == 1:
        return choices[0]
    distances = [distance(simulation.unrounded(each)) for each in choices]
    return next(c for c, d in zip(choices, distances, strict=True) if d <= 1.5 * min(distances))


def nearest_bounds(simulation: Simulation, distance: Distance, start: Bounds) -> Bounds:
    """Takes or leaves one bound at a time, for as long as that brings the twin nearer."""
    best, nearest, tries = start, distance(simulation.unrounded(start)), 0
    while tries < _MOST_TRIES:
        before = best
        for bound in _reached(simulation, best)[: _MOST_TRIES - tries]:
            tries += 1
            if (other := distance(simulation.unrounded(best ^ {bound}))) < 0.999 * nearest:
                best, nearest = best ^ {bound}, other
        if best == before:
            break
    return best


def _inner(simulation: Simulation) -> Bounds:
    activations = simulation.twin.activations
    return frozenset(b for b in simulation.bounds if not activations[b.activation].is_input)


def _reached(simulation: Simulation, bounds: Bounds) -> list[Bound]:
    """The bounds that some value is past, or may be, in the order of the graph."""
    activations, inner = simulation.twin.activations, _inner(simulation)
    reached = {
        bound
        for taps in simulation.taps(bounds)
        for bound in inner
        for values in [taps[bound.activation]]
        if not values.size or activations[bound.activation].past(values, bound.upper).any()
    }
    return sorted(reached)
