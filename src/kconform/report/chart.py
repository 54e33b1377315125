"""The geometry of the plots by layer: error against allowance, and loss to quantization."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from kconform.core.fitness import LayerLoss
from kconform.core.result import Margin
from kconform.report.fitness_text import loss_of

#: The axis runs over these powers of ten of error / allowance.
_LOW, _HIGH = -3, 6
#: In dB: where the axis of the losses begins, and where noise is a tenth of the signal.
_QUIET, _NOISY = 80, 20


@dataclass(frozen=True)
class Bar:
    layer: str
    #: In percent of the axis.
    length: float
    text: str
    over: bool


@dataclass(frozen=True)
class Chart:
    bars: list[Bar]
    #: Where the error equals the allowance.
    limit: float
    ticks: list[tuple[float, str]]


def _place(power: float) -> float:
    return round(100 * (min(max(power, _LOW), _HIGH) - _LOW) / (_HIGH - _LOW), 1)


def spelled(margin: Margin) -> str:
    if margin.error is None:
        return "NaN, infinity or shape differs"
    if not margin.error:
        return "equal"
    if not margin.allowance:
        return f"{margin.error:.2g}, must be exact"
    return f"{margin.error:.2g} of {margin.allowance:.2g}"


def chart(layers: Sequence[Margin]) -> Chart | None:
    bars = [
        Bar(m.output, _place(math.log10(m.share) if m.share else _LOW), spelled(m), m.share > 1)
        for m in layers
    ]
    ticks = [(_place(power), f"{10.0**power:,g}") for power in (_LOW, 0, 3)]
    return Chart(bars, _place(0), ticks) if bars else None


def loss_chart(layers: Sequence[LayerLoss]) -> Chart | None:
    """The longer a bar, the more noise its layer leaves in the outputs."""

    def place(sqnr: float) -> float:
        return round(100 * (1 - min(max(sqnr, 0), _QUIET) / _QUIET), 1)

    bars = [Bar(each.layer, place(each.sqnr), loss_of(each), each.sqnr < _NOISY) for each in layers]
    ticks = [(place(sqnr), str(sqnr)) for sqnr in (60, 40, _NOISY)]
    return Chart(bars, place(_NOISY), ticks) if bars else None
