"""onnxruntime and its execution providers, and onnx's reference evaluator as a second opinion."""

from __future__ import annotations

import importlib
import importlib.util
import json
import math
import re
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort
from onnx import numpy_helper, parser

from kconform.core.errors import InputError
from kconform.core.finding import Stage
from kconform.core.precision import FP32, SHADER
from kconform.core.reason import Why
from kconform.judge.evidence import Answer, Array, NotJudged, Port
from kconform.toolchains.onnx.exposing import with_every_tensor, with_results_rounded
from kconform.toolchains.onnx.graph import graphs_in, onnx_proto
from kconform.toolchains.onnx.qdq import constants_of, dtype_of
from kconform.toolchains.onnx.twin import with_twin
from kconform.worker.against import adapted
from kconform.worker.job import Artifact, ExactKernels, HalfConstants, Job, NotApplicable, Placement
from kconform.worker.messages import summarize
from kconform.worker.steps import Breakdown, gives

#: Each device's provider, with the options that keep it to fp32.
_PROVIDERS: dict[str, tuple[str, dict[str, str]]] = {
    "cuda": ("CUDAExecutionProvider", {"use_tf32": "0"}),
    # TensorRT has no such option: the pool sets NVIDIA_TF32_OVERRIDE=0.
    "tensorrt": ("TensorrtExecutionProvider", {"trt_fp16_enable": "False"}),
    "coreml_ep": ("CoreMLExecutionProvider", {"ModelFormat": "MLProgram"}),
    "directml": ("DmlExecutionProvider", {}),
    "openvino_ep": (
        "OpenVINOExecutionProvider",
        {"load_config": '{"CPU": {"INFERENCE_PRECISION_HINT": "f32"}}'},
    ),
    "webgpu": ("WebGpuExecutionProvider", {}),
}
#: Providers that come as packages of their own.
_PLUGINS = {"openvino_ep": "onnxruntime_ep_openvino", "webgpu": "onnxruntime_ep_webgpu"}
#: In WebGPU, float16 is an optional feature. SwiftShader lacks it.
_NO_HALF = "requires f16 but the device does not support it"
#: Without VNNI, an x86 processor adds two products of u8 and s8 in 16 bits. This has it use u8.
_UNSIGNED_WEIGHTS = "session.x64quantprecision"
_SATURATES = (
    f"the file is faithful only with the session option {_UNSIGNED_WEIGHTS}=1: this processor "
    "has no VNNI, and onnxruntime's sums of 8-bit weights saturate on it; for such processors, "
    "set that option or quantize with reduce_range"
)
_NO_PROVIDER = re.compile(r"Provider type for \w+ node .* is not set")


@gives("session")
def load(onnx_model: bytes | str) -> Any:
    return ort.InferenceSession(onnx_model, providers=["CPUExecutionProvider"])


@gives("session")
def load_unoptimized(onnx_model: bytes | str) -> Any:
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    return ort.InferenceSession(onnx_model, options, providers=["CPUExecutionProvider"])


@gives("session")
def load_on(onnx_model: bytes | str, provider: str, settings: dict[str, str], folder: Path) -> Any:
    if provider.startswith(("CUDA", "Tensorrt")) and hasattr(ort, "preload_dlls"):
        # CUDA and cuDNN come in wheels, which are on no library path.
        ort.preload_dlls()
    options = ort.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, f"{folder}/profile"
    # DirectML requires this, and it changes no result elsewhere.
    options.enable_mem_pattern = False
    return ort.InferenceSession(onnx_model, options, [(provider, settings)], enable_fallback=False)


@gives("ep_devices")
def plug_in(package: str, provider: str) -> Any:
    if all(each.ep_name != provider for each in ort.get_ep_devices()):
        library = importlib.import_module(package).get_library_path()
        ort.register_execution_provider_library(package, library)
    found = [each for each in ort.get_ep_devices() if each.ep_name == provider]
    return [each for each in found if each.ep_metadata.get("ov_device", "CPU") == "CPU"][:1]


@gives("session")
def load_plugged(
    onnx_model: bytes | str, ep_devices: Any, settings: dict[str, str], folder: Path
) -> Any:
    options = ort.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, f"{folder}/profile"
    options.add_provider_for_devices(ep_devices, settings)
    return ort.InferenceSession(onnx_model, options, enable_fallback=False)


@gives("outputs")
def call(session: Any, feed: Mapping[str, Array]) -> Any:
    return session.run(None, feed)


@gives("names")
def names(session: Any) -> Any:
    inputs, outputs = session.get_inputs(), session.get_outputs()
    return {"inputs": [p.name for p in inputs], "outputs": [p.name for p in outputs]}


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
    """From a serialized model, or from a path, beside which its external data lies."""
    if isinstance(onnx_model, str):
        proto = onnx.load_model(onnx_model, "protobuf", load_external_data=False)
    else:
        proto = onnx.load_model_from_string(onnx_model)
    session = _session(job, onnx_model)
    if job.device != "reference":
        job.view(names, session)
    job.record(loops, onnx_model, optional=True)
    inputs, outputs = inputs_of(proto), [port.name for port in proto.graph.output]
    folder = str(Path(onnx_model).parent) if isinstance(onnx_model, str) else ""

    def run(arrays: Sequence[Array]) -> Answer:
        values = _step(job, Stage.RUN, call, session, _feed(inputs, arrays))
        return Answer([Port((name,), values[i], key=i) for i, name in enumerate(outputs)])

    return Artifact(
        inputs,
        [Port((name,)) for name in outputs],
        run,
        loops=count_loops(proto.graph),
        precision=SHADER if job.device == "webgpu" else FP32,
        halves=_halves(proto.graph, folder),
        placement=(lambda: placement(job.device, session)) if job.device in _PROVIDERS else None,
        tensors=lambda arrays: job.attempt(Stage.RUN, _tensors, onnx_model, inputs, arrays),
    )


def _feed(inputs: Sequence[Port], arrays: Sequence[Array]) -> dict[str, Array]:
    return {port.names[0]: array for port, array in zip(inputs, arrays, strict=True)}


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
    values = call(load_unoptimized(exposed), _feed(inputs, arrays))
    # An output has lost its scope, but its node has not.
    pairs = zip(made.items(), values, strict=True)
    return {f"{node};{name}": v for (name, node), v in pairs if isinstance(v, np.ndarray)}


def from_file(path: str, job: Job) -> Artifact:
    _check_external_data(onnx_proto(path), path)
    made = with_its_twin(job, path)
    if made.twin and job.device == "cpu":
        made = replace(made, exact=_exact_kernels(job, path, made.inputs))
    return adapted(job, made)


def _exact_kernels(job: Job, path: str, inputs: Sequence[Port]) -> ExactKernels:
    @cache
    def session() -> Any:
        options = ort.SessionOptions()
        options.add_session_config_entry(_UNSIGNED_WEIGHTS, "1")
        return ort.InferenceSession(path, options, providers=["CPUExecutionProvider"])

    return ExactKernels(partial(_answer, job, session, inputs), _SATURATES)


def _answer(
    job: Job, session: Callable[[], Any], inputs: Sequence[Port], arrays: Sequence[Array]
) -> Answer:
    feed = _feed(inputs, arrays)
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
    # Its threads would spin while the next run's noise is drawn.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return ort.InferenceSession(onnx_model, options, providers=["CPUExecutionProvider"])


def _in_half(
    job: Job, session: Callable[[], Any], inputs: Sequence[Port], arrays: Sequence[Array]
) -> Answer:
    """The copy that rounds is kconform's own work, so a failure to load it is no finding."""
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


def _session(job: Job, onnx_model: bytes | str) -> Any:
    if job.device == "reference":
        if importlib.util.find_spec("onnx.reference") is None:
            raise NotApplicable("onnx has had a reference evaluator only since 1.13")
        from onnx.reference import ReferenceEvaluator

        return job.attempt(Stage.LOAD, ReferenceEvaluator, onnx_model)
    if job.device not in _PROVIDERS:
        return job.step(Stage.LOAD, load if job.device == "cpu" else load_unoptimized, onnx_model)
    provider, settings = _PROVIDERS[job.device]
    if _is_plugin(job.device):
        found = job.step(Stage.LOAD, plug_in, _PLUGINS[job.device], provider)
        return _load(job, load_plugged, onnx_model, found, settings, job.folder)
    return _load(job, load_on, onnx_model, provider, settings, job.folder)


def _load(job: Job, function: Any, onnx_model: bytes | str, *args: Any) -> Any:
    """With two providers, the error for a missing kernel does not say that. The CPU's does."""
    try:
        return _step(job, Stage.LOAD, function, onnx_model, *args)
    except Breakdown as breakdown:
        finding = breakdown.finding
        try:
            if _NO_PROVIDER.search(finding.detail):
                job.attempt(Stage.LOAD, load, onnx_model)
        except Breakdown as alone:
            detail = f"{finding.detail}; on the CPU alone: {alone.finding.detail}"
            breakdown.finding = replace(finding, detail=detail)
        raise breakdown from None


def _step(job: Job, stage: Stage, *call: Any) -> Any:
    try:
        return job.step(stage, *call)
    except Breakdown as breakdown:
        if _NO_HALF in breakdown.finding.detail:
            raise NotApplicable("this GPU's shaders have no float16", Why.UNSUPPORTED) from None
        raise


def _is_plugin(device: str) -> bool:
    return device in _PLUGINS and importlib.util.find_spec(_PLUGINS[device]) is not None


def inputs_of(proto: Any) -> list[Port]:
    constants = {tensor.name for tensor in proto.graph.initializer}
    return [_input(port) for port in proto.graph.input if port.name not in constants]


def _input(port: Any) -> Port:
    tensor = port.type.tensor_type
    sizes = [d.dim_value if d.HasField("dim_value") else None for d in tensor.shape.dim]
    shape = sizes if tensor.HasField("shape") else None
    return Port((port.name,), shape=shape, dtype=dtype_of(tensor.elem_type))


def placement(device: str, session: Any) -> Placement:
    provider = _PROVIDERS[device][0]
    if provider not in session.get_providers():
        return Placement(False, f"onnxruntime left {provider} out of the session")
    # Only the profile names the provider of each node that ran, for every kind of provider.
    events = json.loads(Path(session.end_profiling()).read_bytes())
    ran = {
        event["name"]: event["args"]["provider"]
        for event in events
        if "provider" in event.get("args", {}) and not event["args"]["op_name"].startswith("Memcpy")
    }
    taken = list(ran.values()).count(provider)
    return Placement.counted(device, taken, len(ran) - taken)


def absence(device: str) -> str | None:
    provider, settings = _PROVIDERS[device]
    if not _is_plugin(device) and provider not in ort.get_available_providers():
        return f"this build of onnxruntime has no {provider}"
    text = '<ir_version: 8, opset_import: ["": 15]> g (float[2,2] x) => (float[2,2] y) '
    smallest = parser.parse_model(text + "{y = MatMul(x, x)}").SerializeToString()
    with tempfile.TemporaryDirectory() as folder:
        try:
            if not _is_plugin(device):
                session = load_on(smallest, provider, settings, Path(folder))
            elif found := plug_in(_PLUGINS[device], provider):
                session = load_plugged(smallest, found, settings, Path(folder))
            else:
                vendors = sorted({each.device.vendor for each in ort.get_ep_devices()})
                return f"{provider} accepts none of this machine's hardware ({', '.join(vendors)})"
            call(session, {"x": np.eye(2, dtype="float32")})
        except Exception as error:
            return f"{provider} does not start: {summarize(error)}"
        ran = placement(device, session)
    return None if ran.used_device else ran.note
