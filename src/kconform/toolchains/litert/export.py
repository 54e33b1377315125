"""Writes a `.tflite` with the model's names, in its signature and on its tensors."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import flatbuffers
from ai_edge_litert import schema_py_generated as schema

from kconform.core.finding import Stage
from kconform.toolchains.litert import convert
from kconform.toolchains.litert.run import artifact
from kconform.worker.export import numbered
from kconform.worker.job import Artifact, Job


def export(way: str, job: Job) -> Artifact:
    if way == "litert":
        flatbuffer = job.attempt(Stage.CONVERT, convert.convert, numbered.saved_model(job))
    else:
        # With no object to save, the converter freezes the function itself.
        flatbuffer = job.attempt(Stage.CONVERT, convert.from_function, numbered.traced(job), None)
    path = numbered.folder_of(job) / "model.tflite"
    job.attempt(Stage.CONVERT, write, flatbuffer, *numbered.names_of(job.wanted), path)
    return artifact(job, path.read_bytes())


def write(
    flatbuffer: bytes, inputs: Mapping[str, str], outputs: Mapping[str, str], path: Path
) -> None:
    model = schema.ModelT.InitFromObj(schema.Model.GetRootAs(flatbuffer))
    graph = model.subgraphs[0]
    if model.signatureDefs:
        [old] = model.signatureDefs
        places = {port.name.decode(): port.tensorIndex for port in (*old.inputs, *old.outputs)}
    else:
        places = dict(zip(sorted(inputs), graph.inputs, strict=True))
        places |= zip(sorted(outputs), graph.outputs, strict=True)
    graph.inputs, graph.outputs = [places[n] for n in inputs], [places[n] for n in outputs]
    # A tensor that is passed through, or given twice, keeps the first of its names.
    for number, name in reversed([*inputs.items(), *outputs.items()]):
        graph.tensors[places[number]].name = name
    signature = schema.SignatureDefT()
    signature.signatureKey, signature.subgraphIndex = "serving_default", 0
    signature.inputs, signature.outputs = _ports(inputs, places), _ports(outputs, places)
    model.signatureDefs = [signature]
    builder = flatbuffers.Builder(len(flatbuffer) + 2**16)
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    path.write_bytes(builder.Output())


def _ports(names: Mapping[str, str], places: Mapping[str, int]) -> list[Any]:
    ports = [schema.TensorMapT() for _ in names]
    for port, (number, name) in zip(ports, names.items(), strict=True):
        port.name, port.tensorIndex = name, places[number]
    return ports
