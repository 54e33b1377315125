"""Measures what is clipped, and what the outputs lose if one layer alone is quantized."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from kconform.core.fitness import ClippedInput, Fitness, LayerLoss
from kconform.judge.evidence import Array
from kconform.judge.quantized.fitness import sqnr_of
from kconform.judge.quantized.simulation import Bound, Bounds, Results, Simulation
from kconform.judge.quantized.twin import Activation, Weight

#: The most layers whose loss is measured, and the most that are reported.
_MOST_TRIED, _MOST_LAYERS = 32, 12


@dataclass
class _Sums:
    """A tensor's squared signal and noise, and its counts of clipped and of all elements."""

    signal: float = 0.0
    noise: float = 0.0
    clipped: int = 0
    elements: int = 0


@dataclass
class _Layer:
    """The sums for a Keras layer's tensors, keyed by their numbers in the twin."""

    weights: dict[int, _Sums] = field(default_factory=dict)
    activations: dict[int, _Sums] = field(default_factory=dict)

    @property
    def sqnr(self) -> float:
        """The signal-to-noise ratio of its noisiest tensor."""
        tensors = (*self.weights.values(), *self.activations.values())
        return min((s.signal / s.noise for s in tensors if s.noise > 0), default=math.inf)


def with_layers(
    fitness: Fitness, simulation: Simulation, own: Bounds, layer_of: Callable[[str], str]
) -> Fitness:
    """Return the fitness with the shares that are clipped, and the layers that lose most.

    `own` are the bounds that are part of the model. Clipping at those is no loss.
    """
    layers = _measured(simulation, own, layer_of)
    sums = {n: each for layer in layers.values() for n, each in layer.activations.items()}
    pairs = [(activation, sums[n]) for n, activation in enumerate(simulation.twin.activations)]
    ranged = [each for activation, each in pairs if each.elements and not activation.dynamic]
    clipped = sum(s.clipped for s in ranged) / sum(s.elements for s in ranged) if ranged else None
    inputs = (
        ClippedInput(a.name, s.clipped / s.elements, float(np.min(a.low)), float(np.max(a.high)))
        for a, s in pairs
        if a.is_input and s.clipped
    )
    losses = _losses(layers, simulation.ends(), own)[:_MOST_LAYERS]
    return replace(fitness, clipped=clipped, clipped_inputs=tuple(inputs), layers=tuple(losses))


def most_harmful(
    simulation: Simulation, own: Bounds, layer_of: Callable[[str], str]
) -> tuple[list[frozenset[str]], dict[str, int]]:
    """Return groups of layers, the one that loses most first, and each layer's number of weights.

    A group is a layer and the layers that read its results, since a result is rounded unless all of
    them are in floats.
    """
    twin = simulation.twin
    layers = _measured(simulation, own, layer_of)
    tried = [loss.layer for loss in _losses(layers, simulation, own)]
    groups = []
    sizes = dict.fromkeys((layer_of(each.name) for each in twin.activations), 0)
    for name in dict.fromkeys([*tried, *sorted(layers, key=lambda name: layers[name].sqnr)]):
        readers = (each for n in layers[name].activations for each in twin.activations[n].readers)
        groups.append(frozenset([name, *map(layer_of, readers)]))
        sizes[name] = sum(twin.weights[number].values.size for number in layers[name].weights)
    return groups, sizes | {name: 0 for group in groups for name in group if name not in sizes}


def _measured(
    simulation: Simulation, own: Bounds, layer_of: Callable[[str], str]
) -> dict[str, _Layer]:
    twin = simulation.twin
    sums = [_Sums() for _ in twin.activations]
    for taps in simulation.taps(simulation.bounds):
        for number, (activation, values) in enumerate(zip(twin.activations, taps, strict=True)):
            low = activation.low if Bound(number, False) in own else -np.inf
            high = activation.high if Bound(number, True) in own else np.inf
            _add(sums[number], activation, np.clip(values, low, high))
    layers: dict[str, _Layer] = defaultdict(_Layer)
    for number, weight in enumerate(twin.weights):
        # A lone value is kept exactly.
        if weight.values.size > 1:
            layers[layer_of(weight.name)].weights[number] = _of_weight(weight)
    for number, activation in enumerate(twin.activations):
        layers[layer_of(activation.name)].activations[number] = sums[number]
    return layers


def _add(sums: _Sums, activation: Activation, values: Array) -> None:
    if not values.size:
        return
    step = np.maximum(activation.step, np.finfo(np.float32).tiny)
    with np.errstate(all="ignore"):
        rounded = np.clip(np.round(values / step) * step, activation.low, activation.high)
        sums.signal += float(np.square(values, dtype=np.float64).sum())
        sums.noise += float(np.square(rounded - values, dtype=np.float64).sum())
        sums.clipped += int((activation.past(values, False) | activation.past(values, True)).sum())
    sums.elements += values.size


def _of_weight(weight: Weight) -> _Sums:
    """Return a weight's mean signal and noise. The noise of rounding is step² / 12."""
    signal = float(np.square(weight.values, dtype=np.float64).mean())
    return _Sums(signal, float(np.square(weight.step, dtype=np.float64).mean()) / 12)


def _losses(layers: Mapping[str, _Layer], simulation: Simulation, own: Bounds) -> list[LayerLoss]:
    """Return what each layer loses if it alone is quantized, the worst first.

    Each layer takes a run, so only those with the noisiest tensors are tried.
    """
    exact = simulation.unrounded(own)
    losses = []
    for name in sorted(layers, key=lambda name: layers[name].sqnr)[:_MOST_TRIED]:
        layer = layers[name]
        rounded = simulation.in_part(layer.weights, layer.activations, own)
        ratios = (_sqnr(exact, rounded, port) for port in range(len(exact[0])))
        measured = [each for each in ratios if each is not None]
        if measured:
            shares = (each.clipped / (each.elements or 1) for each in layer.activations.values())
            losses.append(LayerLoss(name, min(measured), max(shares, default=0.0)))
    return sorted(losses, key=lambda loss: loss.sqnr)


def _sqnr(exact: Results, rounded: Results, port: int) -> float | None:
    pairs = [(a[port], b[port]) for a, b in zip(exact, rounded, strict=True)]
    if any(a.dtype.kind != "f" or a.shape != b.shape for a, b in pairs):
        return None
    return sqnr_of(pairs)
