"""Opens an artifact that the user gave. Damage to the file is bad input, and never a finding."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from kconform.core.errors import InputError
from kconform.worker.messages import summarize


@contextlib.contextmanager
def reading(path: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"{Path(path).resolve()} is truncated or damaged ({summarize(error)[:200]}); "
            "save or download it again"
        ) from None


def onnx_proto(path: str) -> Any:
    """Without its external data."""
    import onnx

    with reading(path):
        return onnx.load_model(path, "protobuf", load_external_data=False)


def check_external_data(proto: Any, path: str) -> None:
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


def litert_flatbuffer(path: str) -> bytes:
    from ai_edge_litert.interpreter import Interpreter

    flatbuffer = Path(path).read_bytes()
    try:
        Interpreter(model_content=flatbuffer)
    except (ValueError, RuntimeError) as error:
        # An op that this runtime lacks is a finding, which loading it again will show.
        if "op" not in str(error).lower().split():
            with reading(path):
                raise
    return flatbuffer


def coreml_program(path: str) -> tuple[Any, Any]:
    """The specification and its program."""
    import coremltools as ct

    from kconform.worker.mil.program import read_program

    with reading(path):
        saved = ct.models.MLModel(path, skip_model_load=True)
        spec = saved.get_spec()
        if (kind := spec.WhichOneof("Type")) != "mlProgram":
            raise InputError(
                f"{Path(path).resolve()} holds a {kind}; convert it with convert_to='mlprogram'"
            )
        return spec, read_program(spec, saved.weights_dir)


def openvino_model(path: str) -> Any:
    import openvino as ov

    beside = (each for each in Path(path).parent.iterdir() if each.stem == Path(path).stem)
    weights = next((each for each in beside if each.suffix.lower() == ".bin"), None)
    if weights is None:
        raise InputError(f"{path} has no {Path(path).stem}.bin beside it; put its weights there")
    with reading(path):
        return ov.Core().read_model(Path(path).read_bytes(), weights.read_bytes())
