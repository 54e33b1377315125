"""Ordinary models, each a function in applications.py or examples.py."""

from __future__ import annotations

import ast
from pathlib import Path


def models() -> dict[str, Path]:
    """Read and not imported, since only workers may import Keras."""
    found = {}
    for path in (Path(__file__).with_name(f"{name}.py") for name in ("applications", "examples")):
        for node in ast.parse(path.read_text(encoding="utf-8")).body:
            match node:
                case (
                    ast.FunctionDef(name=name)
                    | ast.Assign(targets=[ast.Name(id=name)], value=ast.Call())
                ) if not name.startswith("_"):
                    found[name] = path
    return found
