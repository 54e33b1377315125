"""Keras on JAX. Its SavedModel holds StableHLO, and jax2onnx writes its ONNX files."""

from kconform.backends.declaring import SHARED, exporting, loaded_elsewhere, to
from kconform.core.backend_record import Backend
from kconform.core.toolchain import Package

_TOOLCHAINS = "kconform.toolchains"

BACKEND = Backend(
    "jax",
    "JAX",
    __name__,
    needs=("jax",),
    extra="jax",
    packages=(
        Package("jax", "jax-ml/jax"),
        Package("jaxlib"),
        Package("jax2onnx", "enpasos/jax2onnx", ("Expected behaviour",)),
    ),
    routes=(
        to(
            "tensorflow",
            "saved_model",
            f"{_TOOLCHAINS}.tensorflow.saved_model:saved_model",
            main=True,
            exports=True,
        ),
        to("keras", "keras_file", f"{SHARED}.keras_file:keras_file", main=True),
        *loaded_elsewhere("jax"),
        to(
            "litert",
            "litert",
            f"{_TOOLCHAINS}.litert.convert:litert",
            main=True,
            exports=True,
            base="saved_model",
        ),
        to(
            "onnxruntime",
            "onnx",
            f"{SHARED}.to_onnx:onnx",
            "jax2onnx",
            main=True,
            converter="jax2onnx",
        ),
        to("openvino", "openvino", f"{SHARED}.to_openvino:openvino", quick=False),
        exporting("litert", f"{__name__}.to_litert:export", "litert"),
        exporting("onnxruntime", f"{__name__}.to_onnx:export", "onnx"),
        exporting("coreml", ""),
        exporting("openvino", ""),
    ),
    environment={"JAX_PLATFORMS": "cpu"},
    narrows={"int64": "int32", "uint64": "uint32", "float64": "float32"},
)
