"""Draws models outside a test, for the measurements."""

from __future__ import annotations

from hypothesis import HealthCheck, given, seed, settings
from hypothesis.strategies import SearchStrategy

from fixtures.operators import CATALOGUE
from fixtures.strategies import blocks, fusions, operators
from kconform import strategies
from kconform.generation.graph import Graph
from kconform.generation.graph.render import render
from kconform.plugin.hypothesis_internals import steady_draws

#: Each strategy, with its share of the models.
_STRATEGIES = [
    (strategies.mixed(), 0.3),
    (strategies.named_outputs(), 0.1),
    (operators.graphs(list(CATALOGUE.values())), 0.4),
    (fusions.graphs(), 0.14),
    (blocks.image_networks(), 0.02),
    (blocks.sequence_networks(), 0.02),
    (blocks.audio_networks(), 0.02),
]


def draw(models: int, number: int) -> list[Graph]:
    """Return about so many different models of all families, from the seed with this number."""
    counts = ((strategy, max(1, round(share * models))) for strategy, share in _STRATEGIES)
    return [graph for strategy, count in counts for graph in _drawn(strategy, count, number)]


def _drawn(strategy: SearchStrategy[Graph], count: int, number: int) -> list[Graph]:
    graphs: dict[str, Graph] = {}

    @seed(number)
    @settings(max_examples=2 * count, deadline=None, suppress_health_check=list(HealthCheck))
    @given(strategy)
    def collect(graph: Graph) -> None:
        graphs[render(graph)] = graph

    with steady_draws():
        collect()
    # Hypothesis begins with the simplest.
    return list(graphs.values())[-count:]
