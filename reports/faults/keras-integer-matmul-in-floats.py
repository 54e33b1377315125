"""keras_to_jax/cpu: values at compare. Exits 1 while the fault is there, and 0 once it is fixed."""

import keras
import numpy as np
from keras import ops


def build():
    x = keras.Input(batch_shape=(1, 2, 2), dtype="int32", name="x")
    y = ops.matmul(x, x)
    return keras.Model(x, {"y": y})


def inputs():
    return {"x": np.array([[[16777217, 3], [-16777219, 2]]], "int32")}


if __name__ == "__main__":
    import os
    import pickle
    import subprocess
    import sys
    import tempfile
    import tensorflow as tf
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
    specs = tf.TensorSpec((1, 2, 2), "int32", "x")
    folder = tempfile.mkdtemp()
    model.save(path := f"{folder}/model" + ".keras")
    # Keras takes its back end on import, so another process loads the file.
    calls, exchange = Path(folder, "calls.pickle"), Path(folder, "results.pickle")
    with calls.open("ab") as file:
        pickle.dump(keras.tree.pack_sequence_as(specs, [*feed.values()]), file)
    program = textwrap.dedent(ON_THE_OTHER_BACKEND)
    command = [sys.executable, "-c", program, __file__, path, str(calls), str(exchange)]
    subprocess.run(command, env={**os.environ, "KERAS_BACKEND": "jax"}, check=True)
    results = pickle.loads(exchange.read_bytes())
    outputs = results[0]
    expected = np.array(tf.nest.flatten(model(data["x"], training=False))[0])
    actual = np.array(outputs[0])
    expected, actual = expected[0, 0, 0], actual[0, 0, 0]
    print("expected", expected.ravel(), "\nactual  ", actual.ravel())
    raise SystemExit(int(not np.array_equal(actual, expected, equal_nan=True)))
