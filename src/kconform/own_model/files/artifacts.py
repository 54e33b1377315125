"""Makes a route of a file that some converter has already written."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from kconform.core.errors import InputError
from kconform.own_model.files.formats import File, Format, identify
from kconform.own_model.files.models import with_suffix
from kconform.routes import ROUTES, Route

#: The main route whose runtime takes each format.
_ROUTES = {
    Format.SAVED_MODEL: "saved_model",
    Format.LITERT: "litert",
    Format.ONNX: "onnx",
    Format.COREML: "coreml",
    Format.OPENVINO: "openvino",
}


def artifact_route(path: Path, staging: Path) -> Route:
    file = identify(path)
    if file.format not in _ROUTES:
        raise InputError(
            f"{path} is {file.format.value}; --against takes an ONNX, LiteRT, Core ML, "
            "SavedModel or OpenVINO file"
        )
    route = ROUTES[_ROUTES[file.format]]
    return replace(
        route,
        driver=f"kconform.worker.against:{route.name}",
        needs=route.needs[-1:],
        base=None,
        target=str(as_its_runtime_expects(file, staging)),
    )


def as_its_runtime_expects(file: File, staging: Path) -> Path:
    if file.format is Format.COREML:
        return with_suffix(file.path.absolute(), ".mlpackage", staging)
    return file.path.absolute()
