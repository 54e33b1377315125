"""The `frozen` route: the model is frozen into a GraphDef, which is imported again and called.

This is how frameworks that lift a model's graph into their own get its outputs and losses.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

from kconform.core.finding import Stage
from kconform.judge.evidence import Answer, Array, Port
from kconform.toolchains.tensorflow.functions import count_loops
from kconform.toolchains.tensorflow.run import placed
from kconform.worker.job import Artifact, Job
from kconform.worker.model import interface
from kconform.worker.steps import gives
from kconform.worker.tracing import trace, with_losses

#: A GraphDef, with the names of its input and output tensors.
Frozen = tuple[Any, list[str], list[str]]


@gives("graph")
def freeze(traced: Any) -> Frozen:
    constant = convert_variables_to_constants_v2(traced, lower_control_flow=False)
    sources, ends = [t.name for t in constant.inputs], [t.name for t in constant.outputs]
    return constant.graph.as_graph_def(), sources, ends


@gives("graph")
def freeze_session(traced: Any, specs: Any) -> Frozen:
    """Freeze a trace with eager execution off, when the variables' values are in Keras' session."""
    v1 = tf.compat.v1
    # The scope keeps these apart from the model's own placeholders.
    with tf.name_scope("feed"):
        sources = [v1.placeholder(s.dtype, s.shape, s.name) for s in tf.nest.flatten(specs)]
    ends = tf.nest.flatten(traced(*sources))
    session = v1.keras.backend.get_session()
    graph_def = v1.graph_util.convert_variables_to_constants(
        session, session.graph.as_graph_def(), [t.op.name for t in sources + ends]
    )
    return graph_def, [t.name for t in sources], [t.name for t in ends]


@gives("lifted")
def lift(graph: Frozen) -> Any:
    wrapped = tf.compat.v1.wrap_function(
        lambda: tf.graph_util.import_graph_def(graph[0], name=""), []
    )
    return wrapped.prune(graph[1], graph[2])


@gives("outputs")
def call(lifted: Any, feed: Mapping[str, Array]) -> list[Array]:
    results = lifted(*[tf.constant(value) for value in feed.values()])
    if not tf.executing_eagerly():
        results = tf.compat.v1.keras.backend.get_session().run(results)
    return [np.array(result) for result in results]


@gives("losses")
def losses(outputs: list[Array], count: int) -> list[Array]:
    return outputs[count:]


@gives("names")
def names(graph: Frozen) -> Any:
    inputs, outputs = ([name.removesuffix(":0") for name in side] for side in graph[1:])
    return {"inputs": inputs, "outputs": outputs}


@gives("loops")
def loops(graph: Frozen) -> int:
    return count_loops(graph[0])


def frozen(job: Job) -> Artifact:
    subject = job.subject
    function = job.step(Stage.EXPORT, with_losses, subject.model, subject.specs)
    traced = job.step(Stage.EXPORT, trace, function)
    if subject.case.graph_mode:
        graph = job.step(Stage.CONVERT, freeze_session, traced, subject.specs)
    else:
        graph = job.step(Stage.CONVERT, freeze, traced)
    lifted = job.step(Stage.LOAD, lift, graph)
    job.record(names, graph, optional=True)
    _, inputs, ends = graph
    # The model's own outputs come first, and its losses after them.
    count = len(interface.flatten(traced.structured_outputs[0]))
    outputs = [_names(name) for name in ends[:count]]

    def run(arrays: Sequence[Array]) -> Answer:
        values = job.step(Stage.RUN, call, lifted, dict(zip(inputs, arrays, strict=True)))
        ports = [Port(name, values[i], key=i) for i, name in enumerate(outputs)]
        return Answer(ports, job.view(losses, values, len(outputs)))

    fed = [Port(_names(name.removeprefix("feed/"))) for name in inputs]
    return placed(job, Artifact(fed, [Port(n) for n in outputs], run, job.view(loops, graph)))


def _names(tensor: str) -> tuple[str, ...]:
    """Return a tensor's names. `y:0` is how a graph refers to the result of the node `y`."""
    return tensor, tensor.removesuffix(":0")
