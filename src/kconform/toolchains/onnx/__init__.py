"""ONNX: tf2onnx, and onnxruntime with its execution providers."""

from kconform.core.files import protobuf_fields
from kconform.core.finding import Part
from kconform.core.options import CALIBRATED, MODES, RouteOption, count
from kconform.core.route import Route, quantizing
from kconform.core.toolchain import (
    NEEDS_MACOS,
    NEEDS_NVIDIA,
    NEEDS_WINDOWS,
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

#: The field of a ModelProto that holds its graph.
_GRAPH = 7
_USUAL = Route("onnx", "convert:onnx", main=True, graph_mode=True, base="concrete")

TOOLCHAIN = Toolchain(
    "onnxruntime",
    __name__,
    routes=(
        _USUAL,
        Route("onnx_keras", "convert:onnx_keras", graph_mode=True),
        Route("onnx_export", "convert:onnx_export", quick=False, exports=True, base="saved_model"),
        Route(
            "onnx_saved_model",
            "convert:onnx_saved_model",
            quick=False,
            exports=True,
            base="saved_model",
        ),
        *quantizing(_USUAL, "dynamic", "int8"),
    ),
    devices=(
        Device("cpu", "The CPU provider"),
        Device("cuda", "The CUDA provider, TF32 off", NEEDS_NVIDIA, rest_on=("cpu",)),
        Device("tensorrt", "The TensorRT provider, TF32 off", NEEDS_NVIDIA, rest_on=("cpu",)),
        Device("coreml_ep", "The Core ML provider", NEEDS_MACOS),
        Device("directml", "The DirectML provider", NEEDS_WINDOWS),
        Device(
            "webgpu",
            "The WebGPU provider",
            lambda stack: needs_package("onnxruntime-ep-webgpu")(stack) or needs_shaders(stack),
            vulkan=True,
            rest_on=("cpu",),
        ),
        # A second engine for the same processor is no accelerator, so it runs only on request.
        Device(
            "openvino_ep",
            "The OpenVINO provider on the CPU, in fp32",
            needs_package("onnxruntime-ep-openvino"),
            default=False,
        ),
    ),
    packages=(
        Package("tf2onnx", "onnx/tensorflow-onnx", ("Urgency", "ONNX opset")),
        Package("onnx"),
        Package(
            "onnxruntime",
            "microsoft/onnxruntime",
            ("Urgency", "API", "Architecture", "Execution provider"),
            also=("onnxruntime-gpu", "onnxruntime-directml"),
        ),
        Package("onnxruntime-ep-openvino"),
        Package("onnxruntime-ep-webgpu"),
    ),
    converter="tf2onnx",
    runtime="onnxruntime",
    quantizer="onnxruntime",
    needs=("tf2onnx", "onnxruntime"),
    imports=("tf2onnx.convert", "onnxruntime"),
    telemetry_off=("ORT_DISABLE_TELEMETRY",),
    options=(RouteOption("opset", count, "N", "the ONNX opset (default: tf2onnx's own)"),),
    second_opinions=(
        SecondOpinion("unoptimized", "with graph optimizations off", Part.OPTIMIZER),
        SecondOpinion("reference", "on onnx's reference evaluator"),
    ),
    refusals=(
        r"No Op registered for (\w+)",
        r"Could not find an implementation for (\w+)",
        r"Exporting the operator 'aten::(\w+)' to ONNX opset version \d+ is not supported",
    ),
    boilerplate=(
        r"^\[ONNXRuntimeError\] : \d+ : \w+ : ",
        r"^.*Non-zero status code returned while running ",
        r"\. Name:'[^']*' Status Message",
        r"\S+\.(h|cc):\d+ .* was false\. ",
    ),
    artifact=FileFormat(
        "ONNX",
        "an ONNX model",
        lambda path, start: path if _GRAPH in protobuf_fields(path, start) else None,
        f"{__name__}.run:from_file",
        f"{__name__}.graph:read",
    ),
    portable=Portable(f"{__name__}.session", "onnx_model", f"{__name__}.run:write_examples"),
    export=Export(
        ".onnx",
        ("onnx", "onnx_saved_model"),
        ("cpu",),
        modes=MODES,
        calibrates=True,
        leaves_floats=("dynamic", *CALIBRATED),
    ),
)
