"""How near an artifact is to Keras on the given samples, and whether that is near enough."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from kconform.core.confidence import rows_to_show

#: By default a row is lost if its error is over this share of the output's range,
LOST_ERROR = 0.1
#: or for probabilities, if it gets another class, which in Keras is that far below the top one or
#: has less than this share of its probability.
NEAR_TIE = 0.8
#: An artifact that loses more than this share of the rows is unfit.
MOST_LOST = 0.1
#: In dB. Below about this, rounding swamps an output, and nobody can tell whether it is faithful.
LEAST_SQNR = 20.0


@dataclass(frozen=True)
class Limits:
    """What the user accepts. Where neither limit bears on an output, the default holds."""

    min_agreement: float | None = None
    max_error: float | None = None

    @property
    def rows_needed(self) -> int | None:
        """The unseen rows that can show a file to be within these. None if no number can."""
        if self.min_agreement == 1:
            return None
        return rows_to_show(min(MOST_LOST, 1 - (self.min_agreement or 0)))


@dataclass(frozen=True)
class OutputFitness:
    output: str
    #: Whether it holds probabilities or labels.
    classes: bool
    #: The share of the rows with Keras' top class or label. None if it has nothing of the kind.
    agreement: float | None
    #: The worst error as a share of the output's range. None for labels, or if it is not finite.
    error: float | None
    #: Signal over noise in dB. None for labels, or if it is not finite.
    sqnr: float | None
    #: The share of the rows that the default counts as lost.
    lost: float
    #: Whether it holds floats.
    floats: bool = True


@dataclass(frozen=True)
class LayerLoss:
    layer: str
    #: Of the worst output, if this layer alone is quantized.
    sqnr: float
    #: The share of its results that are clipped.
    clipped: float


@dataclass(frozen=True)
class ClippedInput:
    name: str
    share: float
    low: float
    high: float


@dataclass(frozen=True)
class Fitness:
    #: The rows that it was measured on.
    rows: int
    made_up: bool
    outputs: tuple[OutputFitness, ...]
    #: The share of the activations that are clipped. None if none has a fixed range.
    clipped: float | None = None
    clipped_inputs: tuple[ClippedInput, ...] = ()
    #: The worst first.
    layers: tuple[LayerLoss, ...] = ()
    #: The rows that the file was calibrated on, if those are other ones.
    calibration_rows: int = 0
    #: Whether the file was calibrated on the very rows that it was measured on.
    seen: bool = False
    #: What it was held to, if it was.
    limits: Limits | None = None


@dataclass(frozen=True)
class Bearing:
    """A limit that bears on an output, and that output's figure."""

    output: OutputFitness
    #: `min_agreement`, `max_error`, or None for the default.
    name: str | None
    limit: float
    #: None if it is not finite.
    figure: float | None

    @property
    def is_met(self) -> bool:
        if self.figure is None:
            return False
        floor = self.name == "min_agreement"
        return self.figure >= self.limit if floor else self.figure <= self.limit

    @property
    def used(self) -> float:
        """The share of what the limit allows that the output takes up."""
        if self.figure is None:
            return math.inf
        floor = self.name == "min_agreement"
        loss, allowed = (1 - self.figure, 1 - self.limit) if floor else (self.figure, self.limit)
        return loss / allowed if allowed else math.inf if loss else 0.0


def ranked(outputs: Sequence[OutputFitness]) -> list[OutputFitness]:
    """Return what `--min-agreement` bears on: probabilities and labels, or else possible logits."""
    having = [output for output in outputs if output.agreement is not None]
    return [output for output in having if output.classes] or having


def bearings(outputs: Sequence[OutputFitness], limits: Limits) -> Iterator[Bearing]:
    for output in outputs:
        own = []
        if limits.min_agreement is not None and output in ranked(outputs):
            own.append(Bearing(output, "min_agreement", limits.min_agreement, output.agreement))
        if limits.max_error is not None and output.floats:
            own.append(Bearing(output, "max_error", limits.max_error, output.error))
        yield from own or [Bearing(output, None, MOST_LOST, output.lost)]


def missed(outputs: Sequence[OutputFitness], limits: Limits) -> list[Bearing]:
    return [each for each in bearings(outputs, limits) if not each.is_met]


@dataclass(frozen=True)
class QuantizedFile:
    """How an export was quantized, and what that gained."""

    mode: str
    integer_only: bool = False
    #: The Keras layers that were left in floats to make it fit, and the bytes that this adds.
    in_floats: tuple[str, ...] = ()
    cost: int = 0
    #: In bytes, and in seconds for the first batch. None if it could not be measured.
    size: int | None = None
    latency: float | None = None
    float_size: int | None = None
    float_latency: float | None = None
