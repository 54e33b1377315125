"""frozen/cpu: values at compare. Exits 1 while the fault is there, and 0 once it is fixed."""

import keras
import numpy as np
import tensorflow as tf
from keras import layers


@keras.saving.register_keras_serializable()
class InstanceNorm3(layers.Layer):
    def build(self, shape):
        c = shape[-1]
        self.gamma = self.add_weight(shape=(c,), name="gamma")
        self.beta = self.add_weight(shape=(c,), name="beta")

    def call(self, x):
        mean = tf.reduce_mean(x, [2, 3], True)
        variance = tf.reduce_mean(tf.math.squared_difference(x, mean), [1, 2], True)
        factor = tf.math.rsqrt(variance + 1e-3) * self.gamma
        y = x * factor + (self.beta - mean * factor)
        return y


def build():
    x = keras.Input(batch_shape=(4, 4, 4, 4), name="x2")
    y = InstanceNorm3()(x)
    model = keras.Model(x, {"y": y})
    rng = np.random.default_rng(0)
    for w in model.weights:
        w.assign(rng.uniform(0.5 if "variance" in w.name else -1, 1, w.shape))
    return model


def inputs():
    return {"x2": np.random.default_rng(0).uniform(-2, 2, (4, 4, 4, 4)).astype("float32")}


if __name__ == "__main__":
    from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

    model, data = build(), inputs()
    feed = {"x2:0": data["x2"]}
    specs = tf.TensorSpec((4, 4, 4, 4), "float32", "x2")
    def call(*inputs):
        outputs = model(tf.nest.pack_sequence_as(specs, inputs), training=False)
        return outputs, list(model.losses)
    function = tf.function(call, input_signature=tf.nest.flatten(specs))
    traced = function.get_concrete_function()
    constant = convert_variables_to_constants_v2(traced, lower_control_flow=False)
    sources, ends = [t.name for t in constant.inputs], [t.name for t in constant.outputs]
    graph = constant.graph.as_graph_def(), sources, ends
    wrapped = tf.compat.v1.wrap_function(
        lambda: tf.graph_util.import_graph_def(graph[0], name=""), []
    )
    lifted = wrapped.prune(graph[1], graph[2])
    results = lifted(*[tf.constant(value) for value in feed.values()])
    if not tf.executing_eagerly():
        results = tf.compat.v1.keras.backend.get_session().run(results)
    outputs = [np.array(result) for result in results]
    expected = np.array(tf.nest.flatten(model(data["x2"], training=False))[0])
    actual = np.array(outputs[0])
    print("expected", expected.ravel(), "\nactual  ", actual.ravel())
    raise SystemExit(int(actual.shape != expected.shape or not np.allclose(actual, expected, 0, 2e-05, equal_nan=True)))
