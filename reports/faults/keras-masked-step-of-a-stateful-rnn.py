"""jax/keras_to_tensorflow/cpu: values at compare. Exits 1 while the fault is there, and 0 once it is fixed."""

import os

if __name__ == "__main__":
    os.environ["KERAS_BACKEND"] = "jax"

import keras
import numpy as np
from keras import layers


def build():
    x = keras.Input(batch_shape=(1, 2, 1), name="x")
    h = layers.Masking()(x)
    layer = layers.SimpleRNN(return_sequences=True, stateful=True, units=1, activation="linear")
    y = layer(h)
    model = keras.Model(x, {"y": y})
    layer.set_weights([np.array([[1.0]], "float32"), np.array([[1.0]], "float32"), np.array([0.0], "float32")])
    return model


def inputs():
    return {"x": np.array([[[0.0], [2.0]]], "float32")}


if __name__ == "__main__":
    import os
    import pickle
    import subprocess
    import sys
    import tempfile
    import textwrap
    from pathlib import Path

    ON_THE_OTHER_BACKEND = """
    import pickle, runpy, sys, keras
    script, path, calls, exchange = sys.argv[1:]
    classes = {name: each for name, each in runpy.run_path(script).items() if callable(each)}
    loaded = keras.saving.load_model(path, classes, compile=False, safe_mode=False)
    with open(calls, "rb") as file:
        while file.peek():  # The model may have state, so it gets the earlier calls again.
            tree = loaded(pickle.load(file), training=False)
    arrays = lambda nest: [keras.ops.convert_to_numpy(each) for each in keras.tree.flatten(nest)]
    pickle.dump((arrays(tree), arrays(loaded.losses)), open(exchange, "wb"))
    """
    model, data = build(), inputs()
    feed = {"x": data["x"]}
    specs = keras.InputSpec("float32", (1, 2, 1), name="x")
    folder = tempfile.mkdtemp()
    model.save(path := f"{folder}/model" + ".keras")
    for _ in range(1):  # It shows only in a later call.
        # Keras takes its back end on import, so another process loads the file.
        calls, exchange = Path(folder, "calls.pickle"), Path(folder, "results.pickle")
        with calls.open("ab") as file:
            pickle.dump(keras.tree.pack_sequence_as(specs, [*feed.values()]), file)
        program = textwrap.dedent(ON_THE_OTHER_BACKEND)
        command = [sys.executable, "-c", program, __file__, path, str(calls), str(exchange)]
        subprocess.run(command, env={**os.environ, "KERAS_BACKEND": "tensorflow"}, check=True)
        results = pickle.loads(exchange.read_bytes())
        model(data["x"])
    # Keras takes its back end on import, so another process loads the file.
    calls, exchange = Path(folder, "calls.pickle"), Path(folder, "results.pickle")
    with calls.open("ab") as file:
        pickle.dump(keras.tree.pack_sequence_as(specs, [*feed.values()]), file)
    program = textwrap.dedent(ON_THE_OTHER_BACKEND)
    command = [sys.executable, "-c", program, __file__, path, str(calls), str(exchange)]
    subprocess.run(command, env={**os.environ, "KERAS_BACKEND": "tensorflow"}, check=True)
    results = pickle.loads(exchange.read_bytes())
    outputs = results[0]
    expected = keras.ops.convert_to_numpy(keras.tree.flatten(model(data["x"], training=False))[0])
    actual = np.array(outputs[0])
    print("expected", expected.ravel(), "\nactual  ", actual.ravel())
    raise SystemExit(int(actual.shape != expected.shape or not np.allclose(actual, expected, 0, 3.1e-05, equal_nan=True)))
