"""Exports a `.tflite` through jax2tf, with the weights as constants and without gradients."""

from __future__ import annotations

from typing import Any

import tensorflow as tf
from jax.experimental import jax2tf

from kconform.backends.jax.numbered import flat_function, symbolic_shape
from kconform.core.finding import Stage
from kconform.toolchains.litert.convert import convert
from kconform.toolchains.litert.export import delivered
from kconform.worker.export import numbered
from kconform.worker.job import Artifact, Job


def export(way: str, job: Job) -> Artifact:
    saved_model = job.attempt(Stage.EXPORT, _saved, job)
    return delivered(job, job.attempt(Stage.CONVERT, convert, saved_model))


def _saved(job: Job) -> str:
    slots = job.subject.inputs
    inputs, outputs = map(sorted, numbered.names_of(job.wanted))
    shapes = [", ".join(map(str, symbolic_shape(slot, n))) for n, slot in enumerate(slots)]
    flat = jax2tf.convert(
        flat_function(job.subject), polymorphic_shapes=shapes, with_gradient=False
    )

    def call(*tensors: Any) -> dict[str, Any]:
        return dict(zip(outputs, flat(*tensors), strict=True))

    specs = [tf.TensorSpec(s.shape, s.dtype, name) for s, name in zip(slots, inputs, strict=True)]
    traced = tf.function(call, input_signature=specs, autograph=False).get_concrete_function()
    return numbered.save(traced, job.subject.owner, job.folder)
