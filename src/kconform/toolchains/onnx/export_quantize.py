"""What an export adds to onnxruntime's static quantization: loops, learned ranges, float layers."""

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
from kconform.core.options import IN_FLOATS, QUANTIZE, TRIAL
from kconform.toolchains.onnx import learned, quantize
from kconform.toolchains.onnx.graph import graphs_in
from kconform.toolchains.onnx.qdq import name_of
from kconform.worker.calibration import Samples
from kconform.worker.export import numbered
from kconform.worker.job import Job
from kconform.worker.steps import once

#: With this argument, one calibration serves each choice of nodes. Older releases lack it.
_CACHE = "calibration_cache_path"
_FREE_RANGE = ("Gemm", "MatMul", "Conv", "ConvTranspose", "Add", "Mul")


def quantized(job: Job, onnx_model: bytes) -> bytes:
    mode, samples = job.options[QUANTIZE], numbered.samples(job)
    if mode not in quantize.ACTIVATIONS or not quantize.is_usable(job, onnx_model):
        return bytes(quantize.converted(job, onnx_model, samples))
    content = quantize.prepared(job, onnx_model)
    left = _nodes_of(content, job.options.get(IN_FLOATS, ()), numbered.layer_namer(job))
    # The files of a search are many, and are not needed again.
    step = job.attempt if TRIAL in job.options else job.shared_step
    content = step(Stage.CONVERT, _recurrent_in_integers, content, left, job.folder)
    shared = job.subject.shared
    ranges = once(shared, (_CACHE, content, samples), lambda: f"ranges{len(shared)}.json")
    arguments = content, samples, mode, left, job.subject.folder / ranges, job.folder
    return step(Stage.CONVERT, _calibrated, *arguments)


def _nodes_of(content: bytes, layers: Collection[str], layer_of: Callable[[str], str]) -> list[str]:
    graphs = graphs_in(onnx.load_model_from_string(content).graph) if layers else ()
    return [
        node.name for graph in graphs for node in graph.node if layer_of(name_of(node)) in layers
    ]


def _recurrent_in_integers(content: bytes, left: list[str], folder: Path) -> bytes:
    """Quantize LSTM ops and the products in loops dynamically, as onnxruntime's guide advises.

    Static quantization passes over both.
    """
    main, *bodies = graphs_in(onnx.load_model_from_string(content).graph)
    nodes = [node for node in main.node if node.op_type == "LSTM"]
    nodes += (n for body in bodies for n in body.node if n.op_type in ("LSTM", "MatMul", "Gemm"))
    # It makes a MatMul of each Gemm, under such a name.
    names = [
        f"{n.name}_MatMul" if n.op_type == "Gemm" else n.name for n in nodes if n.name not in left
    ]
    if not names:
        return content
    source, target = Path(folder, "float.onnx"), Path(folder, "recurrent.onnx")
    source.write_bytes(content)
    quantization.quantize_dynamic(
        source,
        target,
        op_types_to_quantize=["LSTM", "MatMul"],
        nodes_to_quantize=names,
        per_channel=True,
        reduce_range=True,
        extra_options={"EnableSubgraph": True},
    )
    return target.read_bytes()


def _with_room(graph: Any, outputs: Mapping[str, tuple[float, float]]) -> dict[str, Any]:
    """Return these ranges as overrides. Behind a ReLU or a clip, a range does that op's work."""
    free = (node.output[0] for node in graph.node if node.op_type in _FREE_RANGE)
    ends = {name: map(np.float32, outputs[name]) for name in free if name in outputs}
    return {name: [{"rmin": low, "rmax": high}] for name, (low, high) in ends.items()}


def _calibrated(
    content: bytes, samples: Samples, mode: str, left: list[str], ranges: Path, folder: Path
) -> bytes:
    feeds = iter(samples)
    reader = SimpleNamespace(get_next=lambda: next(feeds, None))
    source, target = Path(folder, "float.onnx"), Path(folder, "static.onnx")
    proto = onnx.load_model_from_string(content)
    overrides = _with_room(proto.graph, numbered.output_ranges(samples))
    overrides |= learned.as_overrides(proto.graph) if mode == "int8" else {}
    source.write_bytes(proto.SerializeToString())
    del proto
    options: dict[str, Any] = {
        "activation_type": quantization.QuantType[quantize.ACTIVATIONS[mode]],
        "per_channel": True,
        "reduce_range": True,
        "nodes_to_exclude": left,
        "extra_options": {"TensorQuantOverrides": overrides},
    }
    if _CACHE in inspect.signature(quantization.quantize_static).parameters:
        options[_CACHE] = ranges
    with quantize.working_in(folder):
        quantization.quantize_static(source, target, reader, **options)
    return target.read_bytes()
