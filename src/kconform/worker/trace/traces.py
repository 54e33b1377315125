"""Traces a model so that each op can be followed back to its Keras layer."""

from __future__ import annotations

import contextlib
import functools
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from kconform.remedies.replay import LAYER_SCOPE
from kconform.worker.model.facts import op_name
from kconform.worker.model.layer_calls import in_place, remedied_calls
from kconform.worker.model.network import network_of
from kconform.worker.model.subject import Subject


@dataclass(frozen=True)
class Trace:
    #: A concrete function that takes the model's inputs one by one.
    function: Any
    #: For each numbered name scope: the name and kind of its layer, after those that hold it.
    layers: Sequence[Sequence[tuple[str, str]]]

    def layers_of(self, op: Any, around: Sequence[Any]) -> Sequence[tuple[str, str]]:
        """Return the name and kind of the op's Keras layer, after those of its outer layers."""
        numbers = LAYER_SCOPE.findall(" ".join(each.name for each in (*around, op)))
        return self.layers[int(numbers[-1])] if numbers else ()

    @functools.cached_property
    def repeated_vectors(self) -> list[Any]:
        """The captured weights of rank 1 that equal another, other than those of only zeros."""
        inner = {id(outer): tensor for outer, tensor in self.function.graph.captures}
        by_values = defaultdict(list)
        for variable in self.function.variables:
            if variable.shape.rank == 1 and variable.dtype.is_floating and variable.numpy().any():
                by_values[variable.numpy().tobytes()].append(inner.get(id(variable.handle)))
        return [handle for equal in by_values.values() if len(equal) > 1 for handle in equal]

    def nested(self, outputs: Sequence[Any]) -> Any:
        """Return these tensors in the structure of the function's outputs."""
        rest = iter(outputs)
        return tf.nest.map_structure(
            lambda old: None if old is None else next(rest), self.function.structured_outputs
        )


def traced(call: Callable[..., Any], specs: Sequence[Any], autograph: bool = False) -> Any:
    return tf.function(call, input_signature=specs, autograph=autograph).get_concrete_function()


def trace_of(subject: Subject, as_exported: bool, remedies: Sequence[str] = ()) -> Trace:
    """Trace the subject's model, with those `remedies` that replace the calls of layers.

    With `as_exported` the model is called without `training=False`, as `model.export` does. Every
    other route passes it.
    """
    model = subject.model
    mode = {} if as_exported else {"training": False}
    with in_place(remedied_calls(model, remedies)), _scoped(model, subject.case.keras) as layers:
        function = traced(
            lambda *inputs: model(subject.pack(inputs), **mode),
            tf.nest.flatten(subject.specs),
            autograph=True,
        )
    return Trace(function, layers)


@contextlib.contextmanager
def _scoped(model: Any, keras: int) -> Iterator[list[list[tuple[str, str]]]]:
    """Within this scope, give each call of a layer or a Keras operation a numbered name scope.

    Keras' own scopes will not do: operations have none, and `dense_1` may be `dense`, renumbered.
    """
    layers: list[list[tuple[str, str]]] = []
    open_calls: list[tuple[str, str]] = []
    parts = list(model._flatten_layers(include_self=False))
    for each in [model, *parts]:
        network = network_of(each) if hasattr(each, "_nodes_by_depth") else None
        if network:
            parts += [call.operation for call in network.calls]

    def scoped(part: Any, call: Callable[..., Any]) -> Callable[..., Any]:
        # Keras 2 puts a layer's `call` through AutoGraph, and Keras 3 does not.
        inner = call
        if keras == 2:
            inner = tf.__internal__.autograph.tf_convert(
                call, tf.__internal__.autograph.control_status_ctx(), convert_by_default=True
            )

        @functools.wraps(call)
        def in_scope(*args: Any, **kwargs: Any) -> Any:
            open_calls.append((part.name, op_name(part)))
            layers.append(list(open_calls))
            try:
                with tf.name_scope(f"keras_layer_{len(layers) - 1}_"):
                    return inner(*args, **kwargs)
            finally:
                open_calls.pop()

        return tf.autograph.experimental.do_not_convert(in_scope)  # type: ignore[no-any-return]

    distinct = {id(part): part for part in parts}.values()
    with in_place([(part, scoped(part, part.call)) for part in distinct]):
        yield layers
