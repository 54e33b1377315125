"""For `--against`: fits the inputs to an artifact that the user converted in whatever way."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from kconform.core.sites import shapes_agree
from kconform.judge.binding import bind_inputs
from kconform.judge.evidence import Answer, Array, NotJudged, Port, Slot
from kconform.worker.job import Artifact, Job

_QUANTIZED = "the artifact is quantized, and there is no allowance for that"
_TO_CHANNELS_FIRST = (0, 3, 1, 2)


def _is_transposed(slot: Slot, port: Port) -> bool:
    """Whether the artifact takes as channels-first an image that the model takes channels-last."""
    if slot.shape is None or port.shape is None or not len(slot.shape) == 4 == len(port.shape):
        return False
    moved = [slot.shape[axis] for axis in _TO_CHANNELS_FIRST]
    return not shapes_agree(slot.shape, port.shape) and shapes_agree(moved, port.shape)


def adapted(job: Job, artifact: Artifact, quantized: bool = False) -> Artifact:
    """Feeds the artifact as its users would: in its own layout and dtypes."""
    slots, inner = job.subject.inputs, artifact.run
    pairs = {p: slots[s] for s, p in bind_inputs(slots, artifact.inputs).items()}

    def fed(number: int, array: Array) -> Array:
        port = artifact.inputs[number]
        if _is_transposed(pairs[number], port):
            array = array.transpose(_TO_CHANNELS_FIRST)
        as_it_is = port.dtype in (None, "string") or array.dtype == object
        return np.asarray(array, None if as_it_is else port.dtype, order="C")

    def run(arrays: Sequence[Array]) -> Answer:
        if quantized:
            raise NotJudged(_QUANTIZED)
        assert inner is not None
        return inner([fed(number, array) for number, array in enumerate(arrays)])

    def tensors(arrays: Sequence[Array]) -> Mapping[str, Array]:
        assert artifact.tensors is not None
        return artifact.tensors([fed(number, array) for number, array in enumerate(arrays)])

    return replace(artifact, run=inner and run, tensors=artifact.tensors and tensors)


def narrowed(slots: Sequence[Slot], ports: Sequence[Port]) -> list[Any]:
    """The model's inputs that the artifact fixes further, such as to a batch of 1."""
    shapes = []
    for s, p in bind_inputs(slots, ports).items():
        slot, sizes = slots[s], list(ports[p].shape or ())
        if _is_transposed(slot, ports[p]):
            sizes = [sizes[0], *sizes[2:], sizes[1]]
        if slot.shape is not None and shapes_agree(slot.shape, sizes):
            merged = [
                new if old is None else old for old, new in zip(slot.shape, sizes, strict=True)
            ]
            shapes += [(slot.label, merged)] * (merged != list(slot.shape))
    return shapes
