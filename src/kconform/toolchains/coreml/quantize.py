"""The route that stores an ML Program's weights as 8-bit integers."""

from __future__ import annotations

from pathlib import Path

import coremltools as ct

from kconform.core.finding import Stage
from kconform.toolchains.coreml.convert import converted
from kconform.toolchains.coreml.run import artifact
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


def with_int8_weights(job: Job, package: str) -> str:
    if not hasattr(ct, "optimize"):
        raise NotApplicable("coremltools has had linear_quantize_weights only since 7.0")
    return job.shared_step(Stage.CONVERT, to_int8, package, job.folder)
