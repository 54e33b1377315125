"""tff_functional/cpu: losses at compare. Exits 1 while the fault is there, and 0 once it is fixed."""

import os

os.environ.setdefault("TF_USE_LEGACY_KERAS", "1")

from tensorflow import keras
import numpy as np
from tensorflow.keras import layers

KERAS = 2


def build():
    x = keras.Input((3,), name="x")
    layer = layers.Dense(units=2, kernel_regularizer=keras.regularizers.L2(l2=9.999999747378752e-05))
    y = layer(x)
    model = keras.Model(x, y)
    layer.set_weights([np.array([[0.27392337, -0.46042657], [-0.918053, -0.96694475], [0.6265405, 0.82551116]], "float32"), np.array([0.21327156, 0.4589931], "float32")])
    return model


def inputs():
    return {"x": np.array([[0.02364325, 0.90092736, -0.71168077], [0.8972989, -0.37633708, -0.1533471]], "float32")}


if __name__ == "__main__":
    import contextlib
    import fcntl
    import os
    import shutil
    import signal
    import socket
    import struct
    import subprocess
    import sys

    def loopback_up():
        with socket.socket() as handle:
            fcntl.ioctl(handle, 0x8914, struct.pack("16sH22x", b"lo", 1))  # SIOCSIFFLAGS, IFF_UP

    UNSHARE = ["unshare", "-rnpf", "--kill-child"]

    def isolate():
        """The toolchain listens on every interface, so start again in a private network."""
        os.environ["no_grpc_proxy"] = "localhost"  # noqa: SIM112
        if "--isolated" in sys.argv:
            loopback_up()
        elif "--exposed" not in sys.argv:
            again = [sys.executable, sys.argv[0]]
            if shutil.which(UNSHARE[0]) and subprocess.call([*UNSHARE, "true"]) == 0:
                os.execvp(UNSHARE[0], [*UNSHARE, *again, "--isolated"])
            if "--allow-listening" not in sys.argv:
                print("cannot tell: it needs a private network, or --allow-listening to open its port")
                raise SystemExit(2)
            child = subprocess.Popen([*again, "--exposed"], start_new_session=True)
            try:
                raise SystemExit(child.wait())
            finally:
                with contextlib.suppress(OSError):
                    os.killpg(child.pid, signal.SIGKILL)

    isolate()

    import tensorflow as tf
    import tensorflow_federated as tff

    def floats(outputs):
        kept = [y for y in tf.nest.flatten(outputs) if y.dtype.is_floating]
        return tf.concat([tf.reshape(tf.cast(y, "float32"), [-1]) for y in kept], 0)
    RATE = 64.0
    class SquaredError(tf.keras.losses.Loss):  # type: ignore[misc]
        def __call__(self, y_true, y_pred, sample_weight = None):
            return tf.reduce_mean(tf.square(floats(y_pred) - y_true)) / RATE
    def back_to_eager(model):
        """Making a layer in a graph turns its class into a TF 1 class, until one is made outside."""
        tf.keras.models.clone_model(model)
    def keras_step(model, clients, without = ()):
        """The trainable weights after one step of SGD on each batch, averaged by batch size."""
        rows = [len(tf.nest.flatten(x)[0]) for x, _ in clients]
        weights = [tf.identity(w) for w in model.trainable_weights]
        for client, (x, labels) in enumerate(clients):
            with tf.GradientTape() as tape:
                outputs = model(tf.nest.map_structure(tf.constant, x), training=True)
                penalties = [tf.reduce_sum(p) for i, p in enumerate(model.losses) if i not in without]
                loss = SquaredError()(labels, outputs) + sum(tf.cast(p, "float32") for p in penalties)
            slopes = tape.gradient(loss, model.trainable_weights, unconnected_gradients="zero")
            rate = RATE * rows[client] / sum(rows)
            weights = [w - rate * tf.convert_to_tensor(slopes[i]) for i, w in enumerate(weights)]
        return weights
    model, data = build(), inputs()
    feed = {"x": data["x"]}
    specs = tf.TensorSpec((None, 3), "float32", "x")
    # Where the batch is dynamic the second has one more row, and so more say in the average.
    more = [int(spec.shape[0] is None) for spec in tf.nest.flatten(specs)]
    first = tuple(feed.values())
    second = tuple(np.concatenate([first[i][::-1], first[i][:n]]) for i, n in enumerate(more))
    batches = [x if len(x) > 1 else x[0] for x in (first, second)]
    sizes = [len(floats(model(x, training=False))) for x in batches]
    rng = np.random.default_rng(0)
    clients = [(x, rng.uniform(-1, 1, sizes[i]).astype("float32")) for i, x in enumerate(batches)]
    x = tuple(tf.TensorSpec(spec.shape, spec.dtype) for spec in tf.nest.flatten(specs))
    batch = x if len(x) > 1 else x[0], tf.TensorSpec([None])
    learner = tff.learning.models.functional_model_from_keras(model, SquaredError(), batch)
    sgd = tff.learning.optimizers.build_sgdm(RATE)
    process = tff.learning.algorithms.build_weighted_fed_avg(learner, client_optimizer_fn=sgd)
    state = process.initialize()
    result = process.next(state, [tf.data.Dataset.from_tensors(each) for each in clients])
    trainable = process.get_model_weights(result.state).trainable
    trained = [np.array(trainable[i]) for i in [0, 1]]
    back_to_eager(model)
    pairs = [(w.numpy(), trained[i]) for i, w in enumerate(keras_step(model, clients))]
    expected, actual = pairs[0]
    print("expected", expected.ravel(), "\nactual  ", actual.ravel())
    raise SystemExit(int(actual.shape != expected.shape or not np.allclose(actual, expected, 0, 9.2e-06, equal_nan=True)))
