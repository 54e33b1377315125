"""The `pt2` route: Keras' own export of a program for `torch.export`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import keras

from kconform.backends.torch.module import dynamic_axes
from kconform.core.finding import Stage
from kconform.toolchains.torch.run import artifact
from kconform.worker.job import Artifact, Job
from kconform.worker.steps import gives


@gives("path")
def export(model: Any, specs: Any, dynamic: Any, folder: Path) -> str:
    # Without these, Keras fixes each dynamic axis at 1.
    shapes = [(keras.tree.pack_sequence_as(specs, dynamic),)]
    options = {"input_signature": [specs], "dynamic_shapes": shapes, "verbose": False}
    model.export(path := f"{folder}/model.pt2", "torch", **options)
    return path


def pt2(job: Job) -> Artifact:
    model, specs = job.subject.model, job.subject.specs
    dynamic = job.step(Stage.EXPORT, dynamic_axes, specs)
    return artifact(job, job.step(Stage.CONVERT, export, model, specs, dynamic, job.folder))
