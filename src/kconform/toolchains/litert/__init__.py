"""LiteRT: TensorFlow's converter, and the ai-edge-litert runtime."""

from __future__ import annotations

import os
from typing import Any

from kconform.core.options import MODES
from kconform.core.route import Route, quantizing
from kconform.core.stack import Stack
from kconform.core.toolchain import (
    NEEDS_NPU,
    Device,
    Export,
    FileFormat,
    Package,
    Portable,
    SecondOpinion,
    Toolchain,
    needs_package,
    needs_shaders,
)

#: Names a delegate library for LiteRT to load.
DELEGATE_VARIABLE = "KCONFORM_LITERT_DELEGATE"


def _needs_delegate(stack: Stack) -> str | None:
    return None if os.environ.get(DELEGATE_VARIABLE) else f"{DELEGATE_VARIABLE} names no library"


#: What the devices that run through `CompiledModel` have in common.
_COMPILED: dict[str, Any] = {"static": True, "rest_on": ("xnnpack", "cpu")}
_USUAL = Route("litert", "convert:litert", main=True, exports=True, base="saved_model")

TOOLCHAIN = Toolchain(
    "litert",
    __name__,
    routes=(
        _USUAL,
        Route("litert_keras", "convert:litert_keras", quick=False),
        Route("litert_function", "convert:litert_function", quick=False, base="concrete"),
        # For this format alone, Keras' export passes `training=False`.
        Route("litert_export", "convert:litert_export", quick=False, base="saved_model"),
        *quantizing(_USUAL, *MODES),
    ),
    devices=(
        Device("xnnpack", "The XNNPACK delegate, LiteRT's default"),
        Device("cpu", "LiteRT's plain kernels"),
        Device("gpu", "LiteRT's GPU accelerator, in fp32", needs_shaders, vulkan=True, **_COMPILED),
        Device("npu", "LiteRT's NPU accelerator, judged as fp16", NEEDS_NPU, **_COMPILED),
        Device("delegate", "An external delegate library", _needs_delegate),
        Device(
            "micro",
            "LiteRT for Microcontrollers, with its reference kernels",
            needs_package("tflite-micro"),
            default=False,
            static=True,
            unrolled=True,
            runtime="tflite-micro",
        ),
    ),
    packages=(
        Package(
            "ai-edge-litert",
            "google-ai-edge/LiteRT",
            ("Expected behaviour", "Reproduced on nightly"),
            also=("ai-edge-litert-nightly",),
        ),
        Package("tflite-micro", "tensorflow/tflite-micro"),
    ),
    converter="tensorflow",
    runtime="ai-edge-litert",
    needs=("ai-edge-litert",),
    imports=("ai_edge_litert.interpreter",),
    second_opinions=(SecondOpinion("reference", "on the reference kernels", independent=False),),
    refusals=(
        r"'tf\.(\w+)' op is neither a custom op nor a flex op",
        r"'vhlo\.(\w+)' op is not part of the vhlo support yet",
        r"Lowering not found: aten\.(\w+)",
    ),
    # Of MLIR's diagnostics, the first is the cause.
    boilerplate=(
        r"^(Could not translate MLIR to FlatBuffer\. )?error: ",
        r"( error: |: %\d+ = ).*",
    ),
    artifact=FileFormat(
        "LiteRT",
        "a LiteRT model",
        lambda path, start: path if start[4:8] == b"TFL3" else None,
        f"{__name__}.run:from_file",
        f"{__name__}.graph:read",
    ),
    portable=Portable(f"{__name__}.run", "flatbuffer"),
    export=Export(
        ".tflite",
        ("litert", "litert_function"),
        ("xnnpack",),
        modes=MODES,
        calibrates=True,
        leaves_floats=("int8",),
        resetting="To reset it, make a new Interpreter: reset_all_variables() leaves it as it is",
    ),
)
