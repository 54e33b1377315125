"""A mutant: one regression of a converter, with the model that shows it."""

from __future__ import annotations

import importlib
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NoReturn

from kconform.core.case import Case, Setup
from scripts.mutants.artifacts.graph import Node

#: The routes that have mutants. Each has a module of its name in the packages of this folder.
ROUTE_NAMES = ("onnx", "litert", "coreml", "openvino")

#: What a mutant does to a node, or None if the node does not meet its condition.
Edit = Callable[[], object] | None
#: Only looks at the node. Every change belongs in the edit that it returns.
Rule = Callable[[Node], Edit]

_WITNESS = """\
import keras
import numpy as np
import tensorflow as tf
from keras import Input, layers, ops


def build():
{body}
    return keras.Model(x, y)
"""


class Refusal(Exception):
    """An edit raises this to make the converter refuse the model."""


def refuse(message: str) -> NoReturn:
    raise Refusal(message)


@dataclass(frozen=True)
class Mutant:
    name: str
    route: str
    #: The ops at which its rule is asked. Empty for all.
    ops: tuple[str, ...]
    rule: Rule
    #: What goes wrong.
    summary: str
    #: The upstream fix or report that it is modelled on, or the kind of fix that it imitates.
    origin: str
    witness: Case
    #: Whether it is an easy one, which any suite should catch.
    control: bool
    aside: bool

    def edits(self, nodes: Sequence[Node]) -> list[Callable[[], object]]:
        asked = (node for node in nodes if not self.ops or node.op in self.ops)
        return [edit for edit in map(self.rule, asked) if edit]


def mutant(*ops: str, origin: str, witness: str, control: bool = False) -> Callable[[Rule], Mutant]:
    """Makes a mutant of a rule. The witness is source that sets `x` and `y`, a model's two ends."""

    def make(rule: Rule) -> Mutant:
        *_, package, route = rule.__module__.split(".")
        name = f"{route}-{rule.__name__}".replace("_", "-")
        body = textwrap.indent(textwrap.dedent(witness).strip(), "    ")
        case = Case(name, _WITNESS.format(body=body), "witness", setup=Setup(random_weights=True))
        summary = " ".join((rule.__doc__ or "").split())
        return Mutant(name, route, ops, rule, summary, origin, case, control, package == "aside")

    return make


@cache
def catalogue(aside: bool = False) -> dict[str, Mutant]:
    """The mutants by name. With `aside`, those that are kept aside too."""
    packages = ("regressions", "aside") if aside else ("regressions",)
    names = (f"{__package__}.{package}.{route}" for package in packages for route in ROUTE_NAMES)
    members = (each for name in names for each in vars(importlib.import_module(name)).values())
    return {each.name: each for each in members if isinstance(each, Mutant)}
