"""Loads a `.pt2` file, and calls it as the model was called."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import keras
import torch

from kconform.core.finding import Stage
from kconform.judge.evidence import Answer, Array, Port
from kconform.worker.job import Artifact, Job
from kconform.worker.model import interface
from kconform.worker.steps import gives


@gives("program")
def load(path: str) -> Any:
    return torch.export.load(path).module()


@gives("tree")
def call(program: Any, specs: Any, feed: Mapping[Any, Array]) -> Any:
    tensors = [torch.as_tensor(value) for value in feed.values()]
    return program(keras.tree.pack_sequence_as(specs, tensors))


@gives("outputs")
def flattened(tree: Any) -> list[Array]:
    return [keras.ops.convert_to_numpy(t) for t in keras.tree.flatten(tree) if t is not None]


def artifact(job: Job, path: str) -> Artifact:
    """Load an exported program. It uses Python's containers, so its only names are dict keys."""
    subject, program = job.subject, job.step(Stage.LOAD, load, path)

    def run(arrays: Sequence[Array]) -> Answer:
        tree = job.step(Stage.RUN, call, program, subject.specs, dict(enumerate(arrays)))
        values = job.step(Stage.RUN, flattened, tree)
        slots = interface.output_slots(interface.with_leaves(tree, values))
        return Answer(
            [Port(s.promised or (s.label,), values[i], key=i) for i, s in enumerate(slots)]
        )

    return Artifact([Port((slot.label,)) for slot in subject.inputs], None, run, has_names=False)
