"""Keras on torch, with torch's two ONNX exporters and the converters that take its modules."""

from kconform.backends.declaring import SHARED, exporting, loaded_elsewhere, to
from kconform.core.backend_record import Backend
from kconform.core.toolchain import Package

BACKEND = Backend(
    "torch",
    "torch",
    __name__,
    needs=("torch",),
    extra="torch",
    packages=(
        Package("onnxscript", "microsoft/onnxscript"),
        Package("litert-torch", "google-ai-edge/litert-torch", ("Expected behaviour",)),
        Package("torch-xla", "pytorch/xla"),
    ),
    routes=(
        to(
            "tensorflow",
            "saved_model",
            "kconform.toolchains.tensorflow.saved_model:saved_model",
            "torch-xla",
            quick=False,
        ),
        to("keras", "keras_file", f"{SHARED}.keras_file:keras_file", main=True),
        *loaded_elsewhere("torch"),
        to("torch", "pt2", f"{__name__}.to_pt2:pt2"),
        to(
            "litert",
            "litert",
            "kconform.toolchains.litert.convert:litert_export",
            "litert-torch",
            main=True,
            sweeps=False,
            converter="litert-torch",
        ),
        to(
            "onnxruntime",
            "onnx",
            f"{SHARED}.to_onnx:onnx",
            "onnxscript",
            main=True,
            converter="torch",
        ),
        to(
            "onnxruntime",
            "onnx_dynamo",
            f"{__name__}.to_onnx:onnx_dynamo",
            "onnxscript",
            main=True,
            sweeps=False,
            converter="torch",
        ),
        to("coreml", "coreml", f"{__name__}.to_coreml:coreml", main=True, sweeps=False),
        to("openvino", "openvino", f"{SHARED}.to_openvino:openvino", main=True, sweeps=False),
        exporting("litert", f"{__name__}.to_litert:export", "litert"),
        exporting("onnxruntime", f"{__name__}.to_onnx:export", "onnx_dynamo", "onnx"),
        exporting("coreml", f"{__name__}.to_coreml:export", "coreml"),
        exporting("openvino", f"{__name__}.to_openvino:export", "openvino"),
    ),
    environment={"KERAS_TORCH_DEVICE": "cpu"},
    wrappers=(
        r"Failed to (export|decompose|convert) the .* This is step \d/3",
        r"Failed to (export model to PyTorch format|convert PyTorch model to LiteRT)",
        r"Error when (translating node|calling function)",
    ),
)
