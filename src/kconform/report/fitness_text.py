"""Words a quantized model's accuracy against Keras, for the terminal and for the page."""

from __future__ import annotations

from collections.abc import Iterator

from rich.filesize import decimal

from kconform.core.confidence import CONFIDENCE, at_most
from kconform.core.fitness import (
    MOST_LOST,
    Bearing,
    Fitness,
    LayerLoss,
    Limits,
    OutputFitness,
    QuantizedFile,
    bearings,
    missed,
)
from kconform.core.text import counting, milliseconds

_NAMED_LAYERS = 3
#: A smaller share of clipped results would be printed as 0.0%.
_LEAST_CLIPPED = 5e-4


def fitness_lines(fitness: Fitness, layers: bool = True) -> Iterator[str]:
    """Yield the figures of each output, and with `layers` also the layers that lose most."""
    yield _heading(fitness)
    # Only real rows that calibration never saw say anything about other rows.
    has_bounds = fitness.limits is not None and not (fitness.made_up or fitness.seen)
    for output in fitness.outputs:
        # Top-1 agreement is shown for a model's only output too, since that may well be logits.
        ranks = output.classes or len(fitness.outputs) == 1
        yield f"  {output.output}: {_figures(output, ranks)}"
        if has_bounds and fitness.rows:
            yield f"    with {CONFIDENCE:.0%} confidence: {_bounds(output, ranks, fitness.rows)}"
    if fitness.clipped is not None:
        yield f"  activations clipped: {fitness.clipped:.2%}"
    if layers and fitness.layers:
        worst = (f"{each.layer} {loss_of(each)}" for each in fitness.layers[:_NAMED_LAYERS])
        yield f"  layers that lose most: {'; '.join(worst)}"


def _heading(fitness: Fitness) -> str:
    rows = counting(fitness.rows, "row")
    if fitness.made_up:
        return f"on {rows} of inputs that were made up; give --inputs for figures that count:"
    if fitness.seen:
        # Half of the given rows go to calibration.
        needed = 2 * ((fitness.limits or Limits()).rows_needed or 0)
        more = f"; give {needed} rows in several batches for figures that count" if needed else ""
        return f"on the {rows} that it was calibrated on, which flatter it{more}:"
    if fitness.calibration_rows:
        others = fitness.calibration_rows
        return f"on {rows} that it never saw, after calibration on {others:,} others:"
    if fitness.search_rows:
        return f"on {rows} that it never saw, after a search on {fitness.search_rows:,} others:"
    return f"on your {rows}:"


def _figures(output: OutputFitness, ranks: bool) -> str:
    agreement = output.agreement if ranks else None
    parts = [] if agreement is None else [f"top-1 agreement {agreement:.1%}"]
    if output.floats:
        size = "not finite" if output.error is None else f"{output.error:.2%} of its range"
        parts.append(f"worst error {size}")
    if output.sqnr is not None:
        parts.append(f"SQNR {output.sqnr} dB")
    return ", ".join(parts)


def _bounds(output: OutputFitness, ranks: bool, rows: int) -> str:
    """Return what the measured rows say, with confidence, about all rows like them."""
    parts = [f"at most {at_most(output.lost, rows):.1%} of rows are lost"]
    if ranks and output.agreement is not None:
        parts.append(f"at least {1 - at_most(1 - output.agreement, rows):.1%} agree")
    if output.floats and output.error is not None:
        parts.append(f"at most {at_most(0, rows):.1%} have a larger error")
    return ", ".join(parts)


def loss_of(layer: LayerLoss) -> str:
    text = f"{layer.sqnr:.0f} dB"
    return f"{text}, {layer.clipped:.1%} clipped" if layer.clipped >= _LEAST_CLIPPED else text


def quantized_lines(file: QuantizedFile, fitness: Fitness | None) -> Iterator[str]:
    """Yield an exported file's mode and verdict, what it gained, and what was left in floats."""
    mode = f"{file.mode}, integers only" if file.integer_only else file.mode
    yield f"quantized: {mode}{_verdict(fitness) if fitness else ''}"
    if file.size and file.float_size:
        share = file.size / file.float_size
        gains = [f"{decimal(file.size)} for {decimal(file.float_size)} ({share:.0%})"]
        if file.latency and file.float_latency:
            gains.append(
                f"{milliseconds(file.latency)} a call for {milliseconds(file.float_latency)}"
            )
        yield f"against the float file: {', '.join(gains)}"
    if file.in_floats:
        cost = f"adds {file.cost:,}" if file.cost >= 0 else f"saves {-file.cost:,}"
        yield f"left in floats, which {cost} bytes: {', '.join(file.in_floats)}"


def _verdict(fitness: Fitness) -> str:
    if fitness.limits is None or fitness.made_up or not fitness.outputs:
        return ""
    past = missed(fitness.outputs, fitness.limits)
    named = past or bearings(fitness.outputs, fitness.limits)
    limits = " and ".join(dict.fromkeys(map(_limit, named)))
    rows = counting(fitness.rows, "unseen row")
    return f"; {'unfit' if past else 'fit'} by {limits}, on {rows}"


def _limit(bearing: Bearing) -> str:
    if bearing.name is None:
        return f"the default limit of {MOST_LOST:.0%} lost rows"
    return f"--{bearing.name.replace('_', '-')} {100 * bearing.limit:g}%"
