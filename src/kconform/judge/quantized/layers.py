"""Measures what each layer loses to its own rounding and clipping, from the twin's activations."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from kconform.core.fitness import ClippedInput, Fitness, LayerLoss
from kconform.judge.evidence import Array
from kconform.judge.quantized.fitness import decibels
from kconform.judge.quantized.simulation import Bound, Bounds, Simulation
from kconform.judge.quantized.twin import Activation, Weight

_MOST_LAYERS = 12


@dataclass
class _Sums:
    signal: float = 0.0
    noise: float = 0.0
    clipped: int = 0
    elements: int = 0


def with_layers(
    fitness: Fitness, simulation: Simulation, own: Bounds, layer_of: Callable[[str], str]
) -> Fitness:
    """`own` are the bounds that are part of the model, at which nothing is lost."""
    twin = simulation.twin
    sums = [_Sums() for _ in twin.activations]
    for taps in simulation.taps(simulation.bounds):
        for number, (activation, values) in enumerate(zip(twin.activations, taps, strict=True)):
            low = activation.low if Bound(number, False) in own else -np.inf
            high = activation.high if Bound(number, True) in own else np.inf
            _add(sums[number], activation, np.clip(values, low, high))
    measured = [(a, each) for a, each in zip(twin.activations, sums, strict=True) if each.elements]
    ranged = [each for activation, each in measured if not activation.dynamic]
    tensors = [*((a.name, each) for a, each in measured), *map(_of_weight, twin.weights)]
    inputs = (
        ClippedInput(a.name, s.clipped / s.elements, float(np.min(a.low)), float(np.max(a.high)))
        for a, s in measured
        if a.is_input and s.clipped
    )
    layers: dict[str, list[_Sums]] = defaultdict(list)
    for name, each in tensors:
        layers[layer_of(name)].append(each)
    return replace(
        fitness,
        clipped=sum(s.clipped for s in ranged) / sum(s.elements for s in ranged)
        if ranged
        else None,
        clipped_inputs=tuple(inputs),
        layers=tuple(sorted(_losses(layers), key=lambda loss: loss.sqnr)[:_MOST_LAYERS]),
    )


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


def _of_weight(weight: Weight) -> tuple[str, _Sums]:
    """Rounding to a step leaves a twelfth of its square as noise. A lone value is kept exactly."""
    if weight.values.size < 2:
        return weight.name, _Sums()
    signal = float(np.square(weight.values, dtype=np.float64).mean())
    return weight.name, _Sums(signal, float(np.square(weight.step, dtype=np.float64).mean()) / 12)


def _losses(layers: dict[str, list[_Sums]]) -> Iterator[LayerLoss]:
    for layer, tensors in layers.items():
        ratios = [r for each in tensors if (r := decibels(each.signal, each.noise)) is not None]
        if ratios:
            clipped = max(each.clipped / (each.elements or 1) for each in tensors)
            yield LayerLoss(layer, min(ratios), clipped)
