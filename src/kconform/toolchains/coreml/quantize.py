"""Makes an ML Program smaller: with 8-bit weights, or in float16."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import coremltools as ct

from kconform.core.finding import Stage
from kconform.judge.evidence import Feed
from kconform.toolchains.coreml.convert import converted, input_types
from kconform.toolchains.coreml.run import artifact
from kconform.worker.half_precision import near_overflow
from kconform.worker.job import Artifact, Job, NotApplicable
from kconform.worker.shared_trace import shared_trace
from kconform.worker.steps import gives


@gives("package")
def to_int8(package: str, folder: Path) -> str:
    # Left to itself, it passes over every weight of under 2,048 elements.
    linear = ct.optimize.coreml.OpLinearQuantizerConfig(mode="linear_symmetric", weight_threshold=0)
    config = ct.optimize.coreml.OptimizationConfig(global_config=linear)
    saved = ct.models.MLModel(package, skip_model_load=True)
    ct.optimize.coreml.linear_quantize_weights(saved, config).save(f"{folder}/int8.mlpackage")
    return f"{folder}/int8.mlpackage"


def quantized(job: Job) -> Artifact:
    return artifact(job, with_int8_weights(job, converted(job, shared_trace(job), "FLOAT32")))


def in_half(job: Job, traced: Any, in_floats: str, samples: Iterable[Feed]) -> str:
    """Convert a trace to float16, and return the package's path.

    An op stays in float32 if its values on the samples come near to overflowing float16. They are
    measured on `in_floats`, the float32 package of the same trace.
    """
    wide = artifact(replace(job, device="evaluator"), in_floats)
    assert wide.tensors is not None
    large: set[str] = set()
    for feed in samples:
        tensors = wide.tensors([feed[port.names[0]] for port in wide.inputs])
        large |= near_overflow([*feed.items(), *tensors.items()])
    types = input_types(job, traced, "FLOAT16")
    return job.attempt(Stage.CONVERT, _to_fp16, traced, types, large, job.folder)


def _to_fp16(traced: Any, types: Any, large: Collection[str], folder: Path) -> str:
    def fits(op: Any) -> bool:
        tensors = (*op.get_flattened_inputs(), *op.outputs)
        # `large` has the names of a saved program, which were made into identifiers.
        return not any(re.sub(r"\W", "_", tensor.name) in large for tensor in tensors)

    options = {"convert_to": "mlprogram", "skip_model_load": True}
    precision = ct.transform.FP16ComputePrecision(op_selector=fits)
    model = ct.convert([traced], "tensorflow", types, compute_precision=precision, **options)
    package = f"{folder}/fp16.mlpackage"
    model.save(package)
    return package


def with_int8_weights(job: Job, package: str) -> str:
    if not hasattr(ct, "optimize"):
        raise NotApplicable("coremltools has had linear_quantize_weights only since 7.0")
    return job.shared_step(Stage.CONVERT, to_int8, package, job.folder)
