"""Writes OpenVINO's `.xml` and `.bin` with the model's names, in the model's order."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

import openvino as ov
import openvino.opset13 as ops

from kconform.core.finding import Stage
from kconform.core.interface import DOMAIN_KEY, Interface
from kconform.core.options import QUANTIZE
from kconform.toolchains.openvino.convert import convert
from kconform.toolchains.openvino.run import artifact
from kconform.worker.export import numbered
from kconform.worker.export.names import require_distinct
from kconform.worker.job import Artifact, Job

#: The user must give this hint, since the CPU plugin does not read it from a file.
_NEEDS_THE_HINT = (
    'compile it with {"INFERENCE_PRECISION_HINT": "f32"}, as it was judged; without that, '
    "OpenVINO computes in bf16 or f16 where the hardware has them"
)


def export(way: str, job: Job) -> Artifact:
    require_distinct(job.wanted)
    return delivered(job, job.attempt(Stage.CONVERT, convert, numbered.with_linear_loops(job)))


def delivered(job: Job, model: Any) -> Artifact:
    """Write a converted model with numbered ports as the export's files, and load those."""
    require_distinct(job.wanted)
    path = numbered.folder_of(job) / "model.xml"
    half = QUANTIZE in job.options
    job.attempt(Stage.CONVERT, write, model, job.wanted, path, half)
    made = artifact(job, job.attempt(Stage.LOAD, ov.Core().read_model, path))
    return replace(made, advice=[_NEEDS_THE_HINT])


def write(model: Any, interface: Interface, path: Path, half: bool) -> None:
    inputs, outputs = numbered.names_of(interface)
    parameters = [model.input(number).get_node() for number in inputs]
    sources = [model.output(number).get_node().input_value(0) for number in outputs]
    # Names belong to tensors, so an output that is an input or another output needs its own.
    # A Convert that changes nothing would do, but it crashes the CPU plugin with dynamic sizes.
    sources = [
        ops.reshape(port, ops.shape_of(port), special_zero=False).output(0)
        if port.get_node() in parameters or sources.count(port) > 1
        else port
        for port in sources
    ]
    sources = [ops.maximum(p, p).output(0) if _is_cast_back(p) else p for p in sources]
    wanted = {*inputs.values(), *outputs.values()}
    for port in (port for op in model.get_ops() for port in op.outputs()):
        port.get_tensor().set_names(port.get_names() - wanted)
    for port in sources:
        port.get_tensor().set_names(set())
    for parameter, name in zip(parameters, inputs.values(), strict=True):
        parameter.set_friendly_name(name)
        parameter.output(0).get_tensor().set_names({name})
    results = [ov.op.Result(port) for port in sources]
    for result, name in zip(results, outputs.values(), strict=True):
        result.set_friendly_name(name)
        result.output(0).get_tensor().set_names({name})
    renamed = ov.Model(results, model.get_sinks(), parameters, model.get_friendly_name())
    renamed.set_rt_info(interface.domain_json, DOMAIN_KEY.split("."))
    ov.save_model(renamed, path, compress_to_fp16=half)


def _is_cast_back(port: Any) -> bool:
    """Return whether the port is a float input that was cast to other dtypes and back.

    The CPU plugin may drop such casts. It then gives stale memory, or crashes, when a size changes.
    """
    node = port.get_node()
    while node.get_type_name() == "Convert":
        node = node.input_value(0).get_node()
    dtype = node.get_output_element_type(0)
    same_float = dtype.is_real() and dtype == port.get_element_type()
    return bool(same_float and node.get_type_name() == "Parameter")
