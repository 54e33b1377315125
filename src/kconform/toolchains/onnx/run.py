"""Loads an ONNX model on onnxruntime, and adds what the `onnx` package can tell about it."""

from __future__ import annotations

import importlib
import importlib.util
import math
import shutil
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort
from onnx import numpy_helper

from kconform.core.errors import InputError
from kconform.core.finding import Stage
from kconform.judge.evidence import Answer, Array, Example, NotJudged, Port
from kconform.toolchains.onnx.exposing import with_every_tensor, with_results_rounded
from kconform.toolchains.onnx.graph import graphs_in, onnx_proto
from kconform.toolchains.onnx.qdq import constants_of, dtype_of
from kconform.toolchains.onnx.session import absence as absence
from kconform.toolchains.onnx.session import call, feed_of, load_unoptimized, opened, running
from kconform.toolchains.onnx.twin import with_twin
from kconform.worker.against import adapted
from kconform.worker.job import Artifact, ExactKernels, HalfConstants, Job, NotApplicable
from kconform.worker.steps import Breakdown, gives

#: Without VNNI, an x86 processor adds two products of u8 and s8 in 16 bits, which can saturate.
#: This session option makes onnxruntime use u8 weights instead.
_UNSIGNED_WEIGHTS = "session.x64quantprecision"
_SATURATES = (
    f"the file is faithful only with the session option {_UNSIGNED_WEIGHTS}=1: this processor "
    "has no VNNI, and onnxruntime's sums of 8-bit weights saturate on it; for such processors, "
    "set that option or quantize with reduce_range"
)


def count_loops(graph: Any) -> int:
    count = 0
    for node in graph.node:
        if node.op_type in ("Loop", "Scan", "RNN", "GRU", "LSTM", "DynamicQuantizeLSTM"):
            count += 2 if any(attr.s == b"bidirectional" for attr in node.attribute) else 1
        count += sum(count_loops(attr.g) for attr in node.attribute if attr.HasField("g"))
    return count


@gives("loops")
def loops(onnx_model: bytes) -> int:
    return count_loops(onnx.load_model_from_string(onnx_model).graph)


def artifact(job: Job, onnx_model: bytes | str) -> Artifact:
    """Load a serialized model, or the file at a path, with any external data beside it."""
    if isinstance(onnx_model, str):
        proto = onnx.load_model(onnx_model, "protobuf", load_external_data=False)
    else:
        proto = onnx.load_model_from_string(onnx_model)
    inputs, outputs = inputs_of(proto), [port.name for port in proto.graph.output]
    if job.device == "reference":
        made = running(job, _evaluator(job, onnx_model), inputs, outputs)
    else:
        made = opened(job, onnx_model)
    job.record(loops, onnx_model, optional=True)
    folder = str(Path(onnx_model).parent) if isinstance(onnx_model, str) else ""
    return replace(
        made,
        inputs=inputs,
        loops=count_loops(proto.graph),
        halves=_halves(proto.graph, folder),
        tensors=lambda arrays: job.attempt(Stage.RUN, _tensors, onnx_model, inputs, arrays),
        save=partial(_saved, onnx_model, proto),
    )


def _evaluator(job: Job, onnx_model: bytes | str) -> Any:
    if importlib.util.find_spec("onnx.reference") is None:
        raise NotApplicable("onnx has had a reference evaluator only since 1.13")
    from onnx.reference import ReferenceEvaluator

    return job.attempt(Stage.LOAD, ReferenceEvaluator, onnx_model)


def _saved(onnx_model: bytes | str, proto: Any, folder: Path) -> Path:
    path = folder / "model.onnx"
    if isinstance(onnx_model, bytes):
        path.write_bytes(onnx_model)
        return path
    shutil.copyfile(onnx_model, path)
    entries = (each for tensor in proto.graph.initializer for each in tensor.external_data)
    for name in {entry.value for entry in entries if entry.key == "location"}:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(Path(onnx_model).parent / name, folder / name)
    return path


def write_examples(folder: Path, examples: Sequence[Example]) -> None:
    """Write the calls beside the file, as `onnx_test_runner` and `onnx.backend.test` read them."""
    for number, example in enumerate(examples):
        data = folder / f"test_data_set_{number}"
        data.mkdir()
        for side, arrays in zip(("input", "output"), example, strict=True):
            for place, (name, array) in enumerate(arrays.items()):
                onnx.save_tensor(numpy_helper.from_array(array, name), data / f"{side}_{place}.pb")


def _halves(graph: Any, folder: str) -> HalfConstants | None:
    constants = [tensor for each in graphs_in(graph) for tensor in constants_of(each).values()]
    half = [tensor for tensor in constants if tensor.data_type == onnx.TensorProto.FLOAT16]
    wide = [tensor for tensor in constants if tensor.data_type == onnx.TensorProto.FLOAT]
    if not half:
        return None
    return HalfConstants(
        sum(math.prod(tensor.dims) for tensor in half),
        sum(math.prod(tensor.dims) for tensor in wide),
        lambda: [numpy_helper.to_array(tensor, folder) for tensor in half],
    )


def _tensors(
    onnx_model: bytes | str, inputs: Sequence[Port], arrays: Sequence[Array]
) -> dict[str, Array]:
    exposed, made = with_every_tensor(onnx_model)
    values = call(load_unoptimized(exposed), feed_of(inputs, arrays))
    # The node's name is included, since an output's own name has lost its layer's scope.
    pairs = zip(made.items(), values, strict=True)
    return {f"{node};{name}": v for (name, node), v in pairs if isinstance(v, np.ndarray)}


def from_file(path: str, job: Job) -> Artifact:
    _check_external_data(onnx_proto(path), path)
    made = with_its_twin(job, path)
    if made.twin and job.device == "cpu":
        made = replace(made, exact=_exact_kernels(job, path, made.inputs))
    return adapted(job.subject.inputs, made)


def _exact_kernels(job: Job, path: str, inputs: Sequence[Port]) -> ExactKernels:
    """Return a way to run the file with unsigned weights, whose sums do not saturate."""

    @cache
    def session() -> Any:
        options = ort.SessionOptions()
        options.add_session_config_entry(_UNSIGNED_WEIGHTS, "1")
        return ort.InferenceSession(path, options, providers=["CPUExecutionProvider"])

    return ExactKernels(partial(_answer, job, session, inputs), _SATURATES)


def _answer(
    job: Job, session: Callable[[], Any], inputs: Sequence[Port], arrays: Sequence[Array]
) -> Answer:
    feed = feed_of(inputs, arrays)
    values = job.attempt(Stage.RUN, lambda: call(session(), feed))
    ports = enumerate(session().get_outputs())
    return Answer([Port((port.name,), values[i], key=i) for i, port in ports])


def with_its_twin(job: Job, onnx_model: bytes | str) -> Artifact:
    made = artifact(job, onnx_model)
    if made.halves and job.device == "cpu":
        session = cache(lambda: load_unoptimized(with_results_rounded(onnx_model)))
        made = replace(made, in_half=partial(_in_half, job, session, made.inputs))
    return with_twin(made, onnx_model, _load_twin)


def _load_twin(onnx_model: bytes) -> Any:
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    # An arena would keep the memory of its largest run, which holds every activation.
    options.enable_cpu_mem_arena = False
    # Its threads would spin while the next run's noise is drawn.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return ort.InferenceSession(onnx_model, options, providers=["CPUExecutionProvider"])


def _in_half(
    job: Job, session: Callable[[], Any], inputs: Sequence[Port], arrays: Sequence[Array]
) -> Answer:
    """Run the copy of the model that rounds each float16 result.

    That copy is kconform's own work, so a failure to load it is no finding.
    """
    try:
        job.attempt(Stage.LOAD, session)
    except Breakdown as error:
        raise NotJudged(f"it could not be run in real float16: {error.finding.detail}") from None
    return _answer(job, session, inputs, arrays)


def _check_external_data(proto: Any, path: str) -> None:
    for tensor in proto.graph.initializer:
        entries = {entry.key: entry.value for entry in tensor.external_data}
        if "location" in entries:
            data = Path(path).parent / entries["location"]
            if not data.is_file():
                raise InputError(
                    f"{path} keeps its weights in {data}, which is missing; put it there"
                )
            if data.stat().st_size < int(entries.get("offset", 0)) + int(entries.get("length", 0)):
                raise InputError(f"{data} is truncated; save or download it again")


def inputs_of(proto: Any) -> list[Port]:
    constants = {tensor.name for tensor in proto.graph.initializer}
    return [_input(port) for port in proto.graph.input if port.name not in constants]


def _input(port: Any) -> Port:
    tensor = port.type.tensor_type
    sizes = [d.dim_value if d.HasField("dim_value") else None for d in tensor.shape.dim]
    shape = sizes if tensor.HasField("shape") else None
    return Port((port.name,), shape=shape, dtype=dtype_of(tensor.elem_type))
