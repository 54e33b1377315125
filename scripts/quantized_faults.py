"""Plants a fault in a quantized file: in one of its weights, biases or activations, by chance."""

from __future__ import annotations

import contextlib
import random
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import onnx
from ai_edge_litert import schema_py_generated as schema
from onnx import numpy_helper

from kconform.judge.binding import in_port_order
from kconform.judge.evidence import Array
from kconform.judge.quantized.twin import levels_of
from kconform.toolchains.litert import flatbuffer as flat
from kconform.toolchains.litert import quantize as litert_quantize
from kconform.toolchains.onnx import qdq
from kconform.toolchains.onnx import quantize as onnx_quantize
from kconform.toolchains.onnx.run import with_its_twin
from kconform.worker.job import Artifact, Job, NotApplicable

FAULTS = ("scale_doubled", "zero_point_moved", "bias_lost", "kernel_transposed")
#: The LiteRT ops with a kernel, which is their second operand, and where their bias is.
_BIASES = {"FULLY_CONNECTED": 2, "CONV_2D": 2, "DEPTHWISE_CONV_2D": 2, "TRANSPOSE_CONV": 3}
_TYPES = flat.names_in(schema.TensorType)

#: Each plants the fault in one place.
Places = Iterator[Callable[[], None]]


def _moved(zero_point: Array, dtype: str) -> Array:
    """By an eighth of the range, towards its middle."""
    low, high = levels_of(dtype)
    shift = (high - low + 1) // 8
    return np.where(zero_point > (low + high) // 2, zero_point - shift, zero_point + shift)


def _transposed(kernel: Array) -> Array:
    """Its rows and columns swapped if they are as many, and else read in the other order."""
    square = [n for n in range(kernel.ndim - 1) if kernel.shape[n] == kernel.shape[n + 1] > 1]
    if square:
        return kernel.swapaxes(square[-1], square[-1] + 1)
    return kernel.T.reshape(kernel.shape)


def _in_litert(model: Any, fault: str) -> Places:
    def edit(tensor: Any, change: Callable[[Array], Array]) -> None:
        data = model.buffers[tensor.buffer].data.view(_TYPES[tensor.type].lower())
        new = np.ascontiguousarray(change(data.reshape(flat.numbers(tensor.shape))))
        model.buffers.append(flat.table(schema.BufferT, data=new.ravel().view(np.uint8)))
        tensor.buffer = len(model.buffers) - 1

    def double(*tensors: Any) -> None:
        for tensor in filter(flat.has_scale, tensors):
            tensor.quantization.scale = tensor.quantization.scale * 2

    def move(tensor: Any) -> None:
        given = tensor.quantization
        given.zeroPoint = _moved(given.zeroPoint, _TYPES[tensor.type].lower())

    graph = model.subgraphs[0]
    for op in graph.operators:
        if (kind := flat.kind_of(model, op)) not in _BIASES:
            continue
        operands = flat.numbers(op.inputs)
        kernel, result = graph.tensors[operands[1]], graph.tensors[op.outputs[0]]
        biases = [graph.tensors[n] for n in operands[_BIASES[kind] :] if n >= 0]
        if not (flat.has_scale(kernel) and flat.is_constant(model, kernel)):
            continue
        if fault == "scale_doubled":
            # The runtime refuses a bias whose scale does not go with the kernel's.
            yield partial(double, kernel, *biases)
        elif fault == "kernel_transposed":
            yield partial(edit, kernel, _transposed)
        elif fault == "bias_lost":
            yield from (partial(edit, bias, np.zeros_like) for bias in biases)
        elif result.type == schema.TensorType.INT8:
            # Only an 8-bit activation may have a zero point.
            yield partial(move, result)


def _in_onnx(proto: Any, fault: str) -> Places:
    constants = qdq.constants_of(proto.graph)

    def edit(node: Any, place: int, change: Callable[[Array], Array]) -> None:
        old = qdq.array_of(constants[node.input[place]])
        node.input[place] += "_planted"
        new = np.asarray(change(old), old.dtype)
        proto.graph.initializer.append(numpy_helper.from_array(new, node.input[place]))

    def moved(zero_point: Array) -> Array:
        return _moved(zero_point.astype(int), zero_point.dtype.name)

    for node in proto.graph.node:
        if node.op_type == qdq.DEQUANTIZE:
            stored = constants.get(node.input[0])
            is_bias = stored is not None and stored.data_type == onnx.TensorProto.INT32
            if fault == "bias_lost" and is_bias:
                yield partial(edit, node, 0, np.zeros_like)
            elif fault == "kernel_transposed" and stored is not None and len(stored.dims) > 1:
                yield partial(edit, node, 0, _transposed)
            elif fault == "scale_doubled" and not is_bias:
                yield partial(edit, node, 1, lambda scale: scale * 2)
            elif fault == "zero_point_moved" and not is_bias:
                yield partial(edit, node, 2, moved)
        elif node.op_type.endswith("Integer") and node.input[1] in constants:
            if fault == "kernel_transposed":
                yield partial(edit, node, 1, _transposed)
            elif fault == "zero_point_moved":
                yield partial(edit, node, 3, moved)
        elif fault == "scale_doubled" and node.name.endswith("_scales_mul"):
            yield partial(edit, node, 1, lambda scale: scale * 2)


def spoiled(content: bytes, fault: str, seed: int = 0) -> bytes:
    """A .tflite or .onnx file with the fault. Raises NotApplicable if it has no place for one."""
    is_litert = content[4:8] == b"TFL3"
    if is_litert:
        model = schema.ModelT.InitFromPackedBuf(content, 0)
    else:
        model = onnx.load_model_from_string(content)
    if not (places := list((_in_litert if is_litert else _in_onnx)(model, fault))):
        raise NotApplicable(f"the file has no place for {fault}")
    random.Random(seed).choice(places)()
    return bytes(flat.packed(model, len(content)) if is_litert else model.SerializeToString())


def planted(toolchain: str, job: Job) -> Artifact:
    """A driver. It plants one of the faults that change an output, and names it in a note."""
    module: Any = litert_quantize if toolchain == "litert" else onnx_quantize
    load = litert_quantize.loaded if toolchain == "litert" else with_its_twin
    content = module.quantized_file(job)
    sound = _answers(job, load(job, content))
    rng = random.Random(f"{job.subject.case.name} {toolchain} {job.options}")
    for fault in rng.sample(FAULTS, len(FAULTS)):
        with contextlib.suppress(NotApplicable):
            wrong = load(job, spoiled(content, fault, rng.randrange(2**32)))
            if _answers(job, wrong) != sound:
                return replace(wrong, placement=None, notes=[fault])
    raise NotApplicable("no fault changes an output")


def _answers(job: Job, artifact: Artifact) -> list[bytes]:
    assert artifact.run is not None
    slots = in_port_order(job.subject.inputs, artifact.inputs)
    feeds = ([feed[slot.label].copy() for slot in slots] for feed in job.subject.feeds)
    return [np.array(p.value).tobytes() for feed in feeds for p in artifact.run(feed).outputs]
