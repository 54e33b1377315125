"""The strategies draw what they promise, and what they draw is valid."""

import ast
import functools

import numpy as np
import pytest
from hypothesis import find, settings

from drawn_graphs import STRATEGIES, draw
from fixtures.graph import Form, Keyed, Tensor, tensors_in
from fixtures.graph_case import as_case, cut
from fixtures.strategies import families, mixed
from kconform.core.result import Status
from kconform.toolchains.routes import ROUTES

sample = functools.partial(draw, count=250)


def facts(name):
    """Every (op,) and (fact, value) that the strategy's sample shows."""
    sites = [site for graph in sample(name) for site in as_case(graph).graph.sites()]
    return {site.op for site in sites} | {item for site in sites for item in site.facts.items()}


def flags(*names):
    return {(name, value) for name in names for value in (True, False)}


PROMISED = {
    "control_flow": {
        *("ops.while_loop", "ops.cond", "ops.scan", "tf.scan", "tf.TensorArray", "ops.matmul"),
        *(("loop", "counted"), ("loop", "until"), ("loop", "nested"), ("trips", 0)),
        *flags("limited", "dynamic_size", "reverse"),
    },
    "recurrent": {
        *("layers.SimpleRNN", "layers.GRU", "layers.LSTM", "layers.Bidirectional"),
        *("layers.Masking", "layers.Embedding"),
        *flags("masked", "initial_state", "return_state", "go_backwards", "unroll", "stateful"),
    },
    "penalties": {
        *("layers.ActivityRegularization", "layers.Layer.add_loss"),
        *(
            (f"{target}_regularizer", kind)
            for target in ("kernel", "bias", "activity")
            for kind in ("L1", "L2", "L1L2")
        ),
    },
    "training_only": {"layers.Dropout", "layers.GaussianNoise", "layers.AlphaDropout"},
    "indexing": {
        *(("rank", rank) for rank in range(1, 7)),
        *flags("integer", "negative_integer", "new_axis", "zero_width_ellipsis", "strided"),
        *flags("reversed", "empty_range", "forward_out_of_range", "reversed_stop_before_first"),
    },
    "bounds": flags("tensor_bounds", "dynamic_bounds", "tensor_step"),
    "names": {"layers.Dense"},
    "mixed": {"getitem", "ops.while_loop", "layers.LSTM", "layers.Dropout", "layers.Concatenate"},
}


@pytest.mark.parametrize("name", list(STRATEGIES))
def test_the_promised_features_are_drawn(name):
    assert PROMISED[name] | flags("dynamic") <= facts(name)


def test_outputs_come_in_every_form():
    graphs = sample("names")
    outputs = [list(tensors_in(graph.outputs)) for graph in graphs]
    keys = [[key for key, _ in g.outputs.items] for g in graphs if isinstance(g.outputs, Keyed)]
    assert {graph.form for graph in graphs} == set(Form)
    assert {type(graph.outputs) for graph in graphs} == {Tensor, tuple, Keyed}
    assert set(map(len, outputs)) == set(range(1, 13))
    assert any(len(set(tensors)) < len(tensors) for tensors in outputs)
    assert any(tensor.var.startswith("x") for tensors in outputs for tensor in tensors)
    assert any(each != sorted(each) for each in keys)
    assert any(not key.isidentifier() for each in keys for key in each)


def test_slices_have_the_shape_that_numpy_gives():
    for graph in sample("indexing"):
        for node in (node for node in graph.nodes if node.op == "getitem"):
            for run in ("first", "second"):
                x = np.empty([getattr(dim, run) for dim in node.operands[0].dims])
                expected = eval(node.call.format("x"), {"x": x}).shape
                assert tuple(getattr(dim, run) for dim in node.results[0].dims) == expected


@pytest.mark.parametrize("name", list(STRATEGIES))
def test_every_graph_and_every_cut_is_python(name):
    for graph in sample(name)[::5]:
        case = as_case(graph)
        for each in (case, *(case.graph.without({site.key}) for site in case.graph.sites())):
            assert each is None or ast.parse(each.source).body


@pytest.mark.parametrize("name", list(STRATEGIES))
def test_keras_builds_and_runs_them_whole_and_cut(real_checker, name):
    for graph in sample(name)[20:26]:
        rest = cut(graph, frozenset({str(len(graph.nodes) // 2)}))
        for each in filter(None, (graph, rest)):
            verdict = real_checker.check(as_case(each), ROUTES["config"]).verdict
            assert not verdict.new
            assert verdict.status is Status.PASS or "ignore its inputs" in verdict.reason


def test_a_step_is_cut_out_of_a_loop_that_stays():
    graph = find(families.control_flow(), lambda g: len(g.nodes[0].steps or ()) == 1)
    case = as_case(graph)
    assert [site.op for site in case.graph.sites()] == ["ops.while_loop", "ops.tanh"]
    assert [site.op for site in case.graph.without({"0.0"}).graph.sites()] == ["ops.while_loop"]


@pytest.mark.parametrize("op", ["getitem", "layers.LSTM", "ops.cond"])
def test_a_mixed_graph_shrinks_to_little_more_than_its_fault(op):
    graph = find(
        mixed.graphs(),
        lambda graph: any(node.op == op for node in graph.nodes),
        settings=settings(max_examples=500, derandomize=True),
    )
    assert len(graph.nodes) == 1
    assert graph.form is Form.FUNCTIONAL
