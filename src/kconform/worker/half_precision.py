"""Decides what float16 can hold, and how far an artifact's use of it widens the allowance."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from kconform.core.options import QUANTIZE
from kconform.core.precision import FP16, Precision
from kconform.judge.evidence import Reference
from kconform.worker.job import Artifact, Job

#: Leaves room for the square of an input that is four times as large as the samples.
_LARGEST = FP16.largest / 16


def near_overflow(tensors: Iterable[tuple[str, Any]]) -> set[str]:
    """Return the names of the float32 tensors that are too large to be put in float16."""
    return {
        name
        for name, value in tensors
        if getattr(value, "dtype", None) == np.float32
        and np.max(np.abs(value), initial=0, where=np.isfinite(value)) > _LARGEST
    }


def precision_of(artifact: Artifact, reference: Reference, job: Job) -> Precision:
    """Return the precision by which to judge the artifact.

    It is FP16 for a file that is in float16 as a whole. In any other file, only the weights that it
    holds in float16 may be rounded to float16.
    """
    halves = artifact.halves
    if halves is None or artifact.precision is FP16:
        return artifact.precision
    float_outputs = {slot.dtype for slot in reference.outputs if "float" in (slot.dtype or "")}
    if job.options.get(QUANTIZE) == "fp16" or float_outputs == {"float16"}:
        return FP16
    if halves.count - _weights_in_half(job.subject.owner) > halves.wide_count:
        return FP16
    if not halves.count:
        return artifact.precision
    values = np.unique(np.concatenate([each.ravel() for each in halves.read()]))
    return replace(artifact.precision, half_values=values.tobytes())


def _weights_in_half(model: Any) -> int:
    """Count the weights of the layers that Keras itself computes in float16."""
    layers = (layer for layer in model._flatten_layers() if layer.compute_dtype == "float16")
    weights = {id(weight): weight for layer in layers for weight in layer.weights}
    return sum(math.prod(weight.shape) for weight in weights.values())
