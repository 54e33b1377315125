"""Each family's strategy, and seeded samples of it."""

import functools

from hypothesis import HealthCheck, Phase, find, given, seed, settings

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


def draw(name, count=250):
    # The cache would tell a count that is named, or left out, from the same one by position.
    return _drawn(name, count)


@functools.cache
def _drawn(name, count):
    graphs = []

    @seed(0)
    @settings(max_examples=count, deadline=None, suppress_health_check=list(HealthCheck))
    @given(STRATEGIES[name])
    def collect(graph):
        graphs.append(graph)

    collect()
    return graphs


def smallest(strategy, condition):
    """Return the simplest graph that meets the condition, without Hypothesis' explanation of it."""
    search = settings(max_examples=500, derandomize=True, phases=[Phase.generate, Phase.shrink])
    return find(strategy, condition, settings=search)


def sites_of(graphs):
    """Without writing each graph's source, which takes longer than drawing it."""
    return [site for graph in graphs for site in _Cuttable(graph).sites()]
