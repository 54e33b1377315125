"""Each family's strategy, and seeded samples of it."""

import functools

from hypothesis import given, seed, settings

from fixtures.strategies import families, mixed, names

STRATEGIES = {
    "control_flow": families.control_flow(),
    "recurrent": families.recurrent_layers(),
    "penalties": families.penalties(),
    "training_only": families.training_only_layers(),
    "indexing": families.basic_indexing(),
    "bounds": families.computed_bounds(),
    "names": names.graphs(),
    "mixed": mixed.graphs(),
}


@functools.cache
def draw(name, count):
    graphs = []

    @seed(0)
    @settings(max_examples=count)
    @given(STRATEGIES[name])
    def collect(graph):
        graphs.append(graph)

    collect()
    return graphs
