"""Turns arrays into tensors and back, through Keras."""

from __future__ import annotations

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from kconform.judge.evidence import Array, Slot


def as_tensor(value: Any) -> Any:
    """Keras' layers for text take TensorFlow's strings on every back end."""
    is_text = isinstance(value, np.ndarray) and value.dtype == object
    return tf.constant(value) if is_text else keras.ops.convert_to_tensor(value)


def as_numpy(tensor: Any) -> Array:
    return np.asarray(keras.ops.convert_to_numpy(tensor))


def spec(slot: Slot) -> Any:
    return keras.InputSpec(slot.dtype, slot.shape, name=slot.label)
