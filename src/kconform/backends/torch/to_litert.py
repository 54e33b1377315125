"""Exports a `.tflite` through litert-torch, which fixes every size."""

from __future__ import annotations

from typing import Any

import litert_torch

from kconform.backends.torch.module import module_and_examples
from kconform.core.finding import Stage
from kconform.toolchains.litert.export import delivered
from kconform.worker.job import Artifact, Job


def export(way: str, job: Job) -> Artifact:
    flatbuffer = job.attempt(Stage.CONVERT, _converted, job, *module_and_examples(job))
    return delivered(job, flatbuffer)


def _converted(job: Job, module: Any, examples: Any) -> bytes:
    path = job.folder / "converted.tflite"
    litert_torch.convert(module, examples).export(str(path))
    return path.read_bytes()
