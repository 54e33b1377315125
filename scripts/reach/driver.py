"""In the worker: follows a real route, and notes what the model reaches in its converter."""

from __future__ import annotations

import contextlib
import importlib
import inspect
import itertools
import json
import pkgutil
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from types import FrameType
from typing import Any
from unittest import mock

import numpy as np

from kconform.remedies.trace import walk
from kconform.routes import ROUTES
from kconform.worker.job import Job
from scripts.mutants.artifacts.graph import Node, Value
from scripts.mutants.mutant import catalogue

#: The converters' code for single ops and patterns. LiteRT's and OpenVINO's is not in Python.
_HANDLERS = re.compile(
    r"/tf2onnx/(onnx_opset|rewriter|optimizer|custom_opsets)/"
    r"|/coremltools/converters/mil/(frontend/tensorflow2?|mil/passes/defs|mil/ops/defs|backend)/"
)
#: A longer constant is data, and not a setting.
_SETTING_SIZE = 8


def drive(job: Job) -> Any:
    """The options name the route, and a file for the features."""
    route = job.options["reach_route"]
    module, _, function = ROUTES[route].driver.partition(":")
    convert = pkgutil.resolve_name(module)
    load, features = convert.artifact, set[str]()

    def intercept(job: Job, converted: Any) -> Any:
        sys.settrace(None)
        reader = importlib.import_module(f"scripts.mutants.artifacts.{route}")
        nodes = reader.read(converted, job.folder).nodes
        inner = (node for node in nodes if node.op not in ("signature", "Parameter", "Result"))
        features.update(feature for node in inner for feature in _features(node))
        own = (each for each in catalogue().values() if each.route == route)
        features.update(f"mutant {each.name}" for each in own if each.edits(nodes))
        return load(job, converted)

    # Routes share this trace, so it is made before their own code is watched.
    ops = [op for op, _ in walk(job.subject.routes_trace().graph)]
    try:
        with mock.patch.object(convert, "artifact", intercept), _lines(features, route):
            return getattr(convert, function)(job)
    finally:
        notes = {"ops": len(ops), "features": sorted(features)}
        Path(job.options["reach_notes"]).write_text(json.dumps(notes))


@contextlib.contextmanager
def _lines(features: set[str], route: str) -> Iterator[None]:
    """Add each line of the converter's handlers that runs in the block."""
    files: dict[str, bool] = {}
    lines = set[tuple[str, int]]()

    def on_line(frame: FrameType, event: str, argument: object) -> Any:
        lines.add((frame.f_code.co_filename, frame.f_lineno))
        return on_line

    def on_call(frame: FrameType, event: str, argument: object) -> Any:
        if (name := frame.f_code.co_filename) not in files:
            files[name] = bool(_HANDLERS.search(name))
        # Only functions have this flag. A module's body runs for whichever model comes first.
        return on_line if files[name] and frame.f_code.co_flags & inspect.CO_OPTIMIZED else None

    if route in ("onnx", "coreml"):
        sys.settrace(on_call)
    try:
        yield
    finally:
        sys.settrace(None)
        features.update(f"line {'/'.join(Path(name).parts[-2:])}:{n}" for name, n in lines)


def _features(node: Node) -> Iterator[str]:
    """Yield the op with each of its settings, with each pair of them, and after each producer."""
    settings = [f"{name}={_kind_of(value)}" for name, value in sorted(node.attributes.items())]
    operands = [f"{key}:{_described(value)}" for key, value in node.inputs.items()]
    yield f"op {node.op}"
    yield from (f"setting {node.op} {each}" for each in (*settings, *operands))
    for key, value in node.inputs.items():
        yield f"setting {node.op} {key}:{value.dtype}"
        if value.maker and value.constant is None:
            yield f"edge {value.maker.op} {node.op} {key} shared={len(value.readers) > 1}"
    for pair in itertools.combinations([*settings, *operands], 2):
        yield f"pair {node.op} {' '.join(pair)}"


def _described(value: Value) -> str:
    if value.constant is None:
        return f"rank {len(value.shape)}, dynamic {None in value.shape[1:]}"
    if value.constant.dtype.kind in "iu" and value.constant.size <= _SETTING_SIZE:
        return _kind_of(value.constant)
    return f"constant along {[axis for axis, size in enumerate(value.shape) if size != 1]}"


def _kind_of(value: Any) -> str:
    """Return a setting in words that are the same for values that a converter treats alike."""
    if isinstance(value, (str, bool)):
        return str(value)
    array = np.asarray(value) if isinstance(value, (int, float, list, np.ndarray)) else None
    if array is None or array.dtype.kind not in "biuf" or array.size > _SETTING_SIZE:
        return "other"
    if array.dtype.kind == "f":
        return str([float(n) if n in (0, 1) else "+" if n > 0 else "-" for n in array.flat])
    # A single integer may be a code, as for a fused activation.
    return str(array.item() if array.size == 1 else np.clip(array, -2, 2).tolist())
