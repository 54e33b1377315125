"""A model as a `tf.function` that takes its inputs one by one."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from kconform.worker.steps import gives


@gives("function")
def as_function(model: Any, specs: Any) -> Any:
    def call(*inputs: Any) -> Any:
        return model(tf.nest.pack_sequence_as(specs, inputs), training=False)

    return tf.function(call, input_signature=tf.nest.flatten(specs))


@gives("function")
def as_compiled_function(model: Any, specs: Any) -> Any:
    def call(*inputs: Any) -> Any:
        return model(tf.nest.pack_sequence_as(specs, inputs), training=False)

    return tf.function(call, input_signature=tf.nest.flatten(specs), jit_compile=True)


@gives("function")
def with_losses(model: Any, specs: Any) -> Any:
    def call(*inputs: Any) -> Any:
        outputs = model(tf.nest.pack_sequence_as(specs, inputs), training=False)
        return outputs, list(model.losses)

    return tf.function(call, input_signature=tf.nest.flatten(specs))


@gives("traced")
def trace(function: Any) -> Any:
    return function.get_concrete_function()
