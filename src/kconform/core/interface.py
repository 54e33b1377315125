"""The inputs and outputs of an exported file, as a worker reports them to the controller."""

from __future__ import annotations

import json
from dataclasses import dataclass

from kconform.core.domain import Ranges

Sizes = tuple[int | None, ...]
DOMAIN_KEY = "kconform.domain"


@dataclass(frozen=True)
class Feature:
    """An input or output of an exported file."""

    name: str
    #: Its place among the model's flattened inputs or outputs.
    number: int
    shape: Sizes | None
    dtype: str | None
    #: For integers that stand for floats: the scale and the zero point.
    quantization: tuple[float, int] | None = None


@dataclass(frozen=True)
class Interface:
    """An exported file's inputs and outputs, in the order in which the author wrote them."""

    inputs: tuple[Feature, ...]
    outputs: tuple[Feature, ...]
    #: Each input's shapes in the calls that are judged, keyed by the name that `--shape` takes.
    fed: dict[str, list[tuple[int, ...]]]
    #: The range of each of the file's inputs within which it is right, wherever Keras gives finite
    #: results.
    domain: Ranges = ()
    #: Whether the file keeps state between its calls.
    stateful: bool = False

    @property
    def domain_json(self) -> str:
        """The domain, as a file's metadata holds it under `DOMAIN_KEY`."""
        return json.dumps({name: [low, high] for name, low, high in self.domain})
