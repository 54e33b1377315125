"""The `concrete` and `xla` routes: a traced `tf.function`, called directly."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from kconform.core.finding import Stage
from kconform.judge.evidence import Answer, Array, Port
from kconform.toolchains.tensorflow.run import placed
from kconform.worker.job import Artifact, Job
from kconform.worker.model import interface
from kconform.worker.shared_trace import shared_trace
from kconform.worker.steps import gives
from kconform.worker.tracing import as_compiled_function, trace


@gives("outputs")
def call(traced: Any, feed: Mapping[str, Array]) -> Any:
    return tf.nest.flatten(traced(*[tf.constant(value) for value in feed.values()]))


@gives("names")
def names(traced: Any) -> Any:
    keys = [*traced.structured_outputs] if isinstance(traced.structured_outputs, dict) else []
    outputs = keys or [tensor.name for tensor in traced.outputs]
    return {"inputs": [tensor.op.name for tensor in traced.inputs], "outputs": outputs}


def count_loops(graph_def: Any) -> int:
    bodies = [graph_def.node, *(function.node_def for function in graph_def.library.function)]
    kinds = ("While", "StatelessWhile", "LoopCond")
    return sum(node.op in kinds for body in bodies for node in body)


@gives("loops")
def loops(traced: Any) -> int:
    return count_loops(traced.graph.as_graph_def())


def concrete(job: Job) -> Artifact:
    traced = shared_trace(job)
    return placed(job, _artifact(job, traced, job.view(loops, traced)))


def xla(job: Job) -> Artifact:
    function = job.step(Stage.EXPORT, as_compiled_function, job.subject.model, job.subject.specs)
    return placed(job, _artifact(job, job.step(Stage.EXPORT, trace, function), None), compiled=True)


def _artifact(job: Job, traced: Any, loop_count: int | None) -> Artifact:
    # A caller gets dict keys back. Any other output has only its tensor's name.
    slots = interface.output_slots(traced.structured_outputs)
    outputs = [slot.promised or (t.name,) for slot, t in zip(slots, traced.outputs, strict=False)]
    inputs = job.view(names, traced)["inputs"][: len(job.subject.inputs)]

    def run(arrays: Sequence[Array]) -> Answer:
        feed = dict(zip(inputs, arrays, strict=True))
        values = interface.flatten(job.step(Stage.RUN, call, traced, feed))
        return Answer([Port(n, np.array(values[i]), key=i) for i, n in enumerate(outputs)])

    return Artifact([Port((n,)) for n in inputs], [Port(n) for n in outputs], run, loop_count)
