"""Opens an ONNX file on one of onnxruntime's execution providers. This needs no `onnx` package."""

from __future__ import annotations

import importlib
import importlib.util
import json
import re
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort

from kconform.core.finding import Stage
from kconform.core.precision import FP32, SHADER
from kconform.core.reason import Why
from kconform.judge.evidence import Answer, Array, Port
from kconform.worker.job import Artifact, DeviceJob, NotApplicable, Placement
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
_NO_PROVIDER = re.compile(r"Provider type for \w+ node .* is not set")
#: `g (float[2,2] x) => (float[2,2] y) {y = MatMul(x, x)}`, at IR version 8 and opset 15.
SMALLEST_MODEL = bytes.fromhex(
    "08083a420a130a01780a017812017922064d61744d756c3a001201675a130a0178120e0a0c080112"
    "080a0208020a02080262130a0179120e0a0c080112080a0208020a02080242040a00100f"
)
#: The dtypes that onnxruntime and NumPy name differently.
_DTYPES = {"float": "float32", "double": "float64"}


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


def opened(job: DeviceJob, onnx_model: bytes | str) -> Artifact:
    """From a serialized model, or from a path, beside which its external data lies."""
    session = _session(job, onnx_model)
    job.view(names, session)
    inputs = [_input(port) for port in session.get_inputs()]
    return running(job, session, inputs, [port.name for port in session.get_outputs()])


def running(
    job: DeviceJob, session: Any, inputs: Sequence[Port], outputs: Sequence[str]
) -> Artifact:
    def run(arrays: Sequence[Array]) -> Answer:
        values = _step(job, Stage.RUN, call, session, feed_of(inputs, arrays))
        return Answer([Port((name,), values[i], key=i) for i, name in enumerate(outputs)])

    return Artifact(
        inputs,
        [Port((name,)) for name in outputs],
        run,
        precision=SHADER if job.device == "webgpu" else FP32,
        placement=(lambda: placement(job.device, session)) if job.device in _PROVIDERS else None,
    )


def _input(port: Any) -> Port:
    dtype = port.type.removeprefix("tensor(").removesuffix(")")
    shape = [size if isinstance(size, int) else None for size in port.shape]
    # A scalar and a tensor of unknown rank both have no sizes.
    return Port((port.name,), shape=shape or None, dtype=_DTYPES.get(dtype, dtype))


def feed_of(inputs: Sequence[Port], arrays: Sequence[Array]) -> dict[str, Array]:
    return {port.names[0]: array for port, array in zip(inputs, arrays, strict=True)}


def _session(job: DeviceJob, onnx_model: bytes | str) -> Any:
    if job.device not in _PROVIDERS:
        return job.step(Stage.LOAD, load if job.device == "cpu" else load_unoptimized, onnx_model)
    provider, settings = _PROVIDERS[job.device]
    if _is_plugin(job.device):
        found = job.step(Stage.LOAD, plug_in, _PLUGINS[job.device], provider)
        return _load(job, load_plugged, onnx_model, found, settings, job.folder)
    return _load(job, load_on, onnx_model, provider, settings, job.folder)


def _load(job: DeviceJob, function: Any, onnx_model: bytes | str, *args: Any) -> Any:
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


def _step(job: DeviceJob, stage: Stage, *call: Any) -> Any:
    try:
        return job.step(stage, *call)
    except Breakdown as breakdown:
        if _NO_HALF in breakdown.finding.detail:
            raise NotApplicable("this GPU's shaders have no float16", Why.UNSUPPORTED) from None
        raise


def _is_plugin(device: str) -> bool:
    return device in _PLUGINS and importlib.util.find_spec(_PLUGINS[device]) is not None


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
    with tempfile.TemporaryDirectory() as folder:
        try:
            if not _is_plugin(device):
                session = load_on(SMALLEST_MODEL, provider, settings, Path(folder))
            elif found := plug_in(_PLUGINS[device], provider):
                session = load_plugged(SMALLEST_MODEL, found, settings, Path(folder))
            else:
                vendors = sorted({each.device.vendor for each in ort.get_ep_devices()})
                return f"{provider} accepts none of this machine's hardware ({', '.join(vendors)})"
            call(session, {"x": np.eye(2, dtype="float32")})
        except Exception as error:
            return f"{provider} does not start: {summarize(error)}"
        ran = placement(device, session)
    return None if ran.used_device else ran.note
