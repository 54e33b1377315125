"""Writes an `.onnx` file with the model's names, in the model's order."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import onnx
from onnx import helper

from kconform.core.finding import Stage
from kconform.core.interface import DOMAIN_KEY, Interface
from kconform.core.options import INTEGER_ONLY, QUANTIZE
from kconform.toolchains.onnx import convert, export_quantize, integer_only, weights
from kconform.toolchains.onnx.graph import graphs_in
from kconform.toolchains.onnx.order import sort_nodes
from kconform.toolchains.onnx.releases import oldest_runtime
from kconform.toolchains.onnx.run import artifact, with_its_twin
from kconform.worker.export import numbered
from kconform.worker.export.integers import require_integers
from kconform.worker.export.names import renaming, require_distinct
from kconform.worker.job import Artifact, Job


def export(way: str, job: Job) -> Artifact:
    require_distinct(job.wanted)
    opset = job.options.get("opset")
    # If fitness is measured, the conversion is kept. A quantized file is then compared with the
    # float one, and may be made again with some layers in floats.
    step = job.attempt if job.subject.case.setup.fitness is None else job.shared_step
    if way == "onnx":
        content = step(Stage.CONVERT, weights.from_function, numbered.function(job), opset)
    else:
        arguments = numbered.saved_model(job), opset, job.folder
        content = step(Stage.CONVERT, convert.from_saved_model, *arguments)
    if QUANTIZE in job.options:
        content = export_quantize.quantized(job, content)
    if INTEGER_ONLY in job.options:
        require_integers(integer_only.float_ops(content, numbered.layer_namer(job)))
        content = integer_only.with_integer_ports(content, numbered.state(job))
    return delivered(job, content)


def delivered(job: Job, content: bytes) -> Artifact:
    """Write a converted model with numbered ports as the export's file, and load that."""
    require_distinct(job.wanted)
    path = numbered.folder_of(job) / "model.onnx"
    oldest = job.attempt(Stage.CONVERT, write, content, job.wanted, path)
    load = with_its_twin if QUANTIZE in job.options else artifact
    made = load(job, path.read_bytes())
    # The checker comes after loading, since the runtime's refusal of an op says more.
    job.attempt(Stage.LOAD, onnx.checker.check_model, str(path))
    advice = [f"onnxruntime before {oldest} cannot load it"]
    if job.options.get(QUANTIZE) not in (None, "fp16"):
        advice.append("it is quantized for onnxruntime's CPU; TensorRT takes only symmetric int8")
    return replace(made, advice=advice)


def write(content: bytes, wanted: Interface, path: Path) -> str:
    """Write the file, and return the oldest release of onnxruntime that can load it."""
    inputs, outputs = numbered.names_of(wanted)
    proto = onnx.load_model_from_string(content)
    for ports, names in ((proto.graph.input, inputs), (proto.graph.output, outputs)):
        places = {number: place for place, number in enumerate(names)}
        ports.sort(key=lambda port, places=places: places.get(port.name, len(places)))
    if any(node.op_type in ("Loop", "If") for node in proto.graph.node):
        sort_nodes(proto.graph)
    graphs = list(graphs_in(proto.graph))
    declared = [each for graph in graphs for each in _declared(graph)]
    lists = [each for g in graphs for node in g.node for each in (node.input, node.output)]
    used = [*(each.name for each in declared), *(name for names in lists for name in names)]
    new = renaming({**inputs, **outputs}, used)
    for each in declared:
        each.name = new.get(each.name, each.name)
    for each in lists:
        each[:] = [new.get(name, name) for name in each]
    _name_dynamic_axes(graphs)
    # ONNX demands a rank of each output, which tf2onnx loses behind some loops.
    for port, feature in zip(proto.graph.output, wanted.outputs, strict=False):
        tensor = port.type.tensor_type
        if not tensor.HasField("shape") and feature.shape is not None:
            tensor.shape.SetInParent()
            tensor.shape.dim.extend(onnx.TensorShapeProto.Dimension() for _ in feature.shape)
    # The quantizer raises the opset for 16-bit tensors, and leaves the IR version as it was.
    standard = [each for each in proto.opset_import if not each.domain]
    proto.ir_version = max(proto.ir_version, helper.find_min_ir_version_for(standard))
    oldest = oldest_runtime(proto)
    proto.metadata_props.add(key="kconform.oldest_onnxruntime", value=oldest)
    proto.metadata_props.add(key=DOMAIN_KEY, value=wanted.domain_json)
    path.write_bytes(proto.SerializeToString())
    return oldest


def _name_dynamic_axes(graphs: Sequence[Any]) -> None:
    """Rename tf2onnx's `unk__N` axes, each after the first input or output that has it."""
    new: dict[str, str] = {}
    for port in (*graphs[0].input, *graphs[0].output):
        stem = re.sub(r"\W", "_", port.name)
        for number, axis in enumerate(port.type.tensor_type.shape.dim):
            if axis.dim_param:
                name = f"{stem}_axis_{number}"
                # Axes of one name must have one size, so a name that is taken is not used again.
                new.setdefault(axis.dim_param, axis.dim_param if name in new.values() else name)
    for graph in graphs:
        for port in (*graph.input, *graph.output, *graph.value_info):
            for axis in port.type.tensor_type.shape.dim:
                if axis.dim_param in new:
                    axis.dim_param = new[axis.dim_param]


def _declared(graph: Any) -> Iterator[Any]:
    yield from (*graph.input, *graph.output, *graph.value_info, *graph.initializer)
