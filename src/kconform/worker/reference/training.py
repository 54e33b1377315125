"""The reference for a route that trains: the step that Keras takes on the same batches."""

from __future__ import annotations

import contextlib
import math
import traceback
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import tensorflow as tf

from kconform.judge.allowance import CONFIRMING_RUNS, RUNS, Unmeasurable
from kconform.judge.evidence import Array, Expected, NotJudged
from kconform.judge.training import TrainingStep
from kconform.worker.gpus import on_cpu
from kconform.worker.job import Job, NotApplicable
from kconform.worker.messages import summarize
from kconform.worker.model.loading import keras
from kconform.worker.model.subject import Subject
from kconform.worker.reference.interpreter import Hook, Op, Program, Value
from kconform.worker.reference.noise import Noise
from kconform.worker.reference.noisy_runs import NoisyRuns
from kconform.worker.server import progress
from kconform.worker.steps import gives, step_key

#: The learning rate. The loss is divided by it, so small penalties stand out from rounding errors.
RATE = 64.0
#: One batch for each client: the model's inputs, and a label for each float that it gives.
Clients = list[tuple[Any, Array]]


def floats(outputs: Any) -> Any:
    kept = [y for y in tf.nest.flatten(outputs) if y.dtype.is_floating]
    return tf.concat([tf.reshape(tf.cast(y, "float32"), [-1]) for y in kept], 0)


class SquaredError(tf.keras.losses.Loss):  # type: ignore[misc]
    def __call__(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> Any:
        return tf.reduce_mean(tf.square(floats(y_pred) - y_true)) / RATE


@gives("clients")
def two_clients(model: Any, specs: Any, feed: Mapping[str, Array]) -> Clients:
    # Where the batch is dynamic the second has one more row, and so more say in the average.
    more = [int(spec.shape[0] is None) for spec in tf.nest.flatten(specs)]
    first = tuple(feed.values())
    second = tuple(np.concatenate([first[i][::-1], first[i][:n]]) for i, n in enumerate(more))
    batches = [x if len(x) > 1 else x[0] for x in (first, second)]
    sizes = [len(floats(model(x, training=False))) for x in batches]
    rng = np.random.default_rng(0)
    return [(x, rng.uniform(-1, 1, sizes[i]).astype("float32")) for i, x in enumerate(batches)]


def keras_step(model: Any, clients: Clients, without: Container[int] = ()) -> list[Any]:
    """The trainable weights after one step of SGD on each batch, averaged by batch size."""
    rows = [len(tf.nest.flatten(x)[0]) for x, _ in clients]
    weights = [tf.identity(w) for w in model.trainable_weights]
    for client, (x, labels) in enumerate(clients):
        with tf.GradientTape() as tape:
            outputs = model(tf.nest.map_structure(tf.constant, x), training=True)
            penalties = [tf.reduce_sum(p) for i, p in enumerate(model.losses) if i not in without]
            loss = SquaredError()(labels, outputs) + sum(tf.cast(p, "float32") for p in penalties)
        slopes = tape.gradient(loss, model.trainable_weights, unconnected_gradients="zero")
        rate = RATE * rows[client] / sum(rows)
        weights = [w - rate * tf.convert_to_tensor(slopes[i]) for i, w in enumerate(weights)]
    return weights


def back_to_eager(model: Any) -> None:
    """Making a layer in a graph turns its class into a TF 1 class, until one is made outside."""
    tf.keras.models.clone_model(model)


@gives("pairs")
def beside_keras(model: Any, clients: Clients, trained: Sequence[Array]) -> list[Any]:
    back_to_eager(model)
    return [(w.numpy(), trained[i]) for i, w in enumerate(keras_step(model, clients))]


class _TrainingNoise(Noise):
    def __call__(self, op: Op, operands: Sequence[Value], results: list[Any]) -> list[Any] | None:
        # The noise rule for batch normalization fits only the forward op, so rename the gradient.
        plain = replace(op, type="Gradient") if op.type.startswith("FusedBatchNormGrad") else op
        return super().__call__(plain, operands, results)


class TrainingReference:
    """Keras' training step on one model's batches. All the routes that train share it."""

    def __init__(self, subject: Subject) -> None:
        self._subject = subject
        self._model = model = subject.model
        _require_trainable(subject)
        self.feed = {slot.label: subject.feeds[0][slot.label] for slot in subject.inputs}
        try:
            with self._unchanged():
                self.clients = two_clients(model, subject.specs, self.feed)
                self._require_repeatable()
                weights = self._weights(model)
                penalties = len(model.losses)
        except NotApplicable:
            raise
        except Exception as error:
            traceback.print_exc()
            raise NotJudged(f"no reference: in training, Keras raised {summarize(error)}") from None
        if not all(np.isfinite(value).all() for value in weights):
            raise NotJudged("no reference: Keras' own step gives weights that are not finite")
        self._require_clonable(weights)
        self.step = TrainingStep(
            [weight.name.removesuffix(":0") for weight in model.trainable_weights],
            [weight.numpy() for weight in model.trainable_weights],
            [Expected(value, partial(self._allowance, i)) for i, value in enumerate(weights)],
            penalties,
            partial(self._weights, model),
        )

    def _weights(self, model: Any, without: Container[int] = ()) -> list[Array]:
        with self._unchanged():
            return [np.array(weight) for weight in keras_step(model, self.clients, without)]

    @contextlib.contextmanager
    def _unchanged(self) -> Iterator[None]:
        """Restore the batch statistics afterwards, since other routes share this model."""
        state = [(weight, weight.numpy()) for weight in self._model.non_trainable_weights]
        try:
            with on_cpu(self._model):
                yield
        finally:
            for weight, value in state:
                weight.assign(value)

    def _require_repeatable(self) -> None:
        for x, _ in self.clients:
            rows, first = len(tf.nest.flatten(x)[0]), tf.nest.flatten(self._model(x))[0]
            if not rows or first.shape[:1] != [rows]:
                raise NotApplicable("the first output needs one row for each example")
        graph = self._traced.graph.as_graph_def()
        nodes = [*graph.node, *(n for f in graph.library.function for n in f.node_def)]
        if any("Random" in node.op or "TruncatedNormal" in node.op for node in nodes):
            raise NotApplicable("it draws random numbers in training, so no two steps agree")

    def _require_clonable(self, weights: Sequence[Array]) -> None:
        """Raise NotApplicable unless a clone of the model takes the same step.

        Each client gets a clone, and what Keras loses in cloning is no fault of a route.
        """
        try:
            twin = keras.models.clone_model(self._model)
            twin.set_weights(self._model.get_weights())
            again = self._weights(twin)
        except Exception as error:
            raise NotApplicable(f"Keras cannot clone it: {summarize(error)}") from None
        if len(again) != len(weights) or not all(map(np.array_equal, again, weights)):
            raise NotApplicable("Keras' own clone of it trains differently")

    @cached_property
    def _traced(self) -> Any:
        step = tf.function(lambda: keras_step(self._model, self.clients))
        return step.get_concrete_function()

    @cached_property
    def _noisy(self) -> NoisyRuns:
        program = Program(self._traced)

        def run(hook: Hook | None, budget: float) -> list[Value]:
            progress()
            with self._unchanged():
                return program.run([], hook, budget)

        return NoisyRuns(run, _TrainingNoise, run(None, math.inf), program.steps)

    def _allowance(self, index: int, confirm: bool) -> Array | None:
        try:
            return self._noisy.allowance(index, CONFIRMING_RUNS if confirm else RUNS)
        except Unmeasurable:
            raise
        except Exception as error:
            traceback.print_exc()
            raise Unmeasurable(summarize(error)) from None


def _require_trainable(subject: Subject) -> None:
    model = subject.model
    if subject.case.convert_only:
        raise NotApplicable("the case sets CONVERT_ONLY, and a round has to run it")
    if not model.trainable_weights:
        raise NotApplicable("the model has no trainable weights")
    if subject.symbolic is None:
        raise NotApplicable("the route takes no subclassed model")
    if not any(tf.as_dtype(y.dtype).is_floating for y in tf.nest.flatten(subject.symbolic[1])):
        raise NotApplicable("the model has no float output to train on")
    if any(not slot.shape for slot in subject.inputs):
        raise NotApplicable("each input needs one row for each example")
    if any(getattr(layer, "stateful", False) for layer in model._flatten_layers()):
        raise NotApplicable("a stateful layer would carry one client's state to the next")


def training_reference(job: Job) -> TrainingReference:
    """Return the reference for the job's model, which is made once for all routes.

    Raise NotApplicable or NotJudged if Keras takes no step that a route could be compared with.
    """
    job.emit("judging")
    shared, key = job.subject.shared, step_key(TrainingReference)
    if key not in shared:
        try:
            shared[key] = TrainingReference(job.subject)
        except (NotApplicable, NotJudged) as refusal:
            shared[key] = refusal
    reference: TrainingReference | Exception = shared[key]
    if isinstance(reference, Exception):
        raise reference
    if job.recorded is not None:
        job.emit("recipe", feed=[(label, label) for label in reference.feed])
    job.record(two_clients, job.subject.model, job.subject.specs, reference.feed)
    return reference
