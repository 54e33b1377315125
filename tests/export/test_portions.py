"""`export --from` and `--until`: the part of a model that a format can hold."""

import re
import runpy
import shlex

import numpy as np
import pytest
import tensorflow as tf

import kconform

pytestmark = [pytest.mark.toolchains, pytest.mark.xdist_group("tensorflow")]

SENTIMENT = """
    def build():
        keras.utils.set_random_seed(3)
        text = keras.Input((1,), dtype="string", name="text")
        vocabulary = {"vocabulary": ["good", "bad", "not"], "output_sequence_length": 4}
        x = layers.TextVectorization(**vocabulary, name="words")(text)
        x = layers.Embedding(5, 3, mask_zero=True, name="vectors")(x)
        body = keras.Sequential([layers.GlobalAveragePooling1D(), layers.Dense(2)], name="body")
        return keras.Model(text, layers.Dense(1, name="liked")(body(x)))
"""
PLAIN = """
    def build():
        keras.utils.set_random_seed(3)
        x = keras.Input((3,), name="x")
        body = keras.Sequential([layers.Dense(4), layers.Dense(2)], name="body")
        twice = layers.Dense(2, name="twice")
        y = twice(twice(body(layers.Dense(3, name="first")(x))))
        return keras.Model(x, layers.Softmax(name="y")(y))
"""


def called(path, **feed):
    from ai_edge_litert.interpreter import Interpreter

    return Interpreter(path).get_signature_runner()(**feed)


def test_a_refusal_gives_the_command_for_the_rest_and_that_is_right(command, write_case):
    case = write_case(SENTIMENT)
    code, out, _ = command("export", case, "m.tflite")
    [line] = (line for line in out.splitlines() if "works: kconform" in line)
    assert code == 1 and line.endswith("--from words"), out
    assert command(*shlex.split(line.split("works: kconform")[1]))[0] == 0
    model, text = runpy.run_path(str(case))["build"](), tf.constant([["not good"], ["bad x y"]])
    given = called("m.tflite", words=model.get_layer("words")(text).numpy())
    np.testing.assert_allclose(given["liked"], model(text), atol=1e-6)


def test_a_part_between_two_layers_takes_its_own_shapes_and_ranges(command, write_case):
    case = write_case(PLAIN)
    report = kconform.export(
        case, "m.tflite", from_="first", until="body", shapes={"": (1, 3)}, ranges={"first": (0, 1)}
    )
    assert report.conforms, report
    assert re.match(r"m\.tflite: written, [\d.]+ kB, [\d.]+ ms a call\n", str(report))
    assert "first float32[1,3]" in str(report) and "domain: first 0:1" in str(report)
    row, body = np.float32([[0.1, 0.5, 1]]), runpy.run_path(str(case))["build"]().get_layer("body")
    np.testing.assert_allclose(called("m.tflite", first=row)["body"], body(row), atol=1e-6)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--from=frist"], "the nearest: ['first'"),
        (["--until=twice"], "2 calls have that name"),
        (["--from=y"], "no layer is left to read 'y'"),
        (["--from=body", "--until=first"], "no layer is left to read 'body'"),
        (["--from=first", "--range=x=0:1"], "must name one of the model's inputs: ['first']"),
    ],
)
def test_layers_that_give_no_part_are_refused(command, write_case, flags, words):
    code, _, error = command("export", write_case(PLAIN), "m.tflite", *flags)
    assert code == 2 and words in error, error
