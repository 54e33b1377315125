"""The `saved_model` route: `model.export`, then the serving signature."""

from __future__ import annotations

import keyword
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from kconform.core.errors import InputError
from kconform.core.finding import Stage
from kconform.judge.binding import signature_order
from kconform.judge.evidence import Answer, Array, Port
from kconform.toolchains.tensorflow.functions import count_loops
from kconform.toolchains.tensorflow.run import placed
from kconform.worker.against import adapted
from kconform.worker.job import Artifact, Job
from kconform.worker.messages import reading
from kconform.worker.steps import gives


@gives("saved_model")
def export(model: Any, folder: Path) -> str:
    model.export(saved_model := f"{folder}/saved_model")
    return saved_model


@gives("saved_model")
def export_with_signature(model: Any, specs: Any, folder: Path) -> str:
    model.export(saved_model := f"{folder}/saved_model", input_signature=[specs])
    return saved_model


@gives("saved_model")
def export_keras_2_with_signature(model: Any, specs: Any, folder: Path) -> str:
    archive = tf.keras.export.ExportArchive()
    archive.track(model)
    archive.add_endpoint("serve", model.__call__, input_signature=[specs])
    archive.write_out(saved_model := f"{folder}/saved_model")
    return saved_model


@gives("saved_model")
def save_with_signature(model: Any, specs: Any, folder: Path) -> str:
    serve = tf.function(lambda inputs: model(inputs, training=False), input_signature=[specs])
    tf.saved_model.save(model, saved_model := f"{folder}/saved_model", serve)
    return saved_model


@gives("saved_model")
def save(model: Any, folder: Path) -> str:
    model.save(saved_model := f"{folder}/saved_model", save_format="tf")
    return saved_model


@gives("loaded")
def load(saved_model: str) -> Any:
    return tf.saved_model.load(saved_model)


@gives("signature")
def serving(loaded: Any, key: str) -> Any:
    return loaded.signatures[key]


@gives("outputs")
def call(signature: Any, feed: Mapping[str, Array]) -> Any:
    return signature(**{name: tf.constant(value) for name, value in feed.items()})


@gives("names")
def names(signature: Any) -> Any:
    inputs = [spec.name for spec in signature.structured_input_signature[1].values()]
    return {"inputs": inputs, "outputs": [*signature.structured_outputs]}


@gives("loops")
def loops(signature: Any) -> int:
    return count_loops(signature.graph.as_graph_def())


def shared_export(job: Job) -> str:
    """Export the model as a SavedModel, once for all routes, and return its path.

    A signature is passed unless the plain export gives the right one. That export makes every batch
    axis dynamic, and does not name the inputs of a subclassed model.
    """
    subject = job.subject
    dynamic = all(slot.shape and slot.shape[0] is None for slot in subject.inputs)
    plain, with_signature = export, export_with_signature
    if not hasattr(subject.model, "export"):
        # Before Keras 2.12.
        plain, with_signature = save, save_with_signature
    elif subject.case.keras == 2:
        with_signature = export_keras_2_with_signature
    if subject.symbolic and dynamic and not subject.case.setup.shapes:
        return job.shared_step(Stage.EXPORT, plain, subject.model, job.folder)
    model, specs = subject.model, subject.specs
    return job.shared_step(Stage.EXPORT, with_signature, model, specs, job.folder)


def _input_name(key: str, name: str) -> str:
    """Return an input's name, given its key in the signature and the name in its spec.

    The key is preferred, since the spec's name may have lost its case. But a name that is no valid
    Python argument is respelled in the key, so then the spec's name is used.
    """
    return key if name.isidentifier() and not keyword.iskeyword(name) else name


def saved_model(job: Job) -> Artifact:
    return artifact(job, shared_export(job))


def from_file(path: str, job: Job) -> Artifact:
    with reading(path):
        signatures = load(path).signatures
    if not signatures:
        raise InputError(f"{path} has no signature to call; write it with model.export()")
    return adapted(job.subject.inputs, artifact(job, path))


def artifact(job: Job, path: str) -> Artifact:
    loaded = job.step(Stage.LOAD, load, path)
    keys = [*loaded.signatures]
    key = "serving_default" if "serving_default" in keys or not keys else keys[0]
    signature = job.step(Stage.LOAD, serving, loaded, key)
    keyed = sorted(signature.structured_input_signature[1].items())
    specs = {_input_name(key, spec.name or key): spec for key, spec in keyed}
    outputs = signature_order(job.view(names, signature)["outputs"])

    def run(arrays: Sequence[Array]) -> Answer:
        # The signature does not keep its variables alive; `loaded` does.
        assert loaded is not None
        values = job.step(Stage.RUN, call, signature, dict(zip(specs, arrays, strict=True)))
        return Answer([Port((name,), np.array(values[name]), key=name) for name in outputs])

    inputs = [
        Port((name,), shape=None if s.shape.rank is None else tuple(s.shape), dtype=s.dtype.name)
        for name, s in specs.items()
    ]
    ports = [Port((name,), key=name) for name in outputs]
    return placed(job, Artifact(inputs, ports, run, job.view(loops, signature)))
