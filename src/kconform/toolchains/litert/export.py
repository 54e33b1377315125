"""Writes a `.tflite` with the model's names, in its signature and on its tensors."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from ai_edge_litert import schema_py_generated as schema

from kconform.core.finding import Stage
from kconform.core.interface import DOMAIN_KEY, Interface
from kconform.core.options import QUANTIZE
from kconform.toolchains.litert import convert, quantize
from kconform.toolchains.litert.flatbuffer import repacked
from kconform.toolchains.litert.run import artifact
from kconform.worker.export import numbered
from kconform.worker.job import Artifact, Job


def export(way: str, job: Job) -> Artifact:
    path = numbered.folder_of(job) / "model.tflite"
    flatbuffer = (_quantized if QUANTIZE in job.options else _converted)(way, job)
    job.attempt(Stage.CONVERT, write, flatbuffer, job.wanted, path)
    return (quantize.loaded if QUANTIZE in job.options else artifact)(job, path.read_bytes())


def _converted(way: str, job: Job) -> Any:
    if way == "litert":
        return job.attempt(Stage.CONVERT, convert.convert, numbered.with_linear_loops(job))
    # With no object to save, the converter freezes the function itself.
    return job.attempt(Stage.CONVERT, convert.from_function, numbered.traced(job), None)


def _quantized(way: str, job: Job) -> Any:
    samples = numbered.samples(job)
    if way == "litert":
        arguments = numbered.with_linear_loops(job), job.options[QUANTIZE]
        converter = job.attempt(Stage.CONVERT, quantize.converter_for, *arguments)
        return quantize.converted(job, converter, samples)
    make = tf.lite.TFLiteConverter.from_concrete_functions
    converter = job.attempt(Stage.CONVERT, make, [numbered.traced(job)], None)
    # Without a signature, the inputs go by position.
    return quantize.converted(job, converter, ([*feed.values()] for feed in samples))


def write(flatbuffer: bytes, wanted: Interface, path: Path) -> None:
    inputs, outputs = numbered.names_of(wanted)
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
    _add_metadata(model, DOMAIN_KEY, wanted.domain_json)
    with path.open("wb") as file:
        file.writelines(repacked(model, flatbuffer))


def _add_metadata(model: Any, name: str, text: str) -> None:
    entry, buffer = schema.MetadataT(), schema.BufferT()
    entry.name, entry.buffer = name, len(model.buffers)
    buffer.data = np.frombuffer(text.encode(), np.uint8)
    model.buffers.append(buffer)
    model.metadata = [*(model.metadata or ()), entry]


def _ports(names: Mapping[str, str], places: Mapping[str, int]) -> list[Any]:
    ports = [schema.TensorMapT() for _ in names]
    for port, (number, name) in zip(ports, names.items(), strict=True):
        port.name, port.tensorIndex = name, places[number]
    return ports
