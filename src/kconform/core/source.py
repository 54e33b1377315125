"""Extracts the source of functions and classes, with the imports that they need."""

from __future__ import annotations

import ast
import importlib.util
import inspect
import sys
import textwrap
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache
from types import ModuleType
from typing import Any

from kconform.core.paths import is_installed

#: A replacement in source: the line and column of its start, those of its end, and the new text.
Edit = tuple[tuple[int, int], tuple[int, int], str]


@dataclass
class Prelude:
    """The imports and top-level statements that some code needs."""

    imports: list[str] = field(default_factory=list)
    definitions: list[str] = field(default_factory=list)
    _seen: set[tuple[str, str]] = field(default_factory=set)

    def define(self, thing: Any) -> None:
        """Add a function or class. Raises OSError or TypeError if its source is not at hand."""
        module = sys.modules[thing.__module__]
        if "<locals>" not in thing.__qualname__:
            self.need([thing.__qualname__.split(".")[0]], module)
        elif (source := textwrap.dedent(inspect.getsource(thing)).rstrip()) not in self.definitions:
            self.need(names_in(source), module)
            self.definitions.append(source)

    def need(self, names: Iterable[str], module: ModuleType) -> None:
        """Add the imports and definitions that bind these names at the top level of a module."""
        for name in names:
            if (module.__name__, name) not in self._seen:
                self._seen.add((module.__name__, name))
                for statement, source in _bindings(inspect.getsource(module)).get(name, ()):
                    self._add(name, statement, source, module)

    def _add(self, name: str, statement: ast.stmt, source: str, module: ModuleType) -> None:
        if isinstance(statement, (ast.Import, ast.ImportFrom)):
            alias = next(alias for alias in statement.names if _bound(alias) == name)
            line = f"import {ast.unparse(alias)}"
            if isinstance(statement, ast.ImportFrom):
                written = f"{'.' * statement.level}{statement.module or ''}"
                absolute = importlib.util.resolve_name(written, module.__package__)
                origin = sys.modules.get(absolute)
                if origin and not alias.asname and _is_local(origin):
                    self.need([name], origin)
                    return
                line = f"from {absolute} {line}"
            if line not in self.imports:
                self.imports.append(line)
            return
        if _is_ours(module):
            source = edited(source, _annotations(ast.parse(source)))
        self.need(names_in(source), module)
        if source not in self.definitions:
            self.definitions.append(source)


def names_in(source: str) -> list[str]:
    """Return the names that the source reads, except the local variables of its functions."""
    names: list[str] = []

    def visit(node: ast.AST, local: frozenset[str]) -> None:
        if isinstance(node, (ast.FunctionDef, ast.Lambda)):
            inner = list(ast.walk(node))
            local |= {n.arg for n in inner if isinstance(n, ast.arg)}
            local |= {n.id for n in inner if isinstance(n, ast.Name) and type(n.ctx) is ast.Store}
        if isinstance(node, ast.Name) and type(node.ctx) is ast.Load and node.id not in local:
            names.append(node.id)
        for child in ast.iter_child_nodes(node):
            visit(child, local)

    visit(ast.parse(source), frozenset())
    return list(dict.fromkeys(names))


def inlined(
    function: Callable[..., Any], result: str, literals: Mapping[str, object], prelude: Prelude
) -> str:
    """Return a function's body as statements that assign its return value to `result`.

    Parameters become variables of the same names, unless `literals` has values for them. What the
    body needs from its module is added to `prelude`.
    """
    source = textwrap.dedent(inspect.getsource(function))
    definition = ast.parse(source).body[0]
    assert isinstance(definition, ast.FunctionDef)
    body = definition.body
    if ast.get_docstring(definition) is not None:
        body = body[1:]
    edits = [edit for statement in body for edit in _annotations(statement)]
    for node in (node for statement in body for node in ast.walk(statement)):
        if isinstance(node, ast.Name) and node.id in literals:
            edits.append((start_of(node), end_of(node), repr(literals[node.id]).replace("'", '"')))
    last = body[-1]
    assert isinstance(last, ast.Return), f"{function.__name__} must end with its only return"
    line, column = start_of(last)
    edits.append(((line, column), (line, column + len("return")), f"{result} ="))
    lines = edited(source, edits).split("\n")
    first = body[0].lineno - 1
    while lines[first - 1].lstrip().startswith("#"):
        first -= 1
    text = textwrap.dedent("\n".join(lines[first:]))
    local = {*function.__code__.co_varnames, *function.__code__.co_cellvars}
    names = [name for name in names_in(text) if name not in local]
    prelude.need(names, sys.modules[function.__module__])
    return "\n".join(line for line in text.split("\n") if line and line != f"{result} = {result}")


@cache
def _bindings(source: str) -> dict[str, list[tuple[ast.stmt, str]]]:
    """Return, for each top-level name of a module, the statements that bind it and their text."""
    lines = source.split("\n")
    found: dict[str, list[tuple[ast.stmt, str]]] = {}
    for statement in ast.parse(source).body:
        first = min(n.lineno for n in (statement, *getattr(statement, "decorator_list", ())))
        for name in bound_by(statement):
            text = "\n".join(lines[first - 1 : statement.end_lineno])
            found.setdefault(name, []).append((statement, text))
    return found


def bound_by(statement: ast.stmt) -> list[str]:
    """Return the names that a statement binds."""
    if isinstance(statement, (ast.FunctionDef, ast.ClassDef)):
        return [statement.name]
    if isinstance(statement, (ast.Import, ast.ImportFrom)):
        return [_bound(alias) for alias in statement.names]
    if isinstance(statement, (ast.Assign, ast.AnnAssign)):
        names = (node for node in ast.walk(statement) if isinstance(node, ast.Name))
        return [node.id for node in names if isinstance(node.ctx, ast.Store)]
    return []


def _bound(alias: ast.alias) -> str:
    return alias.asname or alias.name.split(".")[0]


def _is_ours(module: ModuleType) -> bool:
    return module.__name__.startswith("kconform.")


def _is_local(module: ModuleType) -> bool:
    """Return whether a module is kconform's or the user's, which a script cannot import."""
    path = getattr(module, "__file__", None) or ""
    plain_module = path.endswith(".py") and "__init__" not in path
    return _is_ours(module) or (plain_module and not is_installed(path))


def _annotations(tree: ast.AST) -> list[Edit]:
    """Return edits that remove annotations, since they name types that a script lacks."""
    edits: list[Edit] = []
    for node in ast.walk(tree):
        if isinstance(node, ast.arg) and node.annotation:
            edits.append((start_of(node), end_of(node), node.arg))
        elif isinstance(node, ast.FunctionDef) and node.returns:
            line, column = start_of(node.returns)
            edits.append(((line, column - len(" -> ")), end_of(node.returns), ""))
        elif isinstance(node, ast.AnnAssign):
            edits.append((end_of(node.target), end_of(node.annotation), ""))
    return edits


def start_of(node: Any) -> tuple[int, int]:
    return node.lineno, node.col_offset


def end_of(node: Any) -> tuple[int, int]:
    return node.end_lineno, node.end_col_offset


def edited(source: str, edits: Iterable[Edit]) -> str:
    # Columns count bytes.
    data = source.encode()
    offsets = [0]
    for line in data.splitlines(keepends=True):
        offsets.append(offsets[-1] + len(line))
    for (line1, column1), (line2, column2), text in sorted(edits, reverse=True):
        start, end = offsets[line1 - 1] + column1, offsets[line2 - 1] + column2
        data = data[:start] + text.encode() + data[end:]
    return data.decode()
