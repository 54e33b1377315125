"""The precisions that an artifact can compute in. Each has its own allowance."""

from __future__ import annotations

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Precision:
    name: str
    #: `module:class` of the hook that adds its rounding noise to a run of the reference.
    noise: str
    #: Results below this may be flushed to zero, whatever their dtype.
    smallest: float = 0.0
    #: The largest value that it can hold. A finding mentions it if the model goes past that.
    largest: float = math.inf
    #: The numbers of noisy runs to try before the full allowance is measured. Most results pass on
    #: these already.
    preview_runs: tuple[int, ...] = ()
    #: For a file with only some constants in float16: the bytes of their distinct values.
    half_values: bytes = b""
    #: The relative size of a rounding step, for a model that has no trace to add noise to.
    epsilon: float = 2.0**-23


FP32 = Precision("fp32", "kconform.worker.reference.half_noise:MixedNoise", preview_runs=(1, 3))
SHADER = Precision(
    "shader",
    "kconform.worker.reference.shader_noise:ShaderNoise",
    preview_runs=(3,),
    epsilon=2.0**-14,
)
FP16 = Precision(
    "fp16", "kconform.worker.reference.half_noise:HalfNoise", 2.0**-14, 65504.0, epsilon=2.0**-10
)
PRECISIONS = (FP32, SHADER, FP16)
