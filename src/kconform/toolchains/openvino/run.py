"""OpenVINO's CPU, GPU and NPU plugins, and its reference kernels as a second opinion."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import openvino as ov

from kconform.core.errors import InputError
from kconform.core.finding import Stage
from kconform.core.precision import FP16, FP32
from kconform.judge.binding import number
from kconform.judge.evidence import Answer, Array, NotJudged, Port
from kconform.judge.quantized.twin import Run
from kconform.toolchains.openvino.twin import Rewriter, is_quantized
from kconform.worker.against import adapted
from kconform.worker.job import Artifact, DeviceJob, HalfConstants, Job, Placement
from kconform.worker.messages import reading
from kconform.worker.steps import gives


@gives("compiled")
def load(ov_model: Any, device: str, precision: str) -> Any:
    # Left alone, OpenVINO computes in bf16 or f16 where the hardware has them.
    return ov.compile_model(ov_model, device, {"INFERENCE_PRECISION_HINT": precision})


@gives("outputs")
def call(compiled: Any, feed: Mapping[Any, Array]) -> list[Array]:
    results = compiled([x.astype(str) if x.dtype == object else x for x in feed.values()])
    return [np.array(results[index]) for index in range(len(compiled.outputs))]


@gives("names")
def names(ov_model: Any) -> Any:
    sides = {"inputs": ov_model.inputs, "outputs": ov_model.outputs}
    return {side: sorted(n for port in ports for n in port.names) for side, ports in sides.items()}


def count_loops(graph: Any) -> int:
    count = 0
    for op in graph.get_ops():
        kind = op.get_type_name()
        if kind in ("Loop", "TensorIterator"):
            count += 1
        elif kind in ("RNNSequence", "GRUSequence", "LSTMSequence"):
            count += 2 if op.get_attributes()["direction"] == "bidirectional" else 1
        elif kind == "If" and hasattr(op, "get_then_body"):
            count += count_loops(op.get_then_body()) + count_loops(op.get_else_body())
    return count


@gives("loops")
def loops(ov_model: Any) -> int:
    return count_loops(ov_model)


def _evaluate(compiled: Any, feed: Mapping[Any, Array]) -> list[Array]:
    """Run a model on OpenVINO's reference kernels, without compiling it."""
    results = [ov.Tensor(port.element_type, [0]) for port in compiled.outputs]
    try:
        done = compiled.evaluate(results, [ov.Tensor(value) for value in feed.values()])
    except RuntimeError:
        done = False
    if not done:
        raise NotJudged("some op has no reference kernel")
    return [np.array(result.data) for result in results]


def artifact(job: DeviceJob, ov_model: Any) -> Artifact:
    device = job.device.upper()
    compiled, step = ov_model, _evaluate
    if job.device != "reference":
        # The NPU computes in nothing wider than f16.
        precision = "f16" if device == "NPU" else "f32"
        compiled, step = job.step(Stage.LOAD, load, ov_model, device, precision), call
    job.view(names, ov_model)
    outputs = [_names(port) for port in compiled.outputs]

    def run(arrays: Sequence[Array]) -> Answer:
        values = job.step(Stage.RUN, step, compiled, dict(enumerate(arrays)))
        return Answer([Port(each, values[i], key=i) for i, each in enumerate(outputs)])

    def placement() -> Placement:
        used = np.atleast_1d(compiled.get_property("EXECUTION_DEVICES")).tolist()
        ran = any(name.startswith(device) for name in used)
        return Placement(ran, None if ran else f"OpenVINO ran it on {', '.join(used)}")

    def save(folder: Path) -> Path:
        path = folder / "model.xml"
        ov.save_model(ov_model, path, compress_to_fp16=False)
        return path

    return Artifact(
        [_input(port) for port in compiled.inputs],
        [Port(each) for each in outputs],
        run,
        loops=job.view(loops, ov_model),
        precision=FP16 if device == "NPU" else FP32,
        halves=_halves(ov_model),
        placement=placement if device in ("GPU", "NPU") else None,
        tensors=lambda arrays: job.attempt(Stage.RUN, _tensors, ov_model, arrays),
        save=save,
    )


def _tensors(ov_model: Any, arrays: Sequence[Array]) -> dict[str, Array]:
    copy = ov_model.clone()
    given = ("Constant", "Parameter", "Result", "Assign")
    ports = [p for op in copy.get_ops() if op.get_type_name() not in given for p in op.outputs()]
    labels = [";".join([port.get_node().get_friendly_name(), *port.get_names()]) for port in ports]
    every = ov.Model(list(map(ov.op.Result, ports)), copy.get_sinks(), copy.get_parameters())
    values = call(load(every, "CPU", "f32"), dict(enumerate(arrays)))
    return dict(zip(labels, values, strict=True))


def opened(job: DeviceJob, path: str) -> Artifact:
    return artifact(job, _read(path))


def from_file(path: str, job: Job) -> Artifact:
    model = _read(path)
    twin = (lambda: Rewriter(model).twin(_start)) if is_quantized(model) else None
    return adapted(job.subject.inputs, replace(artifact(job, model), twin=twin))


def _read(path: str) -> Any:
    beside = (each for each in Path(path).parent.iterdir() if each.stem == Path(path).stem)
    weights = next((each for each in beside if each.suffix.lower() == ".bin"), None)
    if weights is None:
        raise InputError(f"{path} has no {Path(path).stem}.bin beside it; put its weights there")
    with reading(path):
        return ov.Core().read_model(Path(path).read_bytes(), weights.read_bytes())


def _start(ov_model: Any) -> Run:
    compiled = load(ov_model, "CPU", "f32")
    return lambda arrays: call(compiled, dict(enumerate(arrays)))


def _halves(ov_model: Any) -> HalfConstants | None:
    constants = [op for op in ov_model.get_ops() if op.get_type_name() == "Constant"]
    half = [op.data for op in constants if op.get_element_type() == ov.Type.f16]
    wide = [op.data for op in constants if op.get_element_type() == ov.Type.f32]
    if not half:
        return None
    return HalfConstants(sum(a.size for a in half), sum(a.size for a in wide), lambda: half)


def _input(port: Any) -> Port:
    shape = port.get_partial_shape()
    sizes = None
    if shape.rank.is_static:
        sizes = [axis.get_length() if axis.is_static else None for axis in shape]
    return Port(_names(port), shape=sizes, dtype=np.dtype(port.element_type.to_dtype()).name)


def _names(port: Any) -> tuple[str, ...]:
    """Return a port's names. A numbered one such as `output_0` is first, since messages show it."""
    found = sorted(port.get_names(), key=lambda name: (number(Port((name,))) is None, name))
    return tuple(found) or ("",)


def absence(device: str) -> str | None:
    found = ov.Core().available_devices
    if any(name.startswith(device.upper()) for name in found):
        return None
    return f"OpenVINO finds only {', '.join(found)}"
