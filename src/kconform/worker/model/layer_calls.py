"""Replaces the `call` of some of a model's layers for a while, such as during a trace."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from kconform.remedies import REMEDIES
from kconform.remedies.rules import rule
from kconform.worker.model.loading import keras

LAYER_REMEDIES = [name for name, remedy in REMEDIES.items() if remedy.replaces_layers]
#: A layer or a Keras operation, and the call that it is to run.
NewCall = tuple[Any, Callable[..., Any]]


def remedied_calls(model: Any, remedies: Iterable[str]) -> list[NewCall]:
    """Return the calls that these remedies give to the model's layers, subclasses included."""
    calls = {kind: call for name in remedies for kind, call in rule(name).layers.items()}
    return [
        (layer, _like(layer.call, functools.partial(call, layer)))
        for layer in model._flatten_layers()
        for kind, call in calls.items()
        if isinstance(layer, getattr(keras.layers, kind))
        and type(layer).call is getattr(keras.layers, kind).call
    ]


def _like(own: Callable[..., Any], other: Callable[..., Any]) -> Callable[..., Any]:
    """Return a function with the signature of `own`, which calls `other(own, ...)`."""
    return functools.wraps(own)(lambda *args, **kwargs: other(own, *args, **kwargs))


@contextlib.contextmanager
def in_place(calls: Sequence[NewCall], method: str = "call") -> Iterator[None]:
    """Within this scope, give each layer its new function in place of `method`."""
    # This bypasses `__setattr__`, in which Keras would track the function as state.
    own = [(part.__dict__, part.__dict__.get(method)) for part, _ in calls]
    for part, call in calls:
        part.__dict__[method] = call
    try:
        yield
    finally:
        for attributes, old in own:
            del attributes[method]
            if old:
                attributes[method] = old
