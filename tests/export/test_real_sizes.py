"""Large weights and long loops take another way into a file, and arrive whole."""

from pathlib import Path

import numpy as np
import onnx
import pytest

from written import order_on_raw_runtimes

pytestmark = pytest.mark.toolchains

OUTS = ("m.tflite", "m.onnx", "m.xml")


def test_large_weights_are_in_a_file_once_and_are_no_inputs(command, write_case):
    case = write_case("""
        class Tied(layers.Layer):
            def build(self, shape):
                self.table = self.add_weight((4096, 128))

            def call(self, ids):
                return ops.matmul(ops.take(self.table, ids, 0), ops.transpose(self.table))

        def build():
            ids = keras.Input((3,), dtype="int32", name="ids")
            x = keras.Input((4, 4, 64), name="x")
            steps = layers.Reshape((16, 64))(layers.Conv2D(64, 3, padding="same")(x))
            return keras.Model([ids, x], {"logits": Tied()(ids), "last": layers.GRU(64)(steps)})
    """)
    code, out, _ = command("export", case, "m.onnx", "m.mlpackage")
    assert code == 0 and "converted as on" not in out, out
    assert out.count("inputs:  ids int32[?,3], x float32[?,4,4,64]\n") == 2
    weights = 4 * (4096 * 128 + 9 * 64 * 64 + 6 * 64 * 64)
    assert weights < Path("m.onnx").stat().st_size < 1.02 * weights
    [stored] = Path("m.mlpackage").rglob("weight.bin")
    assert weights < stored.stat().st_size < 1.02 * weights
    graph = onnx.load("m.onnx").graph
    assert [port.name for port in graph.input] == ["ids", "x"]
    # The kernel is stored in ONNX's layout, and no node rearranges it.
    [convolution] = [node for node in graph.node if node.op_type == "Conv"]
    assert convolution.input[1] in {tensor.name for tensor in graph.initializer}


@pytest.mark.parametrize("shape", ["(None, 1)", "(1100, 1), batch_size=2"])
def test_a_long_sequence_is_collected_in_blocks(command, write_case, shape):
    case = write_case(f"""
        def build():
            x = keras.Input({shape}, name="x")
            half = keras.initializers.Constant(0.5)
            weights = {{"kernel_initializer": "ones", "recurrent_initializer": half}}
            return keras.Model(x, {{"y": layers.SimpleRNN(1, return_sequences=True, **weights)(x)}})
    """)
    code, out, _ = command("export", case, *OUTS)
    assert code == 0, out
    x = np.random.default_rng(0).normal(size=(2, 1100, 1)).astype("float32")
    steps = [np.zeros((2, 1), "float32")]
    for step in range(1100):
        steps.append(np.tanh(steps[-1] / 2 + x[:, step]))
    np.savez("long.npz", **{"in/x": x, "out/y": np.stack(steps[1:], 1)})
    assert order_on_raw_runtimes("long.npz") == ["y"]
    assert Path("m.xml").read_text().count('type="Loop"') == 3


def test_a_plain_lstm_is_the_fused_op_of_onnx(command, write_case):
    case = write_case("""
        def build():
            return keras.Sequential([keras.Input((None, 2)), layers.LSTM(3)])
    """)
    assert command("export", case, "m.onnx")[0] == 0
    ops = {node.op_type for node in onnx.load("m.onnx").graph.node}
    assert "LSTM" in ops and "Loop" not in ops


def test_combined_suppression_leaves_in_every_format_that_runs_here(command, write_case):
    case = write_case("""
        import tensorflow as tf

        def build():
            boxes, scores = keras.Input((3, 1, 4), name="boxes"), keras.Input((3, 2), name="scores")
            suppress = lambda x: tf.image.combined_non_max_suppression(*x, 2, 4, 0.5, 0.3)[1]
            kept = layers.Lambda(suppress, (4,))([boxes, scores])
            return keras.Model([boxes, scores], {"kept": kept})
    """)
    code, out, _ = command("export", case, *OUTS)
    assert code == 0 and out.count("remedy suppress_in_a_loop") == 2, out
    boxes = np.float32([[[[0, 0, 0.5, 0.5]], [[0, 0, 0.5, 0.6]], [[0.6, 0.6, 1, 1]]]])
    scores = np.float32([[[0.9, 0.1], [0.8, 0.7], [0.4, 0.2]]])
    kept = np.float32([[0.9, 0.7, 0.4, 0]])
    np.savez("boxes.npz", **{"in/boxes": boxes, "in/scores": scores, "out/kept": kept})
    assert order_on_raw_runtimes("boxes.npz") == ["kept"]


WITHOUT_THE_EVALUATOR = """
import importlib, json, sys
import onnx
import tensorflow as tf

sys.modules["onnx.reference"] = None
sys.modules.pop("kconform.toolchains.onnx.weights", None)
weights = importlib.import_module("kconform.toolchains.onnx.weights")
kernel = tf.Variable(tf.random.normal((1024, 512)))
function = tf.function(lambda x: x @ tf.transpose(kernel), [tf.TensorSpec((1, 512), name="x")])
graph = onnx.load_model_from_string(weights.from_function(function, None)).graph
print(json.dumps([[port.name for port in graph.input], list(graph.initializer[0].dims)]))
"""


def test_an_onnx_that_has_no_reference_evaluator_still_converts_large_weights(script):
    assert script(WITHOUT_THE_EVALUATOR) == [["x"], [512, 1024]]
