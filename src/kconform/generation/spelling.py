"""Writes a user's class and the values of its arguments as source, with the imports for them."""

from __future__ import annotations

import enum
import inspect
import math
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np
from hypothesis.errors import InvalidArgument

from kconform.generation.graph.render import RESERVED, literal

_KERAS_MODULES = ("layers", "activations", "regularizers", "initializers", "constraints", "ops")


class Speller:
    def __init__(self) -> None:
        #: For each name that the source uses, the statement that imports it.
        self._imports: dict[str, str] = {}

    @property
    def imports(self) -> str:
        return "".join(f"{line}\n" for line in self._imports.values())

    def value(self, value: Any) -> str:
        """Return an expression that makes the same value in another process."""
        if isinstance(value, enum.Enum):
            return f"{self.name_of(type(value))}.{value.name}"
        if isinstance(value, np.ndarray):
            return f'np.array({self.value(value.tolist())}, "{value.dtype}")'
        if isinstance(value, np.generic):
            return self.value(value.item())
        if isinstance(value, float) and not math.isfinite(value):
            return f'float("{value}")'
        if value is None or isinstance(value, (bool, int, float, str, bytes)):
            return literal(value)
        if isinstance(value, Mapping):
            pairs = (f"{self.value(key)}: {self.value(item)}" for key, item in value.items())
            return f"{{{', '.join(pairs)}}}"
        if isinstance(value, list):
            return f"[{', '.join(map(self.value, value))}]"
        if isinstance(value, tuple):
            items = ", ".join(map(self.value, value))
            return f"({items},)" if len(value) == 1 else f"({items})"
        if inspect.isclass(value) or inspect.isfunction(value):
            return self.name_of(value)
        if hasattr(value, "get_config"):
            return f"{self.name_of(type(value))}.from_config({self.value(value.get_config())})"
        raise InvalidArgument(
            f"{value!r} cannot be written into a model's source; give plain data, an importable "
            "function or class, or an object with get_config"
        )

    def name_of(self, thing: Any) -> str:
        """Return the name under which the source finds a class or a function."""
        own_name: str = thing.__name__
        for name in _KERAS_MODULES:
            module = getattr(sys.modules.get("keras"), name, None)
            if getattr(module, own_name, None) is thing:
                # A case imports these itself.
                prefix = "" if name in RESERVED else "keras."
                return f"{prefix}{name}.{own_name}"
        if thing.__module__ == "__main__" or "<" in thing.__qualname__:
            raise InvalidArgument(
                f"a worker cannot import {thing.__module__}.{thing.__qualname__}; "
                "define it at the top level of a module"
            )
        outermost, dot, rest = thing.__qualname__.partition(".")
        name = outermost
        line = f"from {thing.__module__} import {outermost}"
        while name in RESERVED or self._imports.get(name, line) != line:
            name += "_"
            line = f"from {thing.__module__} import {outermost} as {name}"
        self._imports[name] = line
        return f"{name}{dot}{rest}"
