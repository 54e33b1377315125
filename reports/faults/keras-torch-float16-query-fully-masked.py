"""keras_to_torch/cpu: values at compare. Exits 1 while the fault is there, and 0 once it is fixed."""

import keras
import numpy as np
from keras import layers


def build():
    x = keras.Input(batch_shape=(1, 2, 4), dtype="float16", name="x")
    x1 = keras.Input(batch_shape=(1, 2, 2), dtype="bool", name="mask")
    y = layers.MultiHeadAttention(dtype="float16", num_heads=2, key_dim=3, attention_axes=(1,))(x, x, attention_mask=x1)
    model = keras.Model([x, x1], {"y": y})
    rng = np.random.default_rng(0)
    for w in model.weights:
        w.assign(rng.uniform(0.5 if "variance" in w.name else -1, 1, w.shape))
    return model


def inputs():
    return {
        "x": np.array([[[0.04727, 1.802, -1.424, 1.795], [-0.7524, -0.3066, 1.311, -0.3633]]], "float16"),
        "mask": np.array([[[False, False], [True, True]]], "bool"),
    }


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
    feed = {"x": data["x"], "mask": data["mask"]}
    specs = [tf.TensorSpec((1, 2, 4), "float16", "x"), tf.TensorSpec((1, 2, 2), "bool", "mask")]
    folder = tempfile.mkdtemp()
    model.save(path := f"{folder}/model" + ".keras")
    # Keras takes its back end on import, so another process loads the file.
    calls, exchange = Path(folder, "calls.pickle"), Path(folder, "results.pickle")
    with calls.open("ab") as file:
        pickle.dump(keras.tree.pack_sequence_as(specs, [*feed.values()]), file)
    program = textwrap.dedent(ON_THE_OTHER_BACKEND)
    command = [sys.executable, "-c", program, __file__, path, str(calls), str(exchange)]
    subprocess.run(command, env={**os.environ, "KERAS_BACKEND": "torch"}, check=True)
    results = pickle.loads(exchange.read_bytes())
    outputs = results[0]
    expected = np.array(tf.nest.flatten(model([data["x"], data["mask"]], training=False))[0])
    actual = np.array(outputs[0])
    print("expected", expected.ravel(), "\nactual  ", actual.ravel())
    raise SystemExit(int(actual.shape != expected.shape or not np.allclose(actual, expected, 0, 0.031, equal_nan=True)))
