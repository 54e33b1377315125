"""What a worker does with tensors, on torch."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import keras
import torch

from kconform.backends.shared.tensors import as_numpy, as_tensor, spec
from kconform.worker.work import Work

__all__ = ["as_numpy", "as_tensor", "counting", "inference", "spec"]


def inference() -> AbstractContextManager[None]:
    without_gradients: AbstractContextManager[None] = torch.no_grad()
    return without_gradients


class _Counter(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    def __init__(self, work: Work) -> None:
        super().__init__()
        self._work = work

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        result = function(*args, **(kwargs or {}))
        # Keras converts a tensor to what it already is, before nearly every op.
        if not any(result is each for each in args):
            tensors = [each for each in keras.tree.flatten(result) if torch.is_tensor(each)]
            halves = (each for each in tensors if each.dtype == torch.float16)
            self._work.overflowed |= any(bool(each.isinf().any()) for each in halves)
            self._work.add(bool(tensors), sum(each.numel() for each in tensors))
        return result


def counting(work: Work) -> AbstractContextManager[Any]:
    """Within the block, add each op that runs to `work`."""
    return _Counter(work)
