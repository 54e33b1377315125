"""Exports OpenVINO's files from a traced module."""

from __future__ import annotations

from typing import Any

import openvino as ov

from kconform.backends.torch.module import module_and_examples, trace
from kconform.core.finding import Stage
from kconform.toolchains.openvino.export import delivered
from kconform.worker.export import numbered
from kconform.worker.job import Artifact, Job


def export(way: str, job: Job) -> Artifact:
    return delivered(job, job.attempt(Stage.CONVERT, _converted, job, *module_and_examples(job)))


def _converted(job: Job, module: Any, examples: Any) -> Any:
    shapes = [[-1 if n is None else n for n in slot.shape or ()] for slot in job.subject.inputs]
    traced = trace(module, examples)
    model = ov.convert_model(traced, example_input=examples, input=[*map(ov.PartialShape, shapes)])
    inputs, outputs = map(sorted, numbered.names_of(job.wanted))
    for port, name in zip([*model.inputs, *model.outputs], [*inputs, *outputs], strict=True):
        port.get_tensor().add_names({name})
    return model
