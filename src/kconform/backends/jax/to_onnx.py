"""Exports an `.onnx` file through jax2onnx."""

from __future__ import annotations

import jax
import jax2onnx
import numpy as np

from kconform.backends.jax.numbered import flat_function, symbolic_shape
from kconform.core.finding import Stage
from kconform.toolchains.onnx.export import delivered
from kconform.worker.export import numbered
from kconform.worker.job import Artifact, Job


def export(way: str, job: Job) -> Artifact:
    return delivered(job, job.attempt(Stage.CONVERT, _converted, job))


def _converted(job: Job) -> bytes:
    slots = enumerate(job.subject.inputs)
    specs = [jax.ShapeDtypeStruct(symbolic_shape(s, n), np.dtype(s.dtype)) for n, s in slots]
    inputs, outputs = map(sorted, numbered.names_of(job.wanted))
    options = {"opset": job.options["opset"]} if "opset" in job.options else {}
    proto = jax2onnx.to_onnx(
        flat_function(job.subject), specs, input_names=inputs, output_names=outputs, **options
    )
    return bytes(proto.SerializeToString())
