"""Names a Keras back end, and the routes that start from it."""

from __future__ import annotations

from typing import NamedTuple

#: The back end of Keras 2, and of every result that names none.
DEFAULT_BACKEND = "tensorflow"
#: Keras reads its back end from this variable when it is imported.
BACKEND_VARIABLE = "KERAS_BACKEND"
#: If this is 1, no model on another back end takes its allowance from TensorFlow's trace.
BLACK_BOX_VARIABLE = "KCONFORM_BLACK_BOX"


class Framework(NamedTuple):
    """The Keras that builds a model. It is fixed on import, so a worker has only one."""

    keras: int = 3
    backend: str = DEFAULT_BACKEND


def qualified(backend: str, route: str) -> str:
    """Return a route's full name, such as `jax/onnx`. The default back end's have no prefix."""
    return route if backend == DEFAULT_BACKEND else f"{backend}/{route}"


def split_route(name: str) -> tuple[str, str]:
    """Return the back end in a route's full name, and the route's name on that back end."""
    backend, _, route = name.rpartition("/")
    return backend or DEFAULT_BACKEND, route
