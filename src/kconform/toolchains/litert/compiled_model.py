"""LiteRT's GPU and NPU accelerators, which only `CompiledModel` reaches."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

from ai_edge_litert.compiled_model import CompiledModel
from ai_edge_litert.hardware_accelerator import HardwareAccelerator
from ai_edge_litert.options import Options

from kconform.core.finding import Stage
from kconform.core.precision import FP16
from kconform.judge.binding import signature_order
from kconform.judge.evidence import Answer, Array, Port
from kconform.toolchains.litert import flatbuffer as flat
from kconform.worker.job import Artifact, Breakdown, Job, Placement, gives
from kconform.worker.messages import summarize


@gives("compiled")
def load(flatbuffer: bytes, accelerator: str) -> Any:
    # Without the CPU among the accelerators, LiteRT refuses to fall back on it.
    options = Options(hardware_accelerators=HardwareAccelerator[accelerator])
    options.gpu_options.enforce_f32 = True
    return CompiledModel.from_buffer(flatbuffer, options=options)


@gives("outputs")
def call(compiled: Any, feed: Mapping[str, Array]) -> Any:
    key = compiled.get_signature_by_index(0)["key"]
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
def names(compiled: Any) -> Any:
    return compiled.get_signature_by_index(0)


def artifact(job: Job, flatbuffer: bytes, loops: int) -> Artifact:
    def refusal(why: str) -> Artifact:
        placement = Placement(False, why)
        return Artifact([], None, None, placement=lambda: placement)

    if flat.has_dynamic_input(flatbuffer):
        return refusal(f"LiteRT compiles only static shapes for the {job.device}")
    try:
        compiled = job.step(Stage.LOAD, load, flatbuffer, job.device.upper())
    except Breakdown as breakdown:
        if "Some ops are not accelerated" in breakdown.finding.detail:
            return refusal(f"the {job.device} does not take every node")
        raise
    signature = job.view(names, compiled)
    inputs = dict(sorted(compiled.get_input_tensor_details(signature["key"]).items()))
    outputs = signature_order(signature["outputs"])

    def run(arrays: Sequence[Array]) -> Answer:
        values = job.step(Stage.RUN, call, compiled, dict(zip(inputs, arrays, strict=True)))
        return Answer([Port((name,), values[name], key=name) for name in outputs])

    return Artifact(
        [Port((name,), shape=port["shape"], dtype=port["dtype"]) for name, port in inputs.items()],
        [Port((name,)) for name in outputs],
        run,
        loops,
        precision=FP16 if job.device == "npu" else flat.precision_of(flatbuffer),
        placement=lambda: Placement(bool(compiled.is_fully_accelerated())),
    )


def absence(device: str) -> str | None:
    try:
        load(flat.smallest_model(), device.upper())
    except RuntimeError as error:
        return f"LiteRT cannot compile even one ADD for it: {summarize(error)[:200]}"
    return None
