"""Quantizes an export to int8 in the converter's own three steps: convert, calibrate, quantize.

Taking them one by one lets loops be calibrated. It also lets one calibration serve every choice of
layers to leave in floats.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any
from unittest import mock

import tensorflow as tf
from ai_edge_litert import schema_py_generated as schema
from tensorflow.lite.python import convert
from tensorflow.lite.python.optimize import calibrator

from kconform.toolchains.litert import flatbuffer as flat
from kconform.toolchains.litert.op_names import op_names

#: These ops rescale their results, which can therefore be given any range.
_FREE_RANGE = {"FULLY_CONNECTED", "BATCH_MATMUL", "CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV"}
_FREE_RANGE |= {"ADD", "SUB", "MUL", "MEAN"}


def calibrated(converter: Any, samples: Iterable[Any]) -> bytes:
    """Return the model that the converter would quantize, with the range of each tensor."""
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: samples
    with mock.patch.object(converter, "_quantize", lambda model, *args, **kwargs: model):
        in_floats = calibrator.add_intermediate_tensors(converter.convert())
    if not flat.count_loops(in_floats):
        return bytes(calibrator.Calibrator(in_floats).calibrate(lambda: samples))
    # The runtime allocates no memory for a loop's results that no op reads, but the calibrator
    # reads them all. So each gets a reader for the calibration, which is removed afterwards.
    model = schema.ModelT.InitFromPackedBuf(in_floats, 0)
    counts = [len(graph.operators or ()) for graph in model.subgraphs]
    for graph in model.subgraphs:
        _read_loop_results(model, graph)
    ranged = calibrator.Calibrator(bytes(flat.packed(model))).calibrate(lambda: samples)
    model = schema.ModelT.InitFromPackedBuf(ranged, 0)
    for graph, count in zip(model.subgraphs, counts, strict=True):
        graph.operators = (graph.operators or [])[:count]
    return bytes(flat.packed(model))


def _read_loop_results(model: Any, graph: Any) -> None:
    """Append a RANK op for each result of each loop."""
    loops = [op for op in graph.operators or () if flat.kind_of(model, op) == "WHILE"]
    for place in (place for op in loops for place in flat.numbers(op.outputs)):
        rank = flat.table(schema.TensorT, type=schema.TensorType.INT32, name="rank", shape=[])
        graph.tensors.append(rank)
        code, result = flat.code_of(model, "RANK"), len(graph.tensors) - 1
        op = flat.table(schema.OperatorT, opcodeIndex=code, inputs=[place], outputs=[result])
        graph.operators.append(op)


def with_ranges(ranged: bytes, outputs: Mapping[str, tuple[float, float]]) -> bytes:
    """Return the calibrated model with these ranges for its outputs.

    An output keeps its calibrated range unless the op that makes it is in `_FREE_RANGE`.
    """
    content = bytearray(ranged)
    view = schema.Model.GetRootAs(content)
    model = schema.ModelT.InitFromObj(view)
    graph = model.subgraphs[0]
    for op, name in zip(graph.operators or (), op_names(model, 0), strict=True):
        if name in outputs and flat.kind_of(model, op) in _FREE_RANGE:
            given = view.Subgraphs(0).Tensors(int(op.outputs[0])).Quantization()
            if given and given.MinLength() == 1:
                given.MinAsNumpy()[0], given.MaxAsNumpy()[0] = outputs[name]
    return bytes(content)


def tensors_of(ranged: bytes, layers: Collection[str], layer_of: Callable[[str], str]) -> list[str]:
    """Return the names of the results of these layers' ops."""
    model = schema.ModelT.InitFromPackedBuf(ranged, 0)
    return [
        graph.tensors[place].name.decode()
        for number, graph in enumerate(model.subgraphs)
        for op, name in zip(graph.operators or (), op_names(model, number), strict=True)
        if layer_of(name) in layers
        for place in flat.numbers(op.outputs)
    ]


def quantized(ranged: bytes, left_in_floats: list[str]) -> bytes:
    made = convert.mlir_quantize(ranged, denylisted_nodes=left_in_floats)
    return bytes(convert.deduplicate_readonly_buffers(made))
