"""Lists the settings of a model's layers, without importing Keras."""

from __future__ import annotations

import zlib
from typing import Any


def layer_settings(model: Any) -> list[tuple[str, dict[str, str]]]:
    """Return each layer's class name, and its public numbers, strings and arrays as text."""

    def settings(layer: Any) -> dict[str, str]:
        public = {k: v for k, v in vars(layer).items() if k[0] != "_" and k != "name"}
        texts = {name: _text(value) for name, value in public.items()}
        return {name: text for name, text in texts.items() if text}

    return [(type(layer).__name__, settings(layer)) for layer in model._flatten_layers()]


def _text(value: Any) -> str | None:
    if hasattr(value, "tobytes") and value.ndim:
        return f"an array with the checksum {zlib.crc32(value.tobytes()):08x}"
    return repr(value) if isinstance(value, (int, float, str)) else None
