"""The worker's task that tells a strategy what a user's layer gives."""

from __future__ import annotations

import sys
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from kconform.core.case import Case
from kconform.worker.backend import as_numpy, as_tensor
from kconform.worker.messages import summarize
from kconform.worker.model import interface, loading


def outputs_of(
    case: dict[str, Any], shape: list[int | None], second: list[int]
) -> list[dict[str, Any]] | str:
    """Describe what the case's `layer()` gives for an input of this shape, and in two runs.

    If Keras refuses to make or to call the layer, return its words.
    """
    with tempfile.TemporaryDirectory() as folder:
        module = loading.load_module(Case.from_json(case), Path(folder))
        try:
            layer, given = module.layer(), module.given()
            x = loading.keras.Input(batch_shape=tuple(shape), dtype=interface.dtype_name(given))
            symbolic = list(_leaves(layer(x)))
            feeds = map(as_tensor, (given, np.resize(given, second)))
            runs = [dict(_leaves(layer(feed))) for feed in feeds]
            if not symbolic:
                return "the layer returns no tensor"
            return [
                {
                    "path": path,
                    "dtype": interface.dtype_name(as_numpy(runs[0][path])),
                    "declared": tuple(tensor.shape),
                    "first": tuple(runs[0][path].shape),
                    "second": tuple(runs[1][path].shape),
                }
                for path, tensor in symbolic
            ]
        except Exception as error:
            return summarize(error)
        finally:
            del sys.modules[module.__name__]


def _leaves(tree: Any, path: tuple[Any, ...] = ()) -> Iterator[tuple[tuple[Any, ...], Any]]:
    if isinstance(tree, Mapping):
        for key, item in tree.items():
            yield from _leaves(item, (*path, key))
    elif isinstance(tree, (list, tuple)):
        for position, item in enumerate(tree):
            yield from _leaves(item, (*path, position))
    else:
        yield path, tree
