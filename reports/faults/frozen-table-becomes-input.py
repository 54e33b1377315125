"""frozen/cpu: shape at load. Exits 1 while the fault is there, and 0 once it is fixed."""

import keras
import numpy as np
from keras import layers


def build():
    x = keras.Input((2,), dtype="string", name="x")
    y = layers.StringLookup(vocabulary=["cat", "dog"])(x)
    return keras.Model(x, {"y": y})


def inputs():
    return {"x": np.array([["dog", "owl"]], object)}


if __name__ == "__main__":
    import tensorflow as tf
    from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

    model = build()
    specs = tf.TensorSpec((None, 2), "string", "x")
    def call(*inputs):
        outputs = model(tf.nest.pack_sequence_as(specs, inputs), training=False)
        return outputs, list(model.losses)
    function = tf.function(call, input_signature=tf.nest.flatten(specs))
    traced = function.get_concrete_function()
    constant = convert_variables_to_constants_v2(traced, lower_control_flow=False)
    sources, ends = [t.name for t in constant.inputs], [t.name for t in constant.outputs]
    graph = constant.graph.as_graph_def(), sources, ends
    inputs, outputs = ([name.removesuffix(":0") for name in side] for side in graph[1:])
    names = {"inputs": inputs, "outputs": outputs}
    expected, actual = 1, names["inputs"]
    print("expected", expected, "\nactual  ", actual)
    raise SystemExit(int(len(actual) != expected))
