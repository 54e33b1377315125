"""The LiteRT routes: four ways to a flatbuffer."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import tensorflow as tf

from kconform.core.finding import Stage
from kconform.toolchains.litert.run import artifact
from kconform.toolchains.tensorflow.saved_model import shared_export
from kconform.worker.job import Artifact, Job, require_keras_3
from kconform.worker.shared_trace import shared_trace
from kconform.worker.steps import gives


@gives("flatbuffer")
def convert(saved_model: str) -> Any:
    return tf.lite.TFLiteConverter.from_saved_model(saved_model, ["serving_default"]).convert()


@gives("flatbuffer")
def from_keras(model: Any) -> Any:
    return tf.lite.TFLiteConverter.from_keras_model(model).convert()


@gives("flatbuffer")
def from_function(traced: Any, model: Any) -> Any:
    return tf.lite.TFLiteConverter.from_concrete_functions([traced], model).convert()


@gives("flatbuffer")
def export(model: Any, specs: Any, folder: Path) -> bytes:
    model.export(f"{folder}/model.tflite", format="litert", input_signature=[specs])
    return Path(folder, "model.tflite").read_bytes()


def litert(job: Job) -> Artifact:
    return artifact(job, job.shared_step(Stage.CONVERT, convert, shared_export(job)))


def litert_keras(job: Job) -> Artifact:
    return artifact(job, job.shared_step(Stage.CONVERT, from_keras, job.subject.model))


def litert_function(job: Job) -> Artifact:
    traced = shared_trace(job)
    return artifact(job, job.shared_step(Stage.CONVERT, from_function, traced, job.subject.model))


def litert_export(job: Job) -> Artifact:
    subject = job.subject
    require_keras_3(job)
    flatbuffer = job.shared_step(Stage.CONVERT, export, subject.model, subject.specs, job.folder)
    return artifact(job, flatbuffer)
