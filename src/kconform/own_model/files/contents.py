"""What a saved Keras model says about itself, read without Keras and without running any of it."""

from __future__ import annotations

import contextlib
import io
import json
import re
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kconform.core.errors import InputError, WorkerLost
from kconform.own_model.files.formats import HDF5, KERAS, File, truncated, weights_only
from kconform.processes.pool import Pool
from kconform.toolchains.tensorflow import SAVED_MODEL

_MOST_CONFIG_BYTES = 64 * 2**20
#: Layers that run what the file holds or points to.
_CODE = frozenset({"Lambda", "__lambda__", "TFSMLayer", "TensorFlowOpLayer"})
_PICKLED = "TorchModuleWrapper"
#: Keras 2 stores a raw TensorFlow call by its name, and these reach files or Python.
_REACHING = re.compile(
    r"(compat\.v\d\.)?(io\.|raw_ops\.|data\.|train\.|summary\.|saved_model\.|keras\.|config\."
    r"|debugging\.|print|py_func|numpy_function|load_|write_|read_)"
)


@dataclass(frozen=True)
class Contents:
    #: The version of Keras that saved it, as far as the file says.
    version: str
    #: The first part that would run code on loading or calling, if there is one.
    code: str | None
    #: The modules that loading would import.
    modules: frozenset[str]

    @property
    def keras(self) -> int:
        return 2 if self.version.startswith(("1.", "2.")) else 3


def contents(file: File, pool: Pool) -> Contents | None:
    """Return what the file says about its model, or None if it holds no Keras model."""
    op = None
    inner: list[str] = []
    if file.format is SAVED_MODEL:
        op, inner = saved_model_contents(file.path, pool)
    elif file.format not in _READERS:
        return None
    try:
        version, configs = _READERS[file.format](file.path)
        # Before keras_metadata.pb existed, the configs were inside saved_model.pb.
        configs += map(json.loads, inner)
        parts = [part for config in configs for part in _parts(config)]
    except (OSError, ValueError, LookupError, RecursionError, zipfile.BadZipFile, zlib.error):
        raise truncated(file.path) from None
    if any(part.get("class_name") == _PICKLED for part in parts):
        raise InputError(f"{file.path} holds a pickled {_PICKLED}, which kconform never opens")
    code = next(filter(None, map(_code, parts)), op)
    modules = frozenset(part["module"] for part in parts if isinstance(part.get("module"), str))
    return Contents(version, code, modules) if configs else None


def saved_model_contents(path: Path, pool: Pool) -> tuple[str | None, list[str]]:
    """Return in words a SavedModel's op that would run code, if any, and its Keras configs."""
    try:
        found = pool.ask(
            "kconform.toolchains.tensorflow.contents:read", {"path": str(path.absolute())}
        )
    except WorkerLost as how:
        raise InputError(f"cannot read {path}: its reader {how}") from None
    op = f"the op {found['op']}" if found["op"] else None
    return op, found["configs"]


def refuse_code(path: Path, code: str | None) -> None:
    if code:
        raise InputError(
            f"{path} carries code ({code}) that would run on this machine; "
            "if you trust the file, add --allow-code"
        )


def _parts(config: Any) -> Iterator[dict[str, Any]]:
    if isinstance(config, dict):
        yield config
        for item in config.values():
            yield from _parts(item)
    elif isinstance(config, list):
        for item in config:
            yield from _parts(item)


def _code(part: dict[str, Any]) -> str | None:
    kind, config = str(part.get("class_name")), part.get("config")
    config = config if isinstance(config, dict) else {}
    if kind in _CODE or "lambda" in (part.get("function_type"), part.get("output_shape_type")):
        return f"the {kind} layer {config['name']!r}" if "name" in config else "a lambda"
    if kind.endswith("OpLambda") and _REACHING.match(function := str(config.get("function"))):
        return f"a call of tf.{function}"
    if kind == "function" and re.match(
        r"(tf_)?keras(\.src)?\.(?!activ|loss|metric|ops)", str(part.get("module"))
    ):
        return f"the function {part['module']}.{part.get('config')}"
    return None


def _archive(path: Path) -> tuple[str, list[Any]]:
    with contextlib.ExitStack() as stack:
        root: Any = (
            path if path.is_dir() else zipfile.Path(stack.enter_context(zipfile.ZipFile(path)))
        )
        names = [member.name for member in root.iterdir()]
        if not any(name.startswith("model.weights.") for name in names):
            raise InputError(f"{path} has a config but no weights; save the model again")
        if "model.weights.npz" in names:
            _refuse_objects((root / "model.weights.npz").read_bytes(), path)
        with (root / "config.json").open("rb") as file:
            config = json.loads(file.read(_MOST_CONFIG_BYTES))
        return str(json.loads((root / "metadata.json").read_bytes())["keras_version"]), [config]


def _refuse_objects(data: bytes, path: Path) -> None:
    with zipfile.ZipFile(io.BytesIO(data)) as arrays:
        if any(b"|O" in arrays.open(name).read(512) for name in arrays.namelist()):
            raise InputError(
                f"{path} keeps its weights as a pickle, which kconform never opens; "
                "save it again with weights_format='h5'"
            )


def _hdf5(path: Path) -> tuple[str, list[Any]]:
    # Imported here, since no other command should wait for it.
    import h5py

    with h5py.File(path, "r") as file:
        if "model_config" not in file.attrs:
            raise weights_only(path)
        version = file.attrs.get("keras_version", "2.")
        config = json.loads(file.attrs["model_config"])
    return version.decode() if isinstance(version, bytes) else str(version), [config]


def _saved_model(path: Path) -> tuple[str, list[Any]]:
    """Return the version and the configs in a SavedModel's Keras metadata.

    The metadata is a protocol buffer that holds each layer's config as JSON.
    """
    if not (path / "keras_metadata.pb").is_file():
        return "2.", []
    text = (path / "keras_metadata.pb").read_bytes().decode(errors="replace")
    configs = []
    end = 0
    while (start := text.find('{"', end)) >= 0:
        config, end = json.JSONDecoder().raw_decode(text, start)
        configs.append(config)
    if not configs:
        raise truncated(path)
    return "2.", configs


_READERS = {KERAS: _archive, HDF5: _hdf5, SAVED_MODEL: _saved_model}
