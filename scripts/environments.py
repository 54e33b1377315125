"""The environments that stacks.toml names. tox reads this too, so it does not import kconform."""

from __future__ import annotations

import tomllib
from pathlib import Path
from typing import NamedTuple

_STACKS = Path(__file__).resolve().parents[1] / "stacks.toml"


class Environment(NamedTuple):
    python: str
    #: Whether it runs on any machine, and so under plain `tox`.
    usual: bool


def environments() -> dict[str, Environment]:
    file = tomllib.loads(_STACKS.read_text(encoding="utf-8"))
    found: dict[str, Environment] = {}
    for name, stack in file["stacks"].items():
        environment = Environment(stack.get("python", "3.11"), "runner" not in stack)
        found.setdefault(stack.get("env", name), environment)
    return found


def usual_environments() -> list[str]:
    return [name for name, each in environments().items() if each.usual]
