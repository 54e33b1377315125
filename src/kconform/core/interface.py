"""What an exported file takes and gives, as a worker tells the controller."""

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
    """The features are in the order in which the model's author wrote them."""

    inputs: tuple[Feature, ...]
    outputs: tuple[Feature, ...]
    #: By the name that `--shape` takes: an input's shapes in the calls that are judged.
    fed: dict[str, list[tuple[int, ...]]]
    #: By the file's names: the values for which it is right, where Keras gives finite results.
    domain: Ranges = ()
    #: Whether the file keeps state between its calls.
    stateful: bool = False

    @property
    def domain_json(self) -> str:
        """The domain, as a file's metadata holds it under `DOMAIN_KEY`."""
        return json.dumps({name: [low, high] for name, low, high in self.domain})
