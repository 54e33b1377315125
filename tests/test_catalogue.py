"""The catalogue says of each operator what Keras says, and the sweep leaves nothing of it out."""

import pytest
from hypothesis import given, seed, settings

from fixtures import sweep
from fixtures.graph import tensors_in
from fixtures.graph_case import as_case
from fixtures.operators import CATALOGUE
from fixtures.strategies import operators

pytestmark = pytest.mark.xdist_group("catalogue")


def test_the_catalogue_is_wide():
    assert len({entry.op for entry in CATALOGUE.values()}) >= 150
    dtypes = {dtype for entry in CATALOGUE.values() for dtype in entry.dtypes}
    assert dtypes == {"float32", "int32", "int64", "uint8", "bool"}


def test_the_sweep_has_every_dtype_and_every_value_of_every_argument():
    missed = []
    for entry in CATALOGUE.values():
        graphs = list(sweep.boundaries(entry))
        assert {graph.nodes[0].operands[0].dtype for graph in graphs} == set(entry.dtypes), entry
        facts = {fact for graph in graphs for fact in graph.nodes[0].facts}
        for name, options in entry.args.items():
            seen = {value for fact, value in facts if fact == ("to" if name == "dtype" else name)}
            missed += [(entry.name, name)] * (len(seen) < len(options))
    assert not missed


def assert_declared_types_are_keras_own(checker, graphs):
    sources = [as_case(graph).source for graph in graphs]
    actual = checker.pool.ask("planted:output_types", {"sources": sources})
    for graph, source, types in zip(graphs, sources, actual, strict=True):
        declared = [[list(tensor.sizes), tensor.dtype] for tensor in tensors_in(graph.outputs)]
        assert sorted(declared) == sorted(types), source


def test_keras_gives_the_declared_shapes_and_dtypes_in_the_sweep(real_checker):
    graphs = [graph for entry in CATALOGUE.values() for graph in sweep.boundaries(entry)]
    assert_declared_types_are_keras_own(real_checker, graphs)


def test_keras_gives_the_declared_shapes_and_dtypes_in_drawn_graphs(real_checker):
    graphs = []

    @seed(0)
    @settings(max_examples=150)
    @given(operators.graphs(list(CATALOGUE.values())))
    def collect(graph):
        graphs.append(graph)

    collect()
    assert max(len(graph.nodes) for graph in graphs) >= 4
    assert_declared_types_are_keras_own(real_checker, graphs)
