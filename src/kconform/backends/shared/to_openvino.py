"""The `openvino` route: Keras' own export."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import openvino as ov

from kconform.core.finding import Stage
from kconform.toolchains.openvino.run import artifact
from kconform.worker.job import Artifact, Job
from kconform.worker.steps import gives


@gives("ov_model")
def export(model: Any, specs: Any, folder: Path) -> Any:
    model.export(f"{folder}/model.xml", "openvino", verbose=False, input_signature=[specs])
    return ov.Core().read_model(f"{folder}/model.xml")


def openvino(job: Job) -> Artifact:
    subject = job.subject
    return artifact(job, job.step(Stage.CONVERT, export, subject.model, subject.specs, job.folder))
