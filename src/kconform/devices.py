"""The devices of each runtime, and what rules one out without importing that runtime."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from kconform.core.errors import InputError
from kconform.core.stack import Stack

#: Names a delegate library for LiteRT to load.
DELEGATE_VARIABLE = "KCONFORM_LITERT_DELEGATE"
#: Set for the workers that may see TensorFlow's GPUs.
GPU_VARIABLE = "KCONFORM_TENSORFLOW_GPU"
ALL = "all"

_Rule = Callable[[Stack], str | None]


@dataclass(frozen=True)
class Device:
    runtime: str
    name: str
    description: str
    #: Says why the machine cannot have it. If it may, the runtime has the last word.
    ruled_out: _Rule = lambda stack: None
    #: Whether it runs unasked where it is present.
    default: bool = True


def _needs(why: str, *any_of: str) -> _Rule:
    return lambda stack: None if stack.features.intersection(any_of) else why


def _package(name: str) -> _Rule:
    return lambda stack: None if name in stack.versions else f"not installed: {name}"


def _delegate(stack: Stack) -> str | None:
    return None if os.environ.get(DELEGATE_VARIABLE) else f"{DELEGATE_VARIABLE} names no library"


_NVIDIA = _needs("no NVIDIA driver", "nvidia")
_GPU = _needs("no GPU driver", "nvidia", "render", "darwin", "win32")
_NPU = _needs("no NPU driver", "accel", "win32")
_MACOS = _needs("needs macOS", "darwin")

#: A runtime's first device is what its users get unless they choose.
DEVICES = (
    Device("keras", "cpu", "Keras, or another package's route"),
    Device("tensorflow", "cpu", "TensorFlow's CPU kernels"),
    Device("tensorflow", "gpu", "TensorFlow's first GPU, TF32 off", _GPU),
    Device("litert", "xnnpack", "The XNNPACK delegate, LiteRT's default"),
    Device("litert", "cpu", "LiteRT's plain kernels"),
    Device("litert", "gpu", "LiteRT's GPU accelerator, in fp32", _GPU),
    Device("litert", "npu", "LiteRT's NPU accelerator, judged as fp16", _NPU),
    Device("litert", "delegate", "An external delegate library", _delegate),
    Device("onnxruntime", "cpu", "The CPU provider"),
    Device("onnxruntime", "cuda", "The CUDA provider, TF32 off", _NVIDIA),
    Device("onnxruntime", "tensorrt", "The TensorRT provider, TF32 off", _NVIDIA),
    Device("onnxruntime", "coreml_ep", "The Core ML provider", _MACOS),
    Device("onnxruntime", "directml", "The DirectML provider", _needs("needs Windows", "win32")),
    Device("onnxruntime", "webgpu", "The WebGPU provider", _package("onnxruntime-ep-webgpu")),
    # A second engine for the same processor is no accelerator, so it waits to be asked for.
    Device(
        "onnxruntime",
        "openvino_ep",
        "The OpenVINO provider on the CPU, in fp32",
        _package("onnxruntime-ep-openvino"),
        default=False,
    ),
    Device("openvino", "cpu", "OpenVINO's CPU plugin, bf16 off"),
    Device("openvino", "gpu", "OpenVINO's GPU plugin, in fp32", _GPU),
    Device("openvino", "npu", "OpenVINO's NPU plugin, judged as fp16", _NPU),
    Device("coreml", "evaluator", "kconform's evaluator, not Apple's runtime"),
    Device("coreml", "cpu", "Core ML on the CPU only", _MACOS),
    Device("coreml", "gpu", "Core ML on the CPU and GPU", _MACOS),
    Device("coreml", "npu", "Core ML on the CPU and Neural Engine", _MACOS),
    Device("coreml", "all_units", "Core ML on any compute unit", _MACOS),
    Device("tff", "cpu", "TensorFlow Federated's local executor"),
)
NAMES = tuple(dict.fromkeys(device.name for device in DEVICES))


def devices_of(runtime: str) -> list[Device]:
    return [device for device in DEVICES if device.runtime == runtime]


def check_names(names: Iterable[str]) -> None:
    for name in names:
        if name not in (*NAMES, ALL):
            raise InputError(f"unknown device {name!r}; choose from {', '.join(NAMES)} or {ALL}")


def chosen(runtime: str, asked: Sequence[str], stack: Stack) -> list[str]:
    """The devices to try: those that were named, or else those that the machine may have."""
    possible = [device for device in devices_of(runtime) if not device.ruled_out(stack)]
    return [
        device.name
        for device in devices_of(runtime)
        if device.name in asked
        or (device in possible and (ALL in asked or (device.default and not asked)))
    ]
