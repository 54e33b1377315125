"""Runs in a worker: converts a case's model as its user would, for `--against`."""

import runpy
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf


def write(source, function, target, image=None, labels=None, half=False):
    keras.backend.clear_session(free_memory=False)
    keras.utils.set_random_seed(0)
    case = runpy.run_path(source)
    if target.endswith(".npz"):
        np.savez(target, **case[function]())
        return
    model = case[function]()
    specs = tf.nest.map_structure(lambda t: tf.TensorSpec(t.shape, t.dtype, t.name), model.input)
    traced = tf.function(lambda x: model(x, training=False), input_signature=[specs])
    if target.endswith(".onnx"):
        import tf2onnx

        tf2onnx.convert.from_function(traced, [specs], output_path=target)
    elif target.endswith(".mlpackage"):
        import coremltools as ct

        ct.convert(
            [traced.get_concrete_function()],
            "tensorflow",
            inputs=image and [ct.ImageType(specs.name, tuple(specs.shape), **image)],
            classifier_config=labels and ct.ClassifierConfig(labels),
            compute_precision=ct.precision.FLOAT16 if half else ct.precision.FLOAT32,
            skip_model_load=True,
        ).save(target)
    elif target.endswith(".tflite"):
        model.export(f"{target}.exported")
        converter = tf.lite.TFLiteConverter.from_saved_model(f"{target}.exported")
        Path(target).write_bytes(converter.convert())
    else:
        model.export(target, input_signature=[specs])
