"""The `tff` routes: one round of federated averaging in TensorFlow Federated."""

from __future__ import annotations

import copy
import os
import signal
import threading
import time
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf
import tensorflow_federated as tff

from kconform.core.finding import Stage
from kconform.judge.evidence import Array
from kconform.judge.training import Trained
from kconform.worker.job import Job, NotApplicable
from kconform.worker.reference.training import (
    RATE,
    Clients,
    SquaredError,
    back_to_eager,
    beside_keras,
    training_reference,
)
from kconform.worker.steps import gives


@gives("batch")
def batch_spec(specs: Any) -> Any:
    x = tuple(tf.TensorSpec(spec.shape, spec.dtype) for spec in tf.nest.flatten(specs))
    return x if len(x) > 1 else x[0], tf.TensorSpec([None])


@gives("learner")
def from_keras_model(model: Any, batch: Any) -> Any:
    # TFF needs a new model each time. An RNN's config that is taken inside a graph differs.
    configs = {id(layer): layer.get_config() for layer in model.layers}

    def anew(layer: Any) -> Any:
        return type(layer).from_config(copy.deepcopy(configs[id(layer)]))

    def learner() -> Any:
        clone = tf.keras.models.clone_model(model, clone_function=anew)
        return tff.learning.models.from_keras_model(clone, SquaredError(), batch)

    return learner


@gives("learner")
def functional_model(model: Any, batch: Any) -> Any:
    return tff.learning.models.functional_model_from_keras(model, SquaredError(), batch)


@gives("process")
def fed_avg(learner: Any) -> Any:
    sgd = tff.learning.optimizers.build_sgdm(RATE)
    return tff.learning.algorithms.build_weighted_fed_avg(learner, client_optimizer_fn=sgd)


@gives("state")
def initialize(process: Any) -> Any:
    return process.initialize()


@gives("state")
def initialize_as(process: Any, model: Any) -> Any:
    weights = tff.learning.models.ModelWeights.from_model(model).convert_variables_to_arrays()
    return process.set_model_weights(process.initialize(), weights)


@gives("trained")
def one_round(process: Any, state: Any, clients: Clients, order: Sequence[int]) -> list[Array]:
    result = process.next(state, [tf.data.Dataset.from_tensors(each) for each in clients])
    trainable = process.get_model_weights(result.state).trainable
    return [np.array(trainable[i]) for i in order]


def tff_variables(job: Job) -> Trained:
    return _round(job, functional=False)


def tff_functional(job: Job) -> Trained:
    layers = job.subject.model._flatten_layers()
    if any(isinstance(layer, tf.keras.layers.BatchNormalization) for layer in layers):
        raise NotApplicable("functional_model_from_keras takes no batch normalization")
    return _round(job, functional=True)


def _round(job: Job, functional: bool) -> Trained:
    reference, model = training_reference(job), job.subject.model
    order = _order_of_creation(model) if functional else list(range(len(model.trainable_weights)))
    try:
        batch = job.step(Stage.CONVERT, batch_spec, job.subject.specs)
        convert = functional_model if functional else from_keras_model
        process = job.step(Stage.CONVERT, fed_avg, job.step(Stage.CONVERT, convert, model, batch))
        if functional:
            state = job.step(Stage.LOAD, initialize, process)
        else:
            state = job.step(Stage.LOAD, initialize_as, process, model)
        weights = job.step(Stage.RUN, one_round, process, state, reference.clients, order)
    finally:
        back_to_eager(model)
    job.record(beside_keras, model, reference.clients, weights, optional=True)
    return Trained(reference.step, weights)


def _order_of_creation(model: Any) -> list[int]:
    """Return each trainable weight's index in the order of creation, which TFF goes by."""
    made = []

    def note(create: Any, **arguments: Any) -> Any:
        made.append(create(**arguments))
        return made[-1]

    with tf.variable_creator_scope(note):
        weights = [id(each) for each in tf.keras.models.clone_model(model).trainable_weights]
    as_created = [id(each) for each in made if id(each) in weights]
    return [as_created.index(weight) for weight in weights]


def _share_the_executors_fate() -> None:
    """Kill this process with the same signal when TFF's executor process is killed.

    Otherwise TFF would wait for the executor, or restart it, for ever.
    """
    while True:
        try:
            ended = os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOWAIT)
        except ChildProcessError:
            ended = None
        # TFF itself ends it with SIGINT.
        if ended and ended.si_code != os.CLD_EXITED and ended.si_status != signal.SIGINT:
            os.kill(os.getpid(), ended.si_status)
        time.sleep(0.05)


threading.Thread(target=_share_the_executors_fate, daemon=True).start()
