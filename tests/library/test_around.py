"""`strategies.around`, with layers as people write them."""

import re

import pytest
from hypothesis.errors import InvalidArgument

from kconform import strategies
from kconform.generation.spelling import Speller

PACKAGE = """
import keras
from keras import ops

from .helpers import halved

@keras.saving.register_keras_serializable(package="theirs")
class Net(keras.layers.Layer):
    '''Refuses an odd width, needs its weight positive, and returns a nest.'''

    def __init__(self, activation=None, regularizer=None, **kwargs):
        super().__init__(**kwargs)
        self.activation, self.regularizer = activation, regularizer

    def build(self, shape):
        if shape[-1] % 2:
            raise ValueError("the width must be even")
        self.scale = self.add_weight((shape[-1],), "ones", regularizer=self.regularizer)

    def call(self, x):
        h = self.activation(x * ops.sqrt(self.scale))
        return halved(h), {"best": ops.argmax(h, -1)}

class Lookup(keras.layers.Layer):
    def build(self, shape):
        self.table = self.add_weight((5, 3))

    def call(self, ids):
        return [keras.ops.take(self.table, ids, axis=0)]
"""
HEAD = """
import keras
from hypothesis import given, settings, strategies as st
from kconform.strategies import around
from theirs.layers import Lookup, Net
"""
TEST = """
@settings(max_examples={examples})
@given(model={strategy})
def test_{name}(model, conforms):
    conforms(model)
"""
NET = (
    "around(Net, rank=3, activation=st.sampled_from([keras.activations.tanh, keras.ops.sin]), "
    "regularizer=keras.regularizers.L2(0.5))"
)


@pytest.fixture
def theirs(repo):
    def with_tests(examples=6, **tests):
        parts = (TEST.format(name=n, strategy=s, examples=examples) for n, s in tests.items())
        repo.write(theirs__in____init__="", theirs__in__layers=PACKAGE)
        repo.write(theirs__in__helpers="def halved(x):\n    return x[..., ::2]\n")
        repo.write(test_theirs=HEAD + "".join(parts))
        return repo

    return with_tests


def test_models_grow_around_any_kind_of_layer(theirs):
    repo = theirs(
        net=NET,
        ids='around(Lookup, rank=2, dtype="int32")',
        sized="around(keras.layers.Reshape, rank=3, input_shape=(7, 11), target_shape=(77,))",
    )
    code, output = repo.pytest("--route=concrete")
    assert code == 0, output
    for op in ("Net", "Lookup", "layers.Reshape"):
        own = [result for result in repo.results if op in result["ops"]]
        assert len(own) >= 5 and all(each["aspects"]["values"] == "pass" for each in own)
    ops = [result["ops"] for result in repo.results if "Net" in result["ops"]]
    assert any(each[0] != "Net" for each in ops) and any(each[-1] != "Net" for each in ops)


def test_a_fault_is_shrunk_to_the_layer_and_a_layer_that_keras_refuses_is_named(theirs):
    repo = theirs(net=NET, odd="around(Net, rank=2, input_shape=st.tuples(st.just(3)))")
    args = "-pplant", "--route=concrete", "--no-repro"
    code, output = repo.pytest("-knet", *args, PLANT="concrete:tenth_of_a_percent")
    assert code == 1 and "concrete/cpu: values at compare" in output
    assert "from theirs.layers import Net as Net_" in output
    code, output = repo.pytest("-kodd", *args[1:])
    assert code == 1 and re.search("Keras refused all .* the width must be even", output), output


def test_an_operator_selects_among_the_users_models(theirs):
    repo = theirs(examples=2, net=NET, ids='around(Lookup, rank=2, dtype="int32")')
    code, output = repo.pytest("--route=concrete", "--op=GatherV2", "--op=Lookup")
    assert code == 0 and "1 passed, 1 skipped" in output, output
    code, output = repo.pytest("--route=concrete", "-kids", "--op=Lokup")
    assert code == pytest.ExitCode.USAGE_ERROR and "the nearest are Lookup" in output


class Layer:
    pass


@pytest.mark.parametrize(
    ("layer", "arguments", "words"),
    [
        (Layer(), {"rank": 2}, "takes a Keras layer's class"),
        (dict, {"rank": 2}, "takes a Keras layer's class"),
        (type("<locals>", (Layer,), {}), {"rank": 2}, "at the top level of a module"),
        (Layer, {"rank": 0}, "rank counts the batch"),
        (Layer, {"rank": 2, "dtype": "float"}, "dtype must be one of float32"),
    ],
)
def test_bad_arguments_are_refused_at_once(layer, arguments, words):
    with pytest.raises(InvalidArgument, match=words):
        strategies.around(layer, **arguments)


@pytest.mark.parametrize(
    "value", [(1,), [None, 'a"\n{0}'], {"k": (1.5, float("inf"))}, re.IGNORECASE, re.compile]
)
def test_an_argument_is_the_same_value_in_the_source(value):
    speller, names = Speller(), {}
    expression = speller.value(value)
    exec(speller.imports, names)
    assert eval(expression, names) == value


def test_an_argument_without_a_source_is_refused():
    with pytest.raises(InvalidArgument, match="cannot be written into a model's source"):
        Speller().value(object())
