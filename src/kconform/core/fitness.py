"""How near an artifact is to Keras on the given samples, and whether that is near enough."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from kconform.core.confidence import rows_to_show
from kconform.core.reason import Reason, Why

#: By default a row is lost if its error is over this share of the output's range. A row of
#: probabilities is lost if it gets another top class, unless that is a near tie.
LOST_ERROR = 0.1
#: It is a near tie if Keras gives that class at least this share of its top probability, and the
#: two differ by at most LOST_ERROR of the range.
NEAR_TIE = 0.8
#: An artifact that loses more than this share of the rows is unfit.
MOST_LOST = 0.1
#: In dB. Below about this, rounding swamps an output, and nobody can tell whether it is faithful.
LEAST_SQNR = 20.0
#: Why the values of a file that is past `Check.put_off_past` were not judged.
PUT_OFF = Reason(Why.OTHER, "the file is unfit, so it was not judged further")


@dataclass(frozen=True)
class Limits:
    """The accuracy that the user asks for. An output that neither applies to gets the default."""

    min_agreement: float | None = None
    max_error: float | None = None

    @property
    def rows_needed(self) -> int | None:
        """How many unseen rows it takes to show that these limits are met, or None if none can."""
        if self.min_agreement == 1:
            return None
        return rows_to_show(min(MOST_LOST, 1 - (self.min_agreement or 0)))


@dataclass(frozen=True)
class OutputFitness:
    output: str
    #: Whether it holds probabilities or labels.
    classes: bool
    #: The share of the rows that get Keras' top class or label. None if the output has no classes.
    agreement: float | None
    #: The worst error as a share of the output's range. None for labels, or if it is not finite.
    error: float | None
    #: Signal over noise in dB. None for labels, or if it is not finite.
    sqnr: float | None
    #: The share of the rows that are lost by the default rule.
    lost: float
    #: Whether it holds floats.
    floats: bool = True


@dataclass(frozen=True)
class LayerLoss:
    """What the outputs lose through quantizing one layer."""

    layer: str
    #: The SQNR of the worst output in dB, if this layer alone is quantized.
    sqnr: float
    #: The share of its results that are clipped.
    clipped: float


@dataclass(frozen=True)
class ClippedInput:
    """A quantized input, with the share of its values that fall outside its range."""

    name: str
    share: float
    low: float
    high: float


@dataclass(frozen=True)
class Fitness:
    #: The number of rows that it was measured on.
    rows: int
    made_up: bool
    outputs: tuple[OutputFitness, ...]
    #: The share of the activations that are clipped. None if none has a fixed range.
    clipped: float | None = None
    clipped_inputs: tuple[ClippedInput, ...] = ()
    #: The layers that lose most, the worst first.
    layers: tuple[LayerLoss, ...] = ()
    #: The number of rows that the file was calibrated on, if they are not the measured ones.
    calibration_rows: int = 0
    #: Whether the file was calibrated on the very rows that it was measured on.
    seen: bool = False
    #: The limits that it was checked against, if any.
    limits: Limits | None = None
    #: For a file that is not calibrated: the number of other rows that chose its layers in floats.
    search_rows: int = 0


@dataclass(frozen=True)
class Bearing:
    """A limit that applies to an output, with the figure that was measured for that output."""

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
        if self.name == "min_agreement":
            return self.figure >= self.limit
        return self.figure <= self.limit

    @property
    def used(self) -> float:
        """The share of the allowed loss that the output uses up. Over 1, the limit is missed."""
        if self.figure is None:
            return math.inf
        if self.name == "min_agreement":
            loss, allowed = 1 - self.figure, 1 - self.limit
        else:
            loss, allowed = self.figure, self.limit
        if allowed:
            return loss / allowed
        return math.inf if loss else 0.0


def ranked(outputs: Sequence[OutputFitness]) -> list[OutputFitness]:
    """Return the outputs that `--min-agreement` applies to.

    Those are the probabilities and labels or, if there are none, the outputs that may be logits.
    """
    having = [output for output in outputs if output.agreement is not None]
    return [output for output in having if output.classes] or having


def bearings(outputs: Sequence[OutputFitness], limits: Limits) -> Iterator[Bearing]:
    """Yield the limits that apply to each output: the user's, or else the default."""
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
    #: The size in bytes and the seconds for the first batch, of this file and of the float one.
    #: Each is None if it could not be measured.
    size: int | None = None
    latency: float | None = None
    float_size: int | None = None
    float_latency: float | None = None
