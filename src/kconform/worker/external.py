"""A route that another package adds through the `kconform.routes` entry point."""

from __future__ import annotations

import pkgutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from kconform.core.errors import InputError
from kconform.core.finding import Stage
from kconform.judge.evidence import Answer, Array, Port
from kconform.worker.job import Artifact, Job
from kconform.worker.steps import gives


@gives("converted")
def convert(target: str, model: Any, specs: Any, folder: Path) -> Any:
    return pkgutil.resolve_name(target)(model, specs, Path(folder))


@gives("outputs")
def call(converted: Callable[..., Any], feed: Mapping[str, Array]) -> Any:
    return converted(feed)


@gives("names")
def names(feed: Mapping[str, Array], outputs: Mapping[str, Array]) -> Any:
    return {"inputs": [*feed], "outputs": [*outputs]}


def external(target: str, job: Job) -> Artifact:
    """Convert the model with the function that `target` names, and return the artifact."""
    subject = job.subject
    converted = job.step(Stage.CONVERT, convert, target, subject.model, subject.specs, job.folder)
    if not callable(converted):
        raise InputError(f"{target} must return a function")
    inputs = [slot.label for slot in subject.inputs]

    def run(arrays: Sequence[Array]) -> Answer:
        feed = dict(zip(inputs, arrays, strict=True))
        outputs = job.step(Stage.RUN, call, converted, feed)
        if not isinstance(outputs, Mapping):
            kind = type(outputs).__name__
            raise InputError(f"the function from {target} must return a dict of arrays, not {kind}")
        keys = job.view(names, feed, outputs)["outputs"]
        return Answer([Port((str(key),), np.asarray(outputs[key]), key=key) for key in keys])

    return Artifact([Port((name,)) for name in inputs], None, run)
