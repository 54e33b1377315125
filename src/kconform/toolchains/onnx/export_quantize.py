"""What an export adds to onnxruntime's quantization: loops, learned ranges and float layers."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import onnx
from onnxruntime import quantization

from kconform.core.finding import Stage
from kconform.core.options import IN_FLOATS, INTEGER_ONLY, QUANTIZE, TRIAL
from kconform.toolchains.onnx import learned, means, quantize, recurrent
from kconform.toolchains.onnx.graph import graphs_in
from kconform.toolchains.onnx.order import reads
from kconform.toolchains.onnx.qdq import name_of
from kconform.worker.calibration import Samples
from kconform.worker.export import numbered
from kconform.worker.job import Job
from kconform.worker.steps import once, step_key

#: With this argument, one calibration serves each choice of nodes. Older releases lack it.
_CACHE = "calibration_cache_path"
_FREE_RANGE = ("Gemm", "MatMul", "Conv", "ConvTranspose", "Add", "Mul")


def quantized(job: Job, onnx_model: bytes) -> bytes:
    mode, samples = job.options[QUANTIZE], numbered.samples(job)
    if mode == "fp16":
        return bytes(quantize.converted(job, onnx_model, samples))
    if not quantize.is_usable(job, onnx_model):
        return onnx_model
    shared, integer_only = job.subject.shared, INTEGER_ONLY in job.options
    ranges = learned.Overrides()
    if mode == "int8":
        onnx_model, ranges = job.shared_step(
            Stage.CONVERT, learned.as_clips, onnx_model, integer_only
        )
    content = job.shared_step(Stage.CONVERT, _with_layer_names, quantize.prepared(job, onnx_model))
    layer_of = numbered.layer_namer(job)
    left = _nodes_of(content, job.options.get(IN_FLOATS, ()), layer_of)

    def made() -> bytes:
        if mode == "dynamic":
            return job.attempt(Stage.CONVERT, _dynamic, content, left, job.folder)
        source = job.attempt(Stage.CONVERT, recurrent.in_integers, content, left, job.folder)
        if not integer_only:
            source = means.as_reductions(source, lambda node: _normalizes(layer_of(name_of(node))))
        graph = onnx.load_model_from_string(source).graph
        overrides = _with_room(graph, numbered.output_ranges(samples))
        if ranges:
            names = {port.name for port in graph.input} | {
                n for node in graph.node for n in node.output
            }
            overrides |= {name: each for name, each in ranges.items() if name in names}
            overrides |= learned.weight_scales(graph)
        extra = {"TensorQuantOverrides": overrides, "ForceQuantizeNoInputCheck": integer_only}
        options: dict[str, Any] = {"nodes_to_exclude": left, "extra_options": extra}
        if _CACHE in inspect.signature(quantization.quantize_static).parameters:
            file = once(shared, (_CACHE, hash(source), samples), lambda: f"{len(shared)}.json")
            options[_CACHE] = job.subject.folder / file
        return job.attempt(Stage.CONVERT, _calibrated, source, samples, mode, options, job.folder)

    # The files of a search are many, and are not needed again.
    key = step_key(made.__qualname__, content, job.options)
    return made() if TRIAL in job.options else once(shared, key, made)


def _with_layer_names(content: bytes) -> bytes:
    """Name each node that tf2onnx has made up, such as `LSTM__32`, after the next one's layer."""
    proto, scopes = onnx.load_model_from_string(content), dict[str, str]()
    for node in reversed(proto.graph.node):
        if "/" not in node.name:
            scope = next((scopes[name] for name in node.output if name in scopes), "")
            node.name = f"{scope}/{node.name}".lstrip("/")
        scopes |= dict.fromkeys(reads(node), node.name.rpartition("/")[0])
    return bytes(proto.SerializeToString())


def _nodes_of(content: bytes, layers: Collection[str], layer_of: Callable[[str], str]) -> list[str]:
    graphs = graphs_in(onnx.load_model_from_string(content).graph) if layers else ()
    return [
        node.name for graph in graphs for node in graph.node if layer_of(name_of(node)) in layers
    ]


def _normalizes(layer: str) -> bool:
    return layer.endswith("Normalization)")


def _dynamic(content: bytes, left: list[str], folder: Path) -> bytes:
    """Quantize the weights of all nodes but those named in `left`."""
    proto = onnx.load_model_from_string(content)
    # The quantizer takes a Gemm only if its beta is 1. For an einsum, tf2onnx writes one with a
    # beta of 0 and no bias, so beta has no effect there.
    for node in proto.graph.node:
        if node.op_type == "Gemm" and not any(node.input[2:]):
            for attribute in node.attribute:
                if attribute.name == "beta":
                    attribute.f = 1.0
    source, target = Path(folder, "float.onnx"), Path(folder, "dynamic.onnx")
    onnx.save_model(proto, source)
    # It first makes a MatMul of each Gemm, under such a name.
    excluded = [*left, *(f"{name}_MatMul" for name in left)]
    quantization.quantize_dynamic(
        source, target, per_channel=True, reduce_range=True, nodes_to_exclude=excluded
    )
    return target.read_bytes()


def _with_room(graph: Any, outputs: Mapping[str, tuple[float, float]]) -> dict[str, Any]:
    """Return these ranges as overrides. Behind a ReLU or a clip, a range does that op's work."""
    free = (node.output[0] for node in graph.node if node.op_type in _FREE_RANGE)
    ends = {name: map(np.float32, outputs[name]) for name in free if name in outputs}
    return {name: [{"rmin": low, "rmax": high}] for name, (low, high) in ends.items()}


def _calibrated(
    content: bytes, samples: Samples, mode: str, options: Mapping[str, Any], folder: Path
) -> bytes:
    feeds = iter(samples)
    reader = SimpleNamespace(get_next=lambda: next(feeds, None))
    source, target = Path(folder, "float.onnx"), Path(folder, "static.onnx")
    source.write_bytes(content)
    usual = {"activation_type": quantization.QuantType[quantize.ACTIVATIONS[mode]]}
    with quantize.working_in(folder):
        quantization.quantize_static(
            source, target, reader, per_channel=True, reduce_range=True, **usual, **options
        )
    return target.read_bytes()
