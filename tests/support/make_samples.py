"""Writes saved models and converted artifacts into the current folder, as users would make them."""

import functools
import io
import os
import re
import shutil
import sys
import zipfile
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"

import coremltools as ct
import h5py
import keras
import numpy as np
import onnx
import openvino as ov
import tensorflow as tf
import tf2onnx
import tf_keras
from tensorflow.core.protobuf import saved_model_pb2
from tf_keras.protobuf import saved_metadata_pb2

OWN_LAYERS = """\
import keras


class Doubler(keras.layers.Layer):
    def call(self, x):
        return x * 2
"""


def model_of(library, layer, shape=(10,), seed=0):
    x = library.Input(shape, name="x")
    model = library.Model(x, {"y": layer(x)})
    rng = np.random.default_rng(seed)
    model.set_weights([rng.uniform(-1, 1, w.shape) for w in model.weights])
    return model


def convert(model, stem, shape):
    spec = tf.TensorSpec(shape, name="x")
    function = tf.function(lambda x: model(x), input_signature=[spec])
    tf2onnx.convert.from_function(function, [spec], output_path=f"{stem}.onnx")
    model.export(f"{stem}_exported", input_signature=[spec])
    converter = tf.lite.TFLiteConverter.from_saved_model(f"{stem}_exported", ["serving_default"])
    Path(f"{stem}.tflite").write_bytes(converter.convert())
    traced = function.get_concrete_function()
    ct.convert([traced], "tensorflow", skip_model_load=True).save(f"{stem}.mlpackage")


class Loop(keras.layers.Layer):
    def call(self, x):
        return tf.while_loop(lambda i, h: i < 3, lambda i, h: (i + 1, tf.sin(h)), (0, x))[1]


Path("own_layers.py").write_text(OWN_LAYERS)
sys.path.insert(0, ".")
own_layers = __import__("own_layers")
dense = model_of(keras, keras.layers.Dense(5, "sigmoid"))
models = {
    "dense": dense,
    "other_weights": model_of(keras, keras.layers.Dense(5, "sigmoid"), seed=1),
    "custom": model_of(keras, own_layers.Doubler()),
    "lambda": model_of(keras, keras.layers.Lambda(lambda x: x * 2, output_shape=(10,))),
    "old": model_of(tf_keras, tf_keras.layers.Dense(5)),
}
for name, model in models.items():
    model.save(f"{name}.keras")
    model.save(f"{name}.h5")
models["old"].save("old_saved_model")
model_of(tf_keras, tf_keras.layers.Lambda(lambda x: x * 2)).save("old_lambda")

convert(dense, "one_row", (1, 10))
convert(dense, "dense", (None, 10))
convert(model_of(keras, Loop()), "loop", (1, 10))
convert(
    model_of(keras, keras.layers.Conv2D(4, 3, 2, activation="relu"), (8, 8, 3)),
    "conv",
    (1, 8, 8, 3),
)
shutil.move("dense_exported", "exported")
ov.save_model(ov.convert_model("exported"), "dense.xml")
external = {"save_as_external_data": True, "location": "external.data", "size_threshold": 0}
onnx.save(onnx.load("dense.onnx"), "external.onnx", **external)


def rewritten(source, target, member, change):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        for name in old.namelist():
            new.writestr(name, change(old.read(name)) if name == member else old.read(name))


def as_on_windows(data):
    with h5py.File(file := io.BytesIO(data), "r+") as weights:
        for name in list(weights["layers"]):
            weights.move(f"layers/{name}", f"layers\\{name}")
        del weights["layers"]
    return file.getvalue()


def without_metadata(source, target):
    """As Keras wrote a SavedModel before it had keras_metadata.pb."""
    folder = Path(shutil.copytree(source, target))
    saved = saved_model_pb2.SavedModel.FromString((folder / "saved_model.pb").read_bytes())
    metadata = (folder / "keras_metadata.pb").read_bytes()
    for node in saved_metadata_pb2.SavedMetadata.FromString(metadata).nodes:
        owner = saved.meta_graphs[0].object_graph_def.nodes[node.node_id]
        owner.user_object.metadata = node.metadata
    (folder / "saved_model.pb").write_bytes(saved.SerializeToString())
    for name in ("keras_metadata.pb", "fingerprint.pb"):
        (folder / name).unlink()


class Writer(tf_keras.layers.Layer):
    def call(self, x):
        tf.io.write_file(str(Path("written").absolute()), "by the model")
        return x * 2


model_of(keras, keras.layers.SimpleRNN(2, unroll=True), (3, 2)).save("rnn.keras")
for stem, name in (("early", b'"OrthogonalInitializer"'), ("gone", b'"Gone"')):
    rename = functools.partial(re.sub, b'"Orthogonal"', name)
    rewritten("rnn.keras", "renamed.keras", "config.json", rename)
    version = functools.partial(re.sub, keras.__version__.encode(), b"3.2.1")
    rewritten("renamed.keras", f"{stem}.keras", "metadata.json", version)
rewritten("old.keras", "windows.keras", "model.weights.h5", as_on_windows)
without_metadata("old_saved_model", "no_metadata")
without_metadata("old_lambda", "no_metadata_lambda")
model_of(tf_keras, Writer()).save("writer")
Path("written").unlink(missing_ok=True)
