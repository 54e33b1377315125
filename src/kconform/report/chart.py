"""The geometry of the plot of error against allowance, layer by layer."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from kconform.core.result import Margin

#: The axis runs over these powers of ten of error / allowance.
_LOW, _HIGH = -3, 6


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
