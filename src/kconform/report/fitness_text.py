"""The fitness figures in words, for the terminal and for the page."""

from __future__ import annotations

from collections.abc import Iterator

from kconform.core.fitness import Fitness, LayerLoss, OutputFitness
from kconform.core.text import counting

_NAMED_LAYERS = 3


def fitness_lines(fitness: Fitness, layers: bool = True) -> Iterator[str]:
    rows = counting(fitness.rows, "row")
    if fitness.made_up:
        yield f"on {rows} of inputs that were made up; give --inputs for figures that count:"
    else:
        yield f"on your {rows}:"
    for output in fitness.outputs:
        # A model's only output may well be logits.
        yield f"  {output.output}: {_figures(output, output.classes or len(fitness.outputs) == 1)}"
    if fitness.clipped is not None:
        yield f"  activations clipped: {fitness.clipped:.2%}"
    if layers and fitness.layers:
        worst = (f"{each.layer} {loss_of(each)}" for each in fitness.layers[:_NAMED_LAYERS])
        yield f"  layers that lose most: {'; '.join(worst)}"


def _figures(output: OutputFitness, ranks: bool) -> str:
    agreement = output.agreement if ranks else None
    parts = [] if agreement is None else [f"top-1 agreement {agreement:.1%}"]
    if output.floats:
        size = "not finite" if output.error is None else f"{output.error:.2%} of its range"
        parts.append(f"worst error {size}")
    if output.sqnr is not None:
        parts.append(f"SQNR {output.sqnr} dB")
    return ", ".join(parts)


def loss_of(layer: LayerLoss) -> str:
    text = f"{layer.sqnr:.0f} dB"
    return f"{text}, {layer.clipped:.1%} clipped" if layer.clipped >= 5e-4 else text
