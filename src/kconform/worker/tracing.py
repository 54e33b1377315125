"""A model as a `tf.function` that takes its inputs one by one."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import tensorflow as tf

from kconform.core.finding import Stage
from kconform.worker.job import Job, gives
from kconform.worker.server import progress

if TYPE_CHECKING:
    from kconform.worker.model.subject import Subject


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


def shared_function(job: Job) -> Any:
    """The model as a `tf.function`, already traced."""
    function = job.shared_step(Stage.EXPORT, as_function, job.subject.model, job.subject.specs)
    job.shared_step(Stage.EXPORT, trace, function)
    return function


def shared_trace(job: Job) -> Any:
    return job.shared_step(Stage.EXPORT, trace, shared_function(job))


def routes_trace(subject: Subject) -> Any:
    """That same trace, for work that is no part of a route."""
    return shared_trace(Job(subject, subject.folder, lambda event, **content: progress()))
