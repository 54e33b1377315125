"""Keras on TensorFlow. The toolchains declare most of its routes."""

from kconform.backends.declaring import loaded_elsewhere
from kconform.core.backend_record import Backend

BACKEND = Backend(
    "tensorflow",
    "TensorFlow",
    __name__,
    routes=tuple(loaded_elsewhere("tensorflow")),
    traces=True,
    script_import="import tensorflow as tf",
    script_output="np.array(tf.nest.flatten({call})[{number}])",
    script_spec='tf.TensorSpec({shape}, "{dtype}", {name})',
    script_seed="tf.keras.utils.set_random_seed(0)",
)
