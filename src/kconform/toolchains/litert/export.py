"""Writes a `.tflite` with the model's names, in its signature and on its tensors."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from ai_edge_litert import schema_py_generated as schema

from kconform.core.finding import Stage
from kconform.core.interface import DOMAIN_KEY, Interface
from kconform.core.options import IN_FLOATS, INTEGER_ONLY, QUANTIZE, TRIAL
from kconform.toolchains.litert import convert, int8, integer_only, quantize
from kconform.toolchains.litert.flatbuffer import repacked
from kconform.toolchains.litert.run import artifact
from kconform.worker.calibration import Samples
from kconform.worker.export import numbered
from kconform.worker.export.integers import require_integers
from kconform.worker.job import Artifact, Job


def export(way: str, job: Job) -> Artifact:
    flatbuffer = _quantized(way, job) if QUANTIZE in job.options else _converted(way, job)
    if INTEGER_ONLY in job.options:
        require_integers(integer_only.float_ops(flatbuffer, numbered.layer_namer(job)))
        arguments = flatbuffer, job.options[QUANTIZE], numbered.state(job)
        flatbuffer = job.attempt(Stage.CONVERT, integer_only.with_integer_ports, *arguments)
    return delivered(job, flatbuffer)


def delivered(job: Job, flatbuffer: bytes) -> Artifact:
    """Write a converted model with numbered ports as the export's file, and load that."""
    path = numbered.folder_of(job) / "model.tflite"
    job.attempt(Stage.CONVERT, write, flatbuffer, job.wanted, path)
    flatbuffer = path.read_bytes()
    load = quantize.loaded if QUANTIZE in job.options else artifact
    made = load(job, flatbuffer)
    if job.device == "micro":
        from kconform.toolchains.litert import micro

        made = replace(made, advice=micro.needs(flatbuffer))
    return made


def _converted(way: str, job: Job) -> Any:
    if way == "litert":
        return job.attempt(Stage.CONVERT, convert.convert, numbered.with_linear_loops(job))
    # With no object to save, the converter freezes the function itself.
    return job.attempt(Stage.CONVERT, convert.from_function, numbered.traced(job), None)


def _quantized(way: str, job: Job) -> Any:
    source = numbered.with_linear_loops(job) if way == "litert" else numbered.traced(job)
    arguments = source, job.options[QUANTIZE], numbered.samples(job)
    made = job.shared_step(Stage.CONVERT, _through_the_converter, *arguments)
    if job.options[QUANTIZE] != "int8":
        return made
    layers = job.options.get(IN_FLOATS)
    tensors = int8.tensors_of(made, layers, numbered.layer_namer(job)) if layers else []
    # The search for layers to leave in floats makes many trial files, so those are not kept.
    step = job.attempt if TRIAL in job.options else job.shared_step
    return step(Stage.CONVERT, int8.quantized, made, tensors)


def _through_the_converter(source: Any, mode: str, given: Samples) -> Any:
    """Return the quantized model, or for int8 the calibrated one, which is still in floats."""
    samples: Iterable[Any] = given
    if isinstance(source, str):
        converter = quantize.converter_for(source, mode)
    else:
        converter = tf.lite.TFLiteConverter.from_concrete_functions([source], None)
        # Without a signature, the inputs go by position.
        samples = ([*feed.values()] for feed in given)
    if mode in quantize.WEIGHTS_ONLY:
        return quantize.WEIGHTS_ONLY[mode](converter)
    if mode == "16x8":
        return quantize.to_16x8(converter, samples)
    return int8.with_ranges(int8.calibrated(converter, samples), numbered.output_ranges(given))


def write(flatbuffer: bytes, wanted: Interface, path: Path) -> None:
    inputs, outputs = numbered.names_of(wanted)
    model = schema.ModelT.InitFromObj(schema.Model.GetRootAs(flatbuffer))
    graph = model.subgraphs[0]
    ports = (port for old in model.signatureDefs or () for port in (*old.inputs, *old.outputs))
    places = {port.name.decode(): port.tensorIndex for port in ports}
    if not places.keys() >= inputs.keys():
        # Without a signature, or with a converter's own names, the ports go by position.
        places = dict(zip(sorted(inputs), graph.inputs, strict=True))
        places |= zip(sorted(outputs), graph.outputs, strict=True)
    graph.inputs, graph.outputs = [places[n] for n in inputs], [places[n] for n in outputs]
    # A tensor that is passed through, or given twice, keeps the first of its names.
    for number, name in reversed([*inputs.items(), *outputs.items()]):
        graph.tensors[places[number]].name = name
    signature = schema.SignatureDefT()
    signature.signatureKey = "serving_default"
    signature.subgraphIndex = 0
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
