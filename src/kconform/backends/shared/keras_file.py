"""The `keras_file` route: Keras saves the model, and loads it again on the same back end."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import keras

from kconform.core.finding import Stage
from kconform.judge.evidence import Array
from kconform.toolchains.keras.convert import Calling, artifact, save
from kconform.worker.job import Artifact, Job
from kconform.worker.steps import gives


@gives("loaded")
def load(path: str, custom_objects: Mapping[str, Any]) -> Any:
    # The file was written a moment ago, by this very program.
    return keras.saving.load_model(path, custom_objects, compile=False, safe_mode=False)


@gives("tree")
def call(loaded: Any, specs: Any, feed: Mapping[Any, Array]) -> Any:
    return loaded(keras.tree.pack_sequence_as(specs, [*feed.values()]), training=False)


@gives("outputs")
def flattened(tree: Any) -> list[Array]:
    return [keras.ops.convert_to_numpy(t) for t in keras.tree.flatten(tree) if t is not None]


@gives("losses")
def losses(loaded: Any) -> list[Array]:
    return [keras.ops.convert_to_numpy(loss) for loss in loaded.losses]


CALLING = Calling(call, flattened, losses)


def keras_file(job: Job) -> Artifact:
    path = job.step(Stage.EXPORT, save, job.subject.model, job.folder, ".keras")
    return artifact(job, job.step(Stage.LOAD, load, path, job.subject.custom_objects), CALLING)
