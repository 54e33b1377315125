"""Names a Keras back end, and the routes that start from it."""

from __future__ import annotations

from typing import NamedTuple

#: The only back end of Keras 2. A stored result that names no back end has this one.
DEFAULT_BACKEND = "tensorflow"
#: Keras reads its back end from this variable when it is imported.
BACKEND_VARIABLE = "KERAS_BACKEND"
#: If this is 1, no model on another back end takes its allowance from TensorFlow's trace.
BLACK_BOX_VARIABLE = "KCONFORM_BLACK_BOX"


class Framework(NamedTuple):
    """The Keras generation and back end that build a model.

    Both are fixed when Keras is imported, so a worker has only one framework.
    """

    keras: int = 3
    backend: str = DEFAULT_BACKEND


def qualified(backend: str, route: str) -> str:
    """Return a route's full name, such as `jax/onnx`. TensorFlow's routes have no prefix."""
    return route if backend == DEFAULT_BACKEND else f"{backend}/{route}"


def split_route(name: str) -> tuple[str, str]:
    """Return the back end in a route's full name, and the route's name on that back end."""
    backend, _, route = name.rpartition("/")
    return backend or DEFAULT_BACKEND, route
