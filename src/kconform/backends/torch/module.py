"""The model as converters of torch modules take it: with flat inputs and outputs, and examples."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import keras
import torch

from kconform.core.finding import Stage
from kconform.worker.job import Job
from kconform.worker.model import interface
from kconform.worker.steps import gives


@gives("module")
def as_module(model: Any, specs: Any) -> Any:
    class Flat(torch.nn.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.model = model

        def forward(self, *inputs: Any) -> Any:
            tree = self.model(keras.tree.pack_sequence_as(specs, inputs), training=False)
            return tuple(tensor for tensor in keras.tree.flatten(tree) if tensor is not None)

    return Flat().eval()


@gives("examples")
def ones(specs: Any, sizes: Sequence[Sequence[int]]) -> Any:
    dtypes = [spec.dtype for spec in keras.tree.flatten(specs)]
    return tuple(map(keras.ops.ones, sizes, dtypes))


@gives("dynamic")
def dynamic_axes(specs: Any) -> Any:
    return tuple(
        {axis: torch.export.Dim.DYNAMIC for axis, size in enumerate(spec.shape) if size is None}
        for spec in keras.tree.flatten(specs)
    )


@gives("traced")
def trace(module: Any, examples: Any) -> Any:
    return torch.jit.trace(module, examples, check_trace=False)


def module_and_examples(job: Job) -> tuple[Any, Any]:
    """torch takes an axis of size 1 for a fixed one, so a dynamic axis gets at least 2."""
    subject, sizes = job.subject, []
    for slot in subject.inputs:
        axes = zip(slot.shape or (), subject.feeds[0][slot.label].shape, strict=True)
        sizes.append(tuple(max(2, fed) if size is None else size for size, fed in axes))
    module = job.step(Stage.EXPORT, as_module, subject.model, subject.specs)
    return module, job.step(Stage.EXPORT, ones, subject.specs, sizes)


def own_names(job: Job) -> tuple[list[str], list[str]]:
    """Return the names of the inputs and of the outputs, as their author would hand them over."""
    subject = job.subject
    inputs, tensors = [slot.label for slot in subject.inputs], subject.symbolic
    tree = tensors[1] if tensors else subject.eager.first_call(subject.feeds[0])[0]
    slots = interface.output_slots(tree, tensors and tensors[1])
    return inputs, list(interface.output_names(slots, inputs))
