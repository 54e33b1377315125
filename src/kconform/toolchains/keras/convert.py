"""The `keras_file`, `h5` and `config` routes: Keras saves the model and loads it again."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from kconform.core.finding import Stage
from kconform.judge.evidence import Answer, Array, Port, Slot
from kconform.worker.job import Artifact, Job, NotApplicable
from kconform.worker.model import interface
from kconform.worker.steps import gives


@gives("path")
def save(model: Any, folder: Path, suffix: str) -> str:
    model.save(path := f"{folder}/model" + suffix)
    return path


@gives("path")
def save_as_zip(model: Any, folder: Path, suffix: str) -> str:
    model.save(path := f"{folder}/model" + suffix, save_format="keras_v3")
    return path


@gives("loaded")
def load(path: str, custom_objects: Mapping[str, Any]) -> Any:
    # The file was written a moment ago, by this very process.
    return tf.keras.models.load_model(path, custom_objects, compile=False, safe_mode=False)


@gives("loaded")
def load_keras_2_h5(path: str, custom_objects: Mapping[str, Any]) -> Any:
    return tf.keras.models.load_model(path, custom_objects, compile=False)


@gives("saved")
def to_config(model: Any) -> tuple[str, list[Array]]:
    return model.to_json(), model.get_weights()


@gives("loaded")
def from_config(saved: tuple[str, list[Array]], custom_objects: Mapping[str, Any]) -> Any:
    if hasattr(tf.keras, "config"):
        tf.keras.config.enable_unsafe_deserialization()
    loaded = tf.keras.models.model_from_json(saved[0], custom_objects)
    loaded.set_weights(saved[1])
    return loaded


@gives("tree")
def call(loaded: Any, specs: Any, feed: Mapping[Any, Array]) -> Any:
    tensors = [tf.constant(value) for value in feed.values()]
    return loaded(tf.nest.pack_sequence_as(specs, tensors), training=False)


@gives("outputs")
def flattened(tree: Any) -> list[Array]:
    return [np.array(tensor) for tensor in tf.nest.flatten(tree) if tensor is not None]


@gives("losses")
def losses(loaded: Any) -> list[Array]:
    return [np.array(loss) for loss in loaded.losses]


@gives("names")
def names(loaded: Any, tree: Any) -> Any:
    outputs = [*tree] if isinstance(tree, dict) else getattr(loaded, "output_names", None) or []
    return {"inputs": [t.name for t in getattr(loaded, "inputs", None) or []], "outputs": outputs}


def keras_file(job: Job) -> Artifact:
    release = tuple(map(int, tf.__version__.split(".")[:2]))
    if release < (2, 12):
        raise NotApplicable("the .keras format came with Keras 2.12")
    # Unless it is told otherwise, 2.12 writes HDF5 under that suffix.
    return _round_trip(job, ".keras", load, save_as_zip if release == (2, 12) else save)


def h5(job: Job) -> Artifact:
    if job.subject.symbolic is None:
        raise NotApplicable("the HDF5 format does not hold subclassed models")
    return _round_trip(job, ".h5", load if job.subject.case.keras == 3 else load_keras_2_h5)


def config(job: Job) -> Artifact:
    saved = job.step(Stage.EXPORT, to_config, job.subject.model)
    return artifact(job, job.step(Stage.LOAD, from_config, saved, job.subject.custom_objects))


def _round_trip(job: Job, suffix: str, loader: Any, saver: Any = save) -> Artifact:
    path = job.step(Stage.EXPORT, saver, job.subject.model, job.folder, suffix)
    return artifact(job, job.step(Stage.LOAD, loader, path, job.subject.custom_objects))


class Calling(NamedTuple):
    """The steps that call a loaded model, and that turn what it gives into arrays."""

    call: Callable[..., Any]
    flattened: Callable[..., Any]
    losses: Callable[..., Any]


_ON_TENSORFLOW = Calling(call, flattened, losses)


def artifact(job: Job, loaded: Any, steps: Calling = _ON_TENSORFLOW) -> Artifact:
    subject = job.subject
    inputs, outputs = interface.symbolic(loaded) or (None, None)

    def run(arrays: Sequence[Array]) -> Answer:
        # Called as the original was, since that is what a program that loads it will do.
        tree = job.step(Stage.RUN, steps.call, loaded, subject.specs, dict(enumerate(arrays)))
        values = job.step(Stage.RUN, steps.flattened, tree)
        job.record(names, loaded, tree, optional=True)
        slots = enumerate(interface.output_slots(interface.with_leaves(tree, values), outputs))
        job.record(steps.losses, loaded, optional=True)
        penalties = job.attempt(Stage.RUN, steps.losses, loaded)
        return Answer([Port(_names(slot), values[i], key=i) for i, slot in slots], penalties)

    taken = subject.inputs if inputs is None else interface.input_slots(inputs)
    declared = None if outputs is None else interface.output_slots(outputs, outputs)
    return Artifact(
        [Port((slot.label, *slot.promised)) for slot in taken],
        None if declared is None else [Port(_names(slot)) for slot in declared],
        run,
    )


def _names(slot: Slot) -> tuple[str, ...]:
    return slot.promised or (slot.label,)
