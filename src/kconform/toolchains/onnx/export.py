"""Writes an `.onnx` file with the model's names, in the model's order."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import onnx

from kconform.core.finding import Stage
from kconform.core.options import QUANTIZE
from kconform.toolchains.onnx import convert, quantize
from kconform.toolchains.onnx.graph import graphs_in
from kconform.toolchains.onnx.run import artifact, with_its_twin
from kconform.worker.export import numbered
from kconform.worker.export.names import renaming, require_distinct
from kconform.worker.job import Artifact, Job


def export(way: str, job: Job) -> Artifact:
    require_distinct(job.wanted)
    opset = job.options.get("opset")
    if way == "onnx":
        content = job.attempt(Stage.CONVERT, convert.from_function, numbered.function(job), opset)
    else:
        arguments = numbered.saved_model(job), opset, job.folder
        content = job.attempt(Stage.CONVERT, convert.from_saved_model, *arguments)
    if QUANTIZE in job.options:
        content = quantize.converted(job, content, numbered.samples(job))
    path = numbered.folder_of(job) / "model.onnx"
    job.attempt(Stage.CONVERT, write, content, *numbered.names_of(job.wanted), path)
    return (with_its_twin if QUANTIZE in job.options else artifact)(job, path.read_bytes())


def write(
    content: bytes, inputs: Mapping[str, str], outputs: Mapping[str, str], path: Path
) -> None:
    proto = onnx.load_model_from_string(content)
    for ports, names in ((proto.graph.input, inputs), (proto.graph.output, outputs)):
        places = {number: place for place, number in enumerate(names)}
        ports.sort(key=lambda port, places=places: places.get(port.name, len(places)))
    graphs = list(graphs_in(proto.graph))
    declared = [each for graph in graphs for each in _declared(graph)]
    lists = [each for g in graphs for node in g.node for each in (node.input, node.output)]
    used = [*(each.name for each in declared), *(name for names in lists for name in names)]
    new = renaming({**inputs, **outputs}, used)
    for each in declared:
        each.name = new.get(each.name, each.name)
    for each in lists:
        each[:] = [new.get(name, name) for name in each]
    path.write_bytes(proto.SerializeToString())


def _declared(graph: Any) -> Iterator[Any]:
    yield from (*graph.input, *graph.output, *graph.value_info, *graph.initializer)
