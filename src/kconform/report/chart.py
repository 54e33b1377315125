"""Lays out the page's two charts by layer: the error, and the loss to quantization."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from kconform.core.fitness import LayerLoss
from kconform.core.result import Margin, Result
from kconform.report.fitness_text import loss_of

#: The axis runs over these powers of ten of error / allowance.
_LOW, _HIGH = -3, 6
#: These are in dB. The axis of the losses begins at the first. At the second, the noise is a tenth
#: of the signal.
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
    #: Where the line stands that a bar should not pass, in percent of the axis.
    limit: float
    ticks: list[tuple[float, str]]
    #: Whether every layer is right by itself, though the whole model is wrong.
    only_the_whole: bool = False


def _place(power: float) -> float:
    """Return where a power of ten lies on the error's axis, in percent."""
    return round(100 * (min(max(power, _LOW), _HIGH) - _LOW) / (_HIGH - _LOW), 1)


def spelled(margin: Margin) -> str:
    """Return an error and its allowance in words, as in `2e-07 of 1e-06`."""
    if margin.error is None:
        return "NaN, infinity or shape differs"
    if not margin.error:
        return "equal"
    if not margin.allowance:
        return f"{margin.error:.2g}, must be exact"
    return f"{margin.error:.2g} of {margin.allowance:.2g}"


def _error_bar(label: str, margin: Margin) -> Bar:
    power = math.log10(margin.share) if margin.share else _LOW
    return Bar(label, _place(power), spelled(margin), margin.share > 1)


def error_chart(layers: Sequence[Margin], results: Iterable[Result]) -> Chart | None:
    """Return the chart of each layer's error against its allowance.

    If no layer is wrong, a last bar shows the whole model's error in these results. Otherwise the
    chart of a wrong model would show nothing wrong.
    """
    if not layers:
        return None
    bars = [_error_bar(margin.output, margin) for margin in layers]
    all_right = not any(bar.over for bar in bars)
    if all_right:
        margins = (result.verdict.worst for result in results)
        wrong = next((margin for margin in margins if margin and margin.share > 1), None)
        label = "the whole model"
        bars.append(_error_bar(label, wrong) if wrong else Bar(label, _place(_HIGH), "wrong", True))
    ticks = [(_place(power), f"{10.0**power:,g}") for power in (_LOW, 0, 3)]
    return Chart(bars, _place(0), ticks, all_right)


def loss_chart(layers: Sequence[LayerLoss]) -> Chart | None:
    """Return the chart of the noise that quantizing each layer leaves in the outputs."""

    def place(sqnr: float) -> float:
        return round(100 * (1 - min(max(sqnr, 0), _QUIET) / _QUIET), 1)

    bars = [Bar(each.layer, place(each.sqnr), loss_of(each), each.sqnr < _NOISY) for each in layers]
    ticks = [(place(sqnr), str(sqnr)) for sqnr in (60, 40, _NOISY)]
    return Chart(bars, place(_NOISY), ticks) if bars else None
