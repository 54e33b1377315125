"""LiteRT's GPU and NPU accelerators, which only `CompiledModel` reaches."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from ai_edge_litert.compiled_model import CompiledModel
from ai_edge_litert.hardware_accelerator import HardwareAccelerator
from ai_edge_litert.options import Options

from kconform.core.finding import Stage
from kconform.core.precision import FP16, SHADER
from kconform.core.reason import Why
from kconform.judge.binding import signature_order
from kconform.judge.evidence import Answer, Array, Port
from kconform.toolchains.litert import flatbuffer as flat
from kconform.worker.job import Artifact, DeviceJob, NotApplicable, Placement
from kconform.worker.messages import printed, summarize
from kconform.worker.steps import Breakdown, gives

#: Only LiteRT's log says how it has split a model, and why.
_SPLIT = re.compile(r"(No|\d+) operations will run on the GPU, and (?:all|the remaining) (\d+)")
_LEFT = re.compile(r"(?m)^([A-Z][A-Z\d_]+): ")
_CAUSE = re.compile(r"(?m)^(?:E\d{4} [^\]]*\] |ERROR: (?!\[|Following)|WARNING: (?=Attempt))(.*)")
_REFUSAL = "Failed to modify graph with delegate"
_NO_BUFFER = re.compile(r"Unsupported dtype: (\w+)")


@gives("compiled")
def load(flatbuffer: bytes, accelerator: str) -> Any:
    # The CPU runs what the accelerator does not take.
    options = Options(HardwareAccelerator[accelerator] | HardwareAccelerator.CPU)
    options.gpu_options.enforce_f32 = True
    return CompiledModel.from_buffer(flatbuffer, options=options)


@gives("key")
def serving(compiled: Any) -> Any:
    keys = compiled.get_signature_list()
    return "serving_default" if "serving_default" in keys else min(keys)


@gives("outputs")
def call(compiled: Any, key: str, feed: Mapping[str, Array]) -> Any:
    for name, port in compiled.get_input_tensor_details(key).items():
        if tuple(port["shape"]) != feed[name].shape:
            compiled.resize_input_tensor_by_name(key, name, feed[name].shape)
    sources = {name: compiled.create_input_buffer_by_name(key, name) for name in feed}
    for name, value in feed.items():
        sources[name].write(value)
    details = compiled.get_output_tensor_details(key)
    targets = {name: compiled.create_output_buffer_by_name(key, name) for name in details}
    compiled.run_by_name(key, sources, targets)
    return {
        name: targets[name].read(math.prod(port["shape"]), port["dtype"]).reshape(port["shape"])
        for name, port in details.items()
    }


@gives("names")
def names(compiled: Any, key: str) -> Any:
    return compiled.get_signature_list()[key]


def artifact(job: DeviceJob, flatbuffer: bytes, loops: int) -> Artifact:
    log = printed()
    compiled = _step(job, Stage.LOAD, load, flatbuffer, job.device.upper())
    placement = _placement(job.device, compiled, flatbuffer, log())
    if not placement.used_device:
        return Artifact([], None, None, placement=lambda: placement)
    key = job.step(Stage.LOAD, serving, compiled)
    outputs = signature_order(job.view(names, compiled, key)["outputs"])
    inputs = dict(sorted(compiled.get_input_tensor_details(key).items()))

    def run(arrays: Sequence[Array]) -> Answer:
        values = _step(job, Stage.RUN, call, compiled, key, dict(zip(inputs, arrays, strict=True)))
        return Answer([Port((name,), values[name], key=name) for name in outputs])

    return Artifact(
        [Port((name,), dtype=np.dtype(port["dtype"]).name) for name, port in inputs.items()],
        [Port((name,)) for name in outputs],
        run,
        loops,
        precision=SHADER if job.device == "gpu" else FP16,
        halves=flat.halves_in(flatbuffer),
        placement=lambda: placement,
    )


def _step(job: DeviceJob, stage: Stage, *call: Any) -> Any:
    """Run a step. If it fails, add the cause from LiteRT's log, since its exceptions say little.

    If the device merely refuses the model, this raises NotApplicable.
    """
    log = printed()
    try:
        return job.step(stage, *call)
    except Breakdown as breakdown:
        finding = breakdown.finding
        causes = _CAUSE.findall(log())
        cause = causes[0][:200] if causes else ""
        if _REFUSAL in finding.detail:
            why = f"the {job.device} refuses the model"
            raise NotApplicable(f"{why}: {cause or _REFUSAL}", Why.UNSUPPORTED) from None
        if dtype := _NO_BUFFER.search(finding.detail):
            why = f"CompiledModel has no {dtype[1]} buffers"
            raise NotApplicable(why, Why.UNSUPPORTED) from None
        breakdown.finding = replace(
            finding, detail="; ".join(filter(None, [finding.detail, cause]))
        )
        raise


def _placement(device: str, compiled: Any, flatbuffer: bytes, log: str) -> Placement:
    if device != "gpu":
        return Placement(_takes_all(flatbuffer, device), f"cannot tell what the {device} took")
    if not (splits := _SPLIT.findall(log)):
        return Placement(bool(compiled.is_fully_accelerated()))
    taken = sum(int(on_gpu) for on_gpu, _ in splits if on_gpu != "No")
    left = sum(int(on_cpu) for _, on_cpu in splits)
    counted = Placement.counted(device, taken, left)
    kinds = sorted(set(_LEFT.findall(log)) - {"INFO", "WARNING", "ERROR", "VERBOSE"})
    return replace(counted, note=f"{counted.note}, and not {', '.join(kinds) or 'the others'}")


def _alone(flatbuffer: bytes, device: str) -> None:
    """Compile a model for the device without the CPU. LiteRT raises unless it takes every node."""
    CompiledModel.from_buffer(flatbuffer, options=Options(HardwareAccelerator[device.upper()]))


def _takes_all(flatbuffer: bytes, device: str) -> bool:
    try:
        _alone(flatbuffer, device)
    except RuntimeError:
        return False
    return True


def absence(device: str) -> str | None:
    try:
        _alone(flat.smallest_model(), device)
    except RuntimeError as error:
        return f"LiteRT cannot compile even one ADD for it: {summarize(error)[:200]}"
    return None
