"""Core ML: coremltools, with kconform's evaluator anywhere and Apple's runtime on macOS."""

from __future__ import annotations

from pathlib import Path

from kconform.core.errors import InputError
from kconform.core.files import protobuf_fields
from kconform.core.route import Route, quantizing
from kconform.core.toolchain import (
    NEEDS_MACOS,
    Device,
    Export,
    FileFormat,
    Package,
    Portable,
    SecondOpinion,
    Toolchain,
)

#: In a Core ML specification, the fields for the kinds of model are numbered from here.
_FIRST_MODEL_FIELD = 200


def _find(path: Path, start: bytes) -> Path | None:
    """Return the path if it is an `.mlpackage`. A bare `.mlmodel` is refused with an error."""
    if max(protobuf_fields(path, start), default=0) >= _FIRST_MODEL_FIELD:
        raise InputError(
            f"{path} is a bare .mlmodel; give an .mlpackage, which holds an ML Program"
        )
    return path if (path / "Manifest.json").is_file() else None


_USUAL = Route("coreml", "convert:coreml", main=True, base="concrete")

TOOLCHAIN = Toolchain(
    "coreml",
    __name__,
    routes=(
        _USUAL,
        Route("coreml_fp16", "convert:coreml_fp16", quick=False, base="concrete"),
        *quantizing(_USUAL, "int8"),
    ),
    devices=(
        Device(
            "evaluator",
            "kconform's evaluator, not Apple's runtime",
            script_gap="it needs macOS, since coremltools cannot infer this value",
        ),
        Device("cpu", "Core ML on the CPU only", NEEDS_MACOS),
        Device("gpu", "Core ML on the CPU and GPU", NEEDS_MACOS),
        Device("npu", "Core ML on the CPU and Neural Engine", NEEDS_MACOS),
        Device("all_units", "Core ML on any compute unit", NEEDS_MACOS),
    ),
    packages=(
        Package("coremltools", "apple/coremltools", ("Stack trace",), binary="libmilstoragepython"),
    ),
    converter="coremltools",
    runtime="coremltools",
    needs=("coremltools",),
    imports=("coremltools",),
    second_opinions=(SecondOpinion("evaluator", "on kconform's evaluator"),),
    refusals=(
        r"Conversion for TF op '(\w+)' not implemented",
        r"PyTorch convert function for op '(\w+)' not implemented",
    ),
    artifact=FileFormat(
        "Core ML",
        "a Core ML package",
        _find,
        f"{__name__}.run:from_file",
        f"{__name__}.graph:read",
        suffix=".mlpackage",
    ),
    portable=Portable(f"{__name__}.run", "package"),
    export=Export(
        ".mlpackage",
        ("coreml",),
        ("cpu", "evaluator"),
        modes=("fp16", "dynamic", "int8"),
    ),
)
