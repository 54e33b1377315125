"""What the judge is given: the reference, and what came out of a route."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kconform.core.reason import Reason, Unanswered
from kconform.core.sites import Shape

Array = NDArray[Any]
Feed = Mapping[str, Array]
#: One call of a file: its inputs, and what Keras gives, by the file's names and in its order.
Example = tuple[Feed, Feed]
#: Each output's allowance for quantization, keyed by the number of the sample. It is None for an
#: output that has no bound.
Rounding = Mapping[int, Sequence[Array | None]]


class NotJudged(Unanswered):
    """The artifact's values cannot be computed or judged here. The message says why."""


def as_array(tensor: Any, convert: Callable[[str | bytes], str | bytes]) -> Array:
    """Return a tensor as an array. Strings go through `convert`, and are kept as objects."""
    array = np.array(tensor)
    if array.dtype.kind not in "OSU":
        return array
    return np.array([*map(convert, array.ravel().tolist())], object).reshape(array.shape)


def comparable(tensor: Any) -> Array:
    """Return a tensor as an array, with strings as `bytes`, since runtimes differ in their type."""
    return as_array(tensor, lambda item: item.encode() if isinstance(item, str) else item)


@dataclass(frozen=True)
class Slot:
    """An input or output of the Keras model. Outputs are kept in flattened order."""

    #: The name by which messages refer to it.
    label: str
    shape: Shape | None = None
    dtype: str | None = None
    #: The names that count as keeping the one that the author gave it, the plainest first. It is
    #: empty if the author gave none.
    promised: tuple[str, ...] = ()
    #: The name of the layer that computes an output, whether the author or Keras chose it.
    layer: str | None = None
    #: Whether it can be bound only to a port with the promised name, as in an exported file.
    exact: bool = False


#: The least and the greatest size of each axis.
Bounds = Sequence[tuple[int, int]]


@dataclass(frozen=True)
class Port:
    """An input or output of an artifact. Its place in its list is the position that users see."""

    names: tuple[str, ...]
    value: Array | None = None
    #: The shape and dtype that the artifact declares.
    shape: Shape | None = None
    dtype: str | None = None
    #: An output's key or index in what the runtime returns.
    key: str | int | None = None
    #: The scale and zero point, if it holds integers that stand for floats.
    quantization: tuple[float, int] | None = None
    #: Set if the artifact limits an input's dynamic axes. A shape must fit one of these.
    bounds: Sequence[Bounds] = ()


@dataclass(frozen=True)
class Answer:
    """One run of an artifact."""

    outputs: Sequence[Port]
    #: None unless the route claims to keep a trainable model.
    losses: Sequence[Array] | None = None


@dataclass(frozen=True)
class Listing:
    """The order of the outputs, for a runtime that gives them as a list as well as by name."""

    #: The call that gives the list.
    source: str
    #: The runtime's number for each tensor in that list, and (`numbers`) for each named output.
    listed: Sequence[int]
    numbers: Sequence[int]


@dataclass(frozen=True)
class Expected:
    """One tensor of the reference."""

    value: Array
    #: Returns its allowance. With True it is measured with many runs, to confirm a mismatch.
    allowance: Callable[[bool], Array | None]
    #: Yields allowances from only the first noisy runs. They are much cheaper, and never wider.
    previews: Callable[[], Iterable[Array | None]] = tuple
    #: How far a planted error in the weights moves it, where that was tried.
    shift: Array | None = None
    #: The user's `atol` and `rtol`. For floats they replace the measured allowances.
    limit: tuple[float, float] | None = None
    #: Returns whether each noisy run takes long. That is known only after a preview.
    is_costly: Callable[[], bool] = bool


@dataclass(frozen=True)
class Sample:
    """One run of the reference."""

    feed: Feed
    outputs: Sequence[Expected]
    losses: Sequence[Expected] = ()
    #: The words that end the detail of a finding which shows only in this run.
    where: str = ""
    #: Which of several given batches it is, or is made from.
    batch: int | None = None


@dataclass(frozen=True)
class Reference:
    inputs: Sequence[Slot]
    outputs: Sequence[Slot]
    #: Whether the outputs are a plain list, whose order a conversion must keep.
    ordered: bool
    samples: Sequence[Sample]
    #: Why equal values would prove nothing, if that is so.
    doubt: Reason | None = None
    #: For a dict of outputs: their positions in the order in which the author wrote the keys.
    written_order: Sequence[int] = ()
    notes: Sequence[str] = ()
