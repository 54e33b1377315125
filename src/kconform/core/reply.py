"""What a worker tells the controller about a check."""

from __future__ import annotations

from dataclasses import dataclass, field

from kconform.core.domain import Probe, Ranges
from kconform.core.finding import Stage
from kconform.core.interface import Interface
from kconform.core.reason import Reason
from kconform.core.recipe import Recipe
from kconform.core.result import Verdict
from kconform.core.sites import Facts, Site

#: The path to a Keras layer: the name and kind of each layer that holds it, and then its own.
Layer = tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class Reply:
    """What a worker reported about one check before it answered or died."""

    verdict: Verdict = field(default_factory=Verdict)
    #: The furthest stage that the route came to. It is `compare` once every sample was answered.
    reached: Stage = Stage.EXPORT
    ops: tuple[str, ...] = ()
    facts: Facts = field(default_factory=dict)
    sites: tuple[Site, ...] = ()
    #: The labels of the model's outputs. Outputs that remain after a cut keep their labels.
    outputs: tuple[str, ...] = ()
    log: str = ""
    recipe: Recipe = field(default_factory=Recipe)
    #: For an export: the file's names, and the folder that holds it if it conforms.
    interface: Interface | None = None
    folder: str | None = None
    #: The seconds that this file takes on the first sample.
    latency: float | None = None
    #: For a search: the probes that it found or was trying, and the ranges that it was asked for.
    probes: tuple[Probe, ...] = ()
    ranges: Ranges = ()


@dataclass(frozen=True)
class Lookup:
    """The result of looking for a pattern's ops in a model's trace."""

    #: The layer of each op that matches. It is empty for an op outside all layers.
    layers: tuple[Layer, ...] = ()
    #: Set if the trace could not be searched, so that the ops may be there all the same.
    failure: Reason | None = None

    @property
    def layer_names(self) -> tuple[str, ...]:
        """The layers as reports show them, such as `block/dense (layers.Dense)`."""
        names = []
        for layer in filter(None, self.layers):
            path = "/".join(name for name, _ in layer)
            names.append(f"{path} ({layer[-1][1]})")
        return tuple(dict.fromkeys(names))
