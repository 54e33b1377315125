"""The models that every side of the benchmark gets."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from dataclasses import replace

from hypothesis import HealthCheck, Phase, given, seed, settings

from fixtures.keras_versions import catalogue_of
from fixtures.operators.records import Operator
from fixtures.strategies.operators import graphs_of_size
from kconform.generation.graph import Graph
from kconform.generation.keras2.translation import Release
from kconform.plugin.hypothesis_internals import steady_draws

#: What most deployed models are made of. Nearly all of these models convert on every route.
COMMON = (
    *("layers.Dense", "layers.Conv2D", "layers.DepthwiseConv2D", "layers.BatchNormalization"),
    *("layers.LayerNormalization", "layers.MaxPooling2D", "layers.AveragePooling2D"),
    *("layers.GlobalAveragePooling2D", "layers.Add", "layers.Concatenate", "layers.Flatten"),
    *("layers.ReLU", "activations.sigmoid", "activations.tanh", "activations.softmax"),
)


def _common(entry: Operator) -> Operator:
    """Channels last and no groups, since the other forms mostly end in an early error."""
    plain = {name: v[:1] for name, v in entry.args.items() if name in ("data_format", "groups")}
    return replace(entry, args={**entry.args, **plain})


def draw(count: int, size: int, whole_catalogue: bool, keras_2: Release | None) -> list[Graph]:
    """Distinct models of `size` operators. A larger count begins with the same models."""
    entries: Sequence[Operator] = catalogue_of(keras_2)
    if not whole_catalogue:
        entries = [_common(entry) for entry in entries if entry.name in COMMON]
    graphs: dict[Graph, None] = {}

    @seed(1)
    @settings(
        settings.get_profile("default"),
        max_examples=10 * count + 100,
        phases=[Phase.generate],
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    @given(graphs_of_size(entries, size))
    def collect(graph: Graph) -> None:
        graphs[graph] = None
        if len(graphs) > count:
            raise _Enough

    with steady_draws(), contextlib.suppress(_Enough):
        collect()
    # Hypothesis always begins with the plainest model that there is.
    return list(graphs)[1:]


class _Enough(BaseException):
    """Not an Exception, which Hypothesis would take for a failure."""
