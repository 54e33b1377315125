"""Each family's strategy, and seeded samples of it."""

import functools

from hypothesis import HealthCheck, given, seed, settings

from fixtures.operators import CATALOGUE
from fixtures.strategies import blocks, fusions, operators
from kconform.generation import families, mixed, names
from kconform.generation.graph_case import _Cuttable

STRATEGIES = {
    "control_flow": families.control_flow(),
    "recurrent": families.recurrent_layers(),
    "penalties": families.penalties(),
    "training_only": families.training_only_layers(),
    "indexing": families.basic_indexing(),
    "bounds": families.computed_bounds(),
    "names": names.graphs(),
    "mixed": mixed.graphs(),
    "images": blocks.image_networks(),
    "sequences": blocks.sequence_networks(),
    "audio": blocks.audio_networks(),
    "fusions": fusions.graphs(),
    "operators": operators.graphs(list(CATALOGUE.values())),
}


@functools.cache
def draw(name, count):
    graphs = []

    @seed(0)
    @settings(max_examples=count, deadline=None, suppress_health_check=list(HealthCheck))
    @given(STRATEGIES[name])
    def collect(graph):
        graphs.append(graph)

    collect()
    return graphs


def sites_of(graphs):
    """Without writing each graph's source, which takes longer than drawing it."""
    return [site for graph in graphs for site in _Cuttable(graph).sites()]
