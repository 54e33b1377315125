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
#: By the number of a sample: each output's allowance for quantization. None if it has no bound.
Rounding = Mapping[int, Sequence[Array | None]]


class NotJudged(Unanswered):
    """What an artifact would give cannot be known here. The message says why."""


def as_array(tensor: Any, convert: Callable[[str | bytes], str | bytes]) -> Array:
    """Strings are converted one by one, and kept as objects."""
    array = np.array(tensor)
    if array.dtype.kind not in "OSU":
        return array
    return np.array([*map(convert, array.ravel().tolist())], object).reshape(array.shape)


def comparable(tensor: Any) -> Array:
    """As an array. Strings become `bytes` objects, since each runtime has its own way with them."""
    return as_array(tensor, lambda item: item.encode() if isinstance(item, str) else item)


@dataclass(frozen=True)
class Slot:
    """An input or output of the Keras model. Outputs are kept in flattened order."""

    #: How messages refer to it.
    label: str
    shape: Shape | None = None
    dtype: str | None = None
    #: The names that keep the author's promise, the plainest first. Empty if there is none.
    promised: tuple[str, ...] = ()
    #: The name of the layer behind an output, whoever chose it.
    layer: str | None = None
    #: Whether no port but one with the promised name can stand for it, as in an exported file.
    exact: bool = False


#: The least and the greatest size of each axis.
Bounds = Sequence[tuple[int, int]]


@dataclass(frozen=True)
class Port:
    """An input or output of an artifact. Its place in its list is the position that users see."""

    names: tuple[str, ...]
    value: Array | None = None
    #: As the artifact declares them.
    shape: Shape | None = None
    dtype: str | None = None
    #: Where an output is in what the runtime returns.
    key: str | int | None = None
    #: The scale and zero point, if it holds integers that stand for floats.
    quantization: tuple[float, int] | None = None
    #: If the artifact limits an input's dynamic axes: it takes the shapes that one of these allows.
    bounds: Sequence[Bounds] = ()


@dataclass(frozen=True)
class Answer:
    """One run of an artifact."""

    outputs: Sequence[Port]
    #: None unless the route claims to keep a trainable model.
    losses: Sequence[Array] | None = None


@dataclass(frozen=True)
class Listing:
    """The positions of outputs that have names too, where a runtime also gives them as a list."""

    #: The call that gives the list.
    source: str
    #: A number for each tensor of that list, and the number of each of the artifact's outputs.
    listed: Sequence[int]
    numbers: Sequence[int]


@dataclass(frozen=True)
class Expected:
    """One tensor of the reference."""

    value: Array
    #: Its allowance, measured with few runs or, to confirm an alarm, with many.
    allowance: Callable[[bool], Array | None]
    #: Allowances from the first of those runs, and so never wider. They are much cheaper.
    previews: Callable[[], Iterable[Array | None]] = tuple
    #: How far a planted error in the weights moves it, where that was tried.
    shift: Array | None = None
    #: The user's `atol` and `rtol`. For floats they stand in for all of the above.
    limit: tuple[float, float] | None = None
    #: Whether each run takes long. Known once there is a preview.
    is_costly: Callable[[], bool] = bool


@dataclass(frozen=True)
class Sample:
    """One run of the reference."""

    feed: Feed
    outputs: Sequence[Expected]
    losses: Sequence[Expected] = ()
    #: Ends the detail of a finding that shows only in this run.
    where: str = ""
    #: Which of several given batches it is, or is made from.
    batch: int | None = None


@dataclass(frozen=True)
class Reference:
    inputs: Sequence[Slot]
    outputs: Sequence[Slot]
    #: Whether the outputs are a plain list, whose positions are a promise.
    ordered: bool
    samples: Sequence[Sample]
    #: Why equal values would prove nothing, if that is so.
    doubt: Reason | None = None
    #: For a dict of outputs: their positions in the order in which the author wrote the keys.
    written_order: Sequence[int] = ()
    notes: Sequence[str] = ()
