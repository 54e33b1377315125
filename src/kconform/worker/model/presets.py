"""Fetches a KerasHub preset, and chooses the class that its weights fill."""

from __future__ import annotations

import contextlib
import importlib
import json
import threading
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from kconform.core.errors import InputError
from kconform.worker.messages import summarize
from kconform.worker.server import progress

_HUB = "hf://"
#: What KerasHub reads. Most repositories also hold the weights in several other formats.
_READ = ["*.json", "*.txt", "*.model", "*.spm", "*.safetensors", "*.weights.h5", "assets/*"]
_SECONDS_BETWEEN_SIGNS = 1.0


def fetch(preset: str, most_bytes: int) -> tuple[str, int]:
    """Download the preset if need be, and return its class in `keras_hub.models` and its bytes."""
    _imported("keras_hub", preset)
    folder = _downloaded(preset, most_bytes) if preset.startswith(_HUB) else Path(preset)
    files = {path for pattern in _READ for path in folder.glob(pattern)}
    size = sum(path.stat().st_size for path in files)
    _require_at_most(preset, size, most_bytes)
    try:
        return class_for(folder), size
    except (OSError, ValueError, KeyError) as error:
        raise InputError(f"{preset} is no preset that KerasHub reads: {summarize(error)}") from None


def class_for(folder: Path) -> str:
    """Return the task whose every weight KerasHub takes from the preset, or else `Backbone`.

    KerasHub gives any other task a random head, and says nothing.
    """
    if (folder / "task.json").is_file():
        return str(_read(folder / "task.json")["class_name"])
    config = _read(folder / "config.json")
    architecture = (config.get("architectures") or [""])[0]
    is_timm = "architecture" in config and "model_type" not in config
    if architecture.endswith("ForImageClassification") or (is_timm and config.get("num_classes")):
        return "ImageClassifier"
    if (folder / "modules.json").is_file():
        return "TextEmbedder"
    if architecture.endswith(("LMHeadModel", "ForCausalLM")):
        return "CausalLM"
    return "Backbone"


def _read(path: Path) -> Any:
    return json.loads(path.read_bytes())


def _imported(name: str, preset: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise InputError(
            f"{preset} is a KerasHub preset, and {name} does not import: {summarize(error)}; "
            "give --python an environment with keras-hub, huggingface-hub, safetensors and a "
            "Keras that they take (see docs/pretrained.md)"
        ) from None


def _downloaded(preset: str, most_bytes: int) -> Path:
    hub, name = _imported("huggingface_hub", preset), preset.removeprefix(_HUB)
    try:
        with _patience():
            # Without a network this fails, and what was downloaded earlier still serves.
            with contextlib.suppress(OSError):
                listed = hub.snapshot_download(name, allow_patterns=_READ, dry_run=True)
                _require_at_most(preset, sum(file.file_size for file in listed), most_bytes)
            return Path(hub.snapshot_download(name, allow_patterns=_READ))
    except (OSError, ValueError) as error:
        raise InputError(f"cannot download {preset}: {summarize(error)[:300]}") from None


def _require_at_most(preset: str, size: int, most_bytes: int) -> None:
    if size > most_bytes:
        raise InputError(
            f"{preset} has {size / 2**30:.1f} GiB, and the limit is {most_bytes >> 30} GiB"
        )


@contextlib.contextmanager
def _patience() -> Iterator[None]:
    """Hold off the worker's timeout. A download may take long, and has timeouts of its own."""
    ended = threading.Event()

    def keep_alive() -> None:
        while not ended.wait(_SECONDS_BETWEEN_SIGNS):
            progress()

    thread = threading.Thread(target=keep_alive)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
