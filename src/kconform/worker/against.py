"""Drivers for `--against`: the artifact is the user's, made in whatever way."""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from kconform.core.case import Case
from kconform.core.errors import InputError
from kconform.core.sites import shapes_agree
from kconform.judge.binding import bind_inputs
from kconform.judge.evidence import Answer, Array, NotJudged, Port, Slot
from kconform.worker import opening
from kconform.worker.cache import prepare
from kconform.worker.job import Artifact, Breakdown, Job
from kconform.worker.routes import saved_model as tensorflow_runtime
from kconform.worker.server import imported

_QUANTIZED = "the artifact is quantized, and there is no allowance for that"
_ONNX_QUANTIZING = ("QuantizeLinear", "DequantizeLinear", "Integer", "NBits")
_TO_CHANNELS_FIRST = (0, 3, 1, 2)


def saved_model(path: str, job: Job) -> Artifact:
    with opening.reading(path):
        signatures = tensorflow_runtime.load(path).signatures
    if not signatures:
        raise InputError(f"{path} has no signature to call; write it with model.export()")
    return _adapted(job, tensorflow_runtime.artifact(job, path))


def litert(path: str, job: Job) -> Artifact:
    from kconform.worker.runtimes.flatbuffer import is_quantized
    from kconform.worker.runtimes.litert import artifact

    flatbuffer = opening.litert_flatbuffer(path)
    return _adapted(job, artifact(job, flatbuffer), is_quantized(flatbuffer))


def onnx(path: str, job: Job) -> Artifact:
    from kconform.worker.runtimes.onnxruntime import artifact

    proto = opening.onnx_proto(path)
    opening.check_external_data(proto, path)
    quantized = any(node.op_type.endswith(_ONNX_QUANTIZING) for node in proto.graph.node)
    return _adapted(job, artifact(job, path), quantized)


def coreml(path: str, job: Job) -> Artifact:
    from kconform.worker.runtimes.coreml import artifact

    opening.coreml_program(path)
    return _adapted(job, artifact(job, path))


def openvino(path: str, job: Job) -> Artifact:
    from kconform.worker.runtimes.openvino import artifact

    model = opening.openvino_model(path)
    quantized = any(op.get_type_name() == "FakeQuantize" for op in model.get_ops())
    return _adapted(job, artifact(job, model), quantized)


def _is_transposed(slot: Slot, port: Port) -> bool:
    """Whether the artifact takes as channels-first an image that the model takes channels-last."""
    if slot.shape is None or port.shape is None or not len(slot.shape) == 4 == len(port.shape):
        return False
    moved = [slot.shape[axis] for axis in _TO_CHANNELS_FIRST]
    return not shapes_agree(slot.shape, port.shape) and shapes_agree(moved, port.shape)


def _adapted(job: Job, artifact: Artifact, quantized: bool = False) -> Artifact:
    """Feeds the artifact as its users would: in its own layout and dtypes."""
    slots, inner = job.subject.inputs, artifact.run
    pairs = {p: slots[s] for s, p in bind_inputs(slots, artifact.inputs).items()}

    def fed(number: int, array: Array) -> Array:
        port = artifact.inputs[number]
        if _is_transposed(pairs[number], port):
            array = array.transpose(_TO_CHANNELS_FIRST)
        return np.asarray(array, None if port.dtype in (None, "string") else port.dtype, order="C")

    def run(arrays: Sequence[Array]) -> Answer:
        if quantized:
            raise NotJudged(_QUANTIZED)
        assert inner is not None
        return inner([fed(number, array) for number, array in enumerate(arrays)])

    return replace(artifact, run=run) if inner else artifact


def fixed_shapes(case: dict[str, Any], driver: str, target: str, device: str) -> list[Any]:
    """The model's inputs that the artifact fixes further, such as to a batch of 1."""
    subject = prepare(Case.from_json(case)).subject
    with tempfile.TemporaryDirectory() as folder:
        try:
            ports = imported(driver)(target, Job(subject, Path(folder), _ignore, device)).inputs
        except Breakdown:
            return []
    shapes = []
    for s, p in bind_inputs(subject.inputs, ports).items():
        slot, sizes = subject.inputs[s], list(ports[p].shape or ())
        if _is_transposed(slot, ports[p]):
            sizes = [sizes[0], *sizes[2:], sizes[1]]
        if slot.shape is not None and shapes_agree(slot.shape, sizes):
            merged = [
                new if old is None else old for old, new in zip(slot.shape, sizes, strict=True)
            ]
            shapes += [(slot.label, merged)] * (merged != list(slot.shape))
    return shapes


def _ignore(event: str, **content: Any) -> None:
    pass
