"""How near an artifact is to Keras on the given samples, and whether that is near enough."""

from __future__ import annotations

from dataclasses import dataclass

#: By default a row is lost if its error is over this share of the output's range,
LOST_ERROR = 0.1
#: or for probabilities, if it gets another class, which in Keras is that far below the top one or
#: has less than this share of its probability.
NEAR_TIE = 0.8
#: An artifact that loses more than this share of the rows is unfit.
MOST_LOST = 0.1


@dataclass(frozen=True)
class Limits:
    """What the user accepts. Where neither limit bears on an output, the default holds."""

    min_agreement: float | None = None
    max_error: float | None = None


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
    rows: int
    made_up: bool
    outputs: tuple[OutputFitness, ...]
    #: The share of the activations that are clipped. None if none has a fixed range.
    clipped: float | None = None
    clipped_inputs: tuple[ClippedInput, ...] = ()
    #: The worst first.
    layers: tuple[LayerLoss, ...] = ()
