"""torch/litert/cpu: values at compare. Exits 1 while the fault is there, and 0 once it is fixed."""

import os

if __name__ == "__main__":
    os.environ["KERAS_BACKEND"] = "torch"

import keras
import numpy as np
from keras import layers


def build():
    x = keras.Input((2, 2), name="x")
    layer = layers.LayerNormalization(axis=[2])
    y = layer(x)
    model = keras.Model(x, {"y": y})
    layer.set_weights([np.array([1.0, 1.0], "float32"), np.array([0.0, 0.0], "float32")])
    return model


def inputs():
    return {"x": np.array([[[0.0, 2.0], [1.0, 3.0]], [[10.0, 12.0], [5.0, 7.0]]], "float32")}


if __name__ == "__main__":
    import tempfile
    from ai_edge_litert.interpreter import Interpreter, OpResolverType
    from pathlib import Path

    model, data = build(), inputs()
    feed = {"args_0": data["x"]}
    specs = keras.InputSpec("float32", (None, 2, 2), name="x")
    folder = tempfile.mkdtemp()
    model.export(f"{folder}/model.tflite", format="litert", input_signature=[specs])
    flatbuffer = Path(folder, "model.tflite").read_bytes()
    plain = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    interpreter = Interpreter(model_content=flatbuffer, experimental_op_resolver_type=plain)
    runner = interpreter.get_signature_runner("serving_default")
    outputs = runner(**feed)
    expected = keras.ops.convert_to_numpy(keras.tree.flatten(model(data["x"], training=False))[0])
    actual = np.array(outputs["y"])
    print("expected", expected.ravel(), "\nactual  ", actual.ravel())
    raise SystemExit(int(actual.shape != expected.shape or not np.allclose(actual, expected, 0, 0.00011, equal_nan=True)))
