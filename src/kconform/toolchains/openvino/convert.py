"""The `openvino` route: from the SavedModel."""

from __future__ import annotations

from typing import Any

import openvino as ov

from kconform.core.finding import Stage
from kconform.toolchains.openvino.run import artifact
from kconform.toolchains.tensorflow.saved_model import shared_export
from kconform.worker.job import Artifact, Job
from kconform.worker.steps import gives


@gives("ov_model")
def convert(saved_model: str) -> Any:
    return ov.convert_model(saved_model)


def openvino(job: Job) -> Artifact:
    return artifact(job, job.step(Stage.CONVERT, convert, shared_export(job)))
