"""The trace that most routes start from. It is made once for each model."""

from __future__ import annotations

from typing import Any

from kconform.core.finding import Stage
from kconform.worker.job import Job
from kconform.worker.tracing import as_function, trace


def shared_function(job: Job) -> Any:
    """Return the model as a `tf.function` that is already traced."""
    function = job.shared_step(Stage.EXPORT, as_function, job.subject.model, job.subject.specs)
    job.shared_step(Stage.EXPORT, trace, function)
    return function


def shared_trace(job: Job) -> Any:
    return job.shared_step(Stage.EXPORT, trace, shared_function(job))
