"""openvino/cpu: shape at compare. Exits 1 while the fault is there, and 0 once it is fixed."""

import keras
import numpy as np
from keras import ops


def build():
    x = keras.Input(batch_shape=(1, 2), name="x")
    y = ops.ones_like(x)
    return keras.Model(x, {"ones": y})


def inputs():
    return {"x": np.array([[0.54784673, -0.92085314]], "float32")}


if __name__ == "__main__":
    import os
    os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
    import openvino as ov
    import tempfile
    import tensorflow as tf

    model = build()
    specs = tf.TensorSpec((1, 2), "float32", "x")
    folder = tempfile.mkdtemp()
    model.export(saved_model := f"{folder}/saved_model", input_signature=[specs])
    ov_model = ov.convert_model(saved_model)
    sides = {"inputs": ov_model.inputs, "outputs": ov_model.outputs}
    names = {side: sorted(n for port in ports for n in port.names) for side, ports in sides.items()}
    expected, actual = 1, names["outputs"]
    print("expected", expected, "\nactual  ", actual)
    raise SystemExit(int(len(set(actual)) != expected))
