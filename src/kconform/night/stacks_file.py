"""Reads stacks.toml, which lists the stacks of a night. docs/ci.md describes it."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from kconform.checking.toml_files import read_toml
from kconform.core.errors import InputError

DEFAULT_PATH = Path("stacks.toml")
#: A stack's or a job's name. It is restricted because it also names a folder.
Name = Annotated[str, Meta(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]*\Z", max_length=64)]
Count = Annotated[int, Meta(ge=1, le=256)]


class StackSettings(Struct, forbid_unknown_fields=True, kw_only=True):
    #: The command that runs the suite, in which `{env}` stands for `env`. By default it is
    #: `kconform run`.
    command: str | None = None
    #: The environment, if it has another name than the stack.
    env: str | None = None
    args: str = ""
    shards: Count = 1
    #: These are only passed on to the CI's job matrix. A runner of `$NAME` is read from that
    #: variable.
    python: str = "3.11"
    runner: str = "ubuntu-24.04"


class StacksFile(Struct, forbid_unknown_fields=True, kw_only=True):
    format: int
    stacks: Annotated[dict[Name, dict[str, Any]], Meta(min_length=1)]
    defaults: dict[str, Any] = msgspec.field(default_factory=dict)


def read_stacks_file(path: Path) -> dict[str, StackSettings]:
    try:
        file = msgspec.convert(read_toml(path, "stacks"), StacksFile)
    except msgspec.ValidationError as error:
        raise InputError(f"{path}: {error}") from None
    stacks = {}
    for name, own in file.stacks.items():
        try:
            stacks[name] = msgspec.convert(file.defaults | own, StackSettings)
        except msgspec.ValidationError as error:
            raise InputError(f"{path}, stack {name}: {error}") from None
    return stacks
