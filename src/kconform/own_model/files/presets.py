"""Makes a case of a KerasHub preset: `hf://ORG/NAME`, or a folder."""

from __future__ import annotations

import contextlib
import json
from pathlib import Path

from kconform.core.case import Case, Setup
from kconform.core.errors import InputError, WorkerLost
from kconform.own_model.files.formats import MOST_BYTES
from kconform.processes.pool import Pool

HUB = "hf://"
_BACKBONE = "Backbone"
_LOADER = """\
import keras_hub


def build():
    return keras_hub.models.{kind}.from_preset({preset!r})
"""


def is_preset_folder(path: Path) -> bool:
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


def preset_case(preset: str, part: str | None, pool: Pool) -> Case:
    """`part` is what follows the colon in MODEL."""
    if part not in (None, _BACKBONE):
        raise InputError(f"{preset} is a preset, so only :{_BACKBONE} may follow it, not :{part}")
    where = preset if preset.startswith(HUB) else str(Path(preset).absolute())
    try:
        found = pool.ask(
            "kconform.worker.model.presets:fetch", {"preset": where, "most_bytes": MOST_BYTES}
        )
    except WorkerLost as how:
        raise InputError(f"{preset}: while it fetched the preset, the worker {how}") from None
    source = _LOADER.format(kind=part or found, preset=where)
    return Case(Path(preset).name, source, "check", setup=Setup(model_file=preset))
