"""Calls a Keras model the way that the reference is defined: on the CPU, not training."""

from __future__ import annotations

from typing import Any

import numpy as np
import tensorflow as tf

from kconform.judge.evidence import Array
from kconform.worker.gpus import on_cpu


def to_numpy(tensor: Any) -> Array:
    return np.array(tensor)


def call(model: Any, inputs: Any) -> tuple[Any, list[Array]]:
    """The nest of outputs, and the losses."""
    if not tf.executing_eagerly():
        feed = dict(zip(model.inputs, tf.nest.flatten(inputs), strict=True))
        session = tf.compat.v1.keras.backend.get_session()
        outputs, losses = session.run((model.output, model.losses), feed)
    else:
        with on_cpu(model):
            outputs = model(tf.nest.map_structure(tf.constant, inputs), training=False)
            losses = model.losses
    arrays = tf.nest.map_structure(lambda t: None if t is None else to_numpy(t), outputs)
    return arrays, [to_numpy(loss) for loss in losses]
