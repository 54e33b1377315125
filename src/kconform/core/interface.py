"""What an exported file takes and gives, as a worker tells the controller."""

from __future__ import annotations

from dataclasses import dataclass

Sizes = tuple[int | None, ...]


@dataclass(frozen=True)
class Feature:
    """An input or output of an exported file."""

    name: str
    #: Its place among the model's flattened inputs or outputs.
    number: int
    shape: Sizes | None
    dtype: str | None


@dataclass(frozen=True)
class Interface:
    """The features are in the order in which the model's author wrote them."""

    inputs: tuple[Feature, ...]
    outputs: tuple[Feature, ...]
    #: By the name that `--shape` takes: an input's shapes in the calls that are judged.
    fed: dict[str, list[tuple[int, ...]]]
