"""What a worker does with tensors, on JAX."""

from __future__ import annotations

import contextlib
import math
from contextlib import AbstractContextManager
from typing import Any
from unittest import mock

import keras

from kconform.backends.shared.tensors import as_numpy, as_tensor, spec
from kconform.worker.work import Work

__all__ = ["as_numpy", "as_tensor", "counting", "inference", "spec"]

#: Roughly how many ops a layer runs, each with a result as large as the layer's.
_OPS_PER_LAYER = 4


def inference() -> AbstractContextManager[None]:
    return contextlib.nullcontext()


def counting(work: Work) -> AbstractContextManager[Any]:
    """Within the block, add an estimate for each layer to `work`. JAX shows no single op."""
    plain = keras.layers.Layer.__call__

    def counted(layer: Any, *args: Any, **kwargs: Any) -> Any:
        shapes = [
            each.shape for each in keras.tree.flatten((args, kwargs)) if hasattr(each, "shape")
        ]
        if "Attention" in type(layer).__name__ and shapes and len(shapes[0]) > 2:
            # Before the call, which would hold a score for each pair of places.
            rows, *places, _ = shapes[0]
            work.add(1, _OPS_PER_LAYER * rows * math.prod(places) ** 2)
        results = plain(layer, *args, **kwargs)
        elements = sum(getattr(each, "size", 0) for each in keras.tree.flatten(results))
        work.add(_OPS_PER_LAYER, _OPS_PER_LAYER * elements)
        return results

    return mock.patch.object(keras.layers.Layer, "__call__", counted)
