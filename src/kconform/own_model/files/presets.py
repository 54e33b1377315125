"""Makes a case of a KerasHub preset: `hf://ORG/NAME`, or a folder."""

from __future__ import annotations

import contextlib
import json
from pathlib import Path

from kconform.core.case import Case, Setup
from kconform.core.errors import InputError, WorkerLost
from kconform.own_model.files.formats import MOST_BYTES
from kconform.own_model.files.models import split_function
from kconform.processes.pool import Pool

_HUB = "hf://"
_BACKBONE = "Backbone"
_LOADER = """\
import keras_hub


def build():
    return keras_hub.models.{kind}.from_preset({preset!r})
"""


def is_preset(model: str) -> bool:
    return model.startswith(_HUB) or _is_preset_folder(split_function(model)[0])


def _is_preset_folder(path: Path) -> bool:
    """Return whether Transformers, timm or KerasHub saved this folder.

    KerasHub's files have the names of an unpacked `.keras` file's, so its metadata decides.
    """
    with contextlib.suppress(OSError, ValueError):
        if not (path / "config.json").is_file():
            return False
        if any(path.glob("*.safetensors")):
            return True
        metadata = json.loads((path / "metadata.json").read_bytes())
        return "keras_hub_version" in metadata or "keras_nlp_version" in metadata
    return False


def preset_case(model: str, pool: Pool) -> tuple[Case, int]:
    """Return the case, and the bytes of the preset's files."""
    path, function = split_function(model)
    preset = model.removesuffix(f":{function}")
    part = None if preset == model else function
    if part not in (None, _BACKBONE):
        raise InputError(f"{preset} is a preset, so only :{_BACKBONE} may follow it, not :{part}")
    where = preset if preset.startswith(_HUB) else str(path.absolute())
    try:
        kind, size = pool.ask(
            "kconform.worker.model.presets:fetch", {"preset": where, "most_bytes": MOST_BYTES}
        )
    except WorkerLost as how:
        raise InputError(f"{preset}: while it fetched the preset, the worker {how}") from None
    source = _LOADER.format(kind=part or kind, preset=where)
    return Case(path.name, source, "check", setup=Setup(model_file=preset)), size
