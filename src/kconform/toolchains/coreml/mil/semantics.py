"""The table of MIL ops, and the ways in which an op can fail to give a value.

`@op` enters a function in the table under its own name. Inside one, `documented(...)` states what
must hold for the documentation to define the result, and `valid(...)` what must hold for the
program to be valid at all.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])

#: Each takes MIL's parameters by name. Floats arrive as float64 and integers as int64.
OPS: dict[str, Callable[..., Any]] = {}


class Undocumented(Exception):
    """The documentation does not say what the op gives for these operands."""


class InvalidProgram(Exception):
    """The documentation rules these operands out, so no runtime could run the program."""


@dataclass(frozen=True)
class Open:
    """A result that the documentation leaves open. It matters only if something uses it."""

    why: str


def op(function: F) -> F:
    OPS[function.__name__.removesuffix("_")] = function
    return function


def documented(condition: object, what: str) -> None:
    if not condition:
        raise Undocumented(what)


def valid(condition: object, problem: str) -> None:
    if not condition:
        raise InvalidProgram(problem)
