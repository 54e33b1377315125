"""Rewrites the source of a Keras 3 case for Keras 2. What needs no change keeps its form."""

from __future__ import annotations

import ast
import copy
import re
from collections.abc import Iterator, Mapping
from functools import cache

from kconform.core.source import Edit, edited, end_of, start_of
from kconform.generation.keras2 import vocabulary

#: A Keras 2 release, as in (2, 15).
Release = tuple[int, ...]
_MODULES = ("activations", "layers", "ops", "regularizers")
_PACKAGES = (("np", "numpy as np"), ("tf", "tensorflow as tf"))


class Untranslatable(Exception):
    """A model cannot be written for a Keras 2 release. The message says what the release lacks."""


def translated(source: str, release: Release) -> str:
    for text, since in vocabulary.SOURCE_SINCE.items():
        if text in source:
            _require(since, release, text)
    body = edited(source, _edits(ast.parse(source), _Translator(release)))
    for old, new in vocabulary.WEIGHTS.items():
        body = body.replace(old, new)
    imports = [f"import {line}" for n, line in _PACKAGES if re.search(rf"\b{n}\.", body)]
    head = "\n".join([*imports, "from tensorflow import keras", "", "KERAS = 2", ""])
    body = re.sub(r"(?m)(^(import|from) (keras|numpy|tensorflow)\b.*\n)+", head, body, count=1)
    return re.sub(r"\n[ \n]*\n\n\n", "\n\n\n", re.sub(r"(?m)^ +$", "", body))


def _require(since: Release | None, release: Release, what: str) -> None:
    """Raise Untranslatable unless the release is `since` or later. None means that none has it."""
    if since is None:
        raise Untranslatable(f"Keras 2 has no {what}")
    if release < since:
        raise Untranslatable(f"Keras has {what} only since {since[0]}.{since[1]}")


def _path(node: ast.AST) -> str | None:
    """Return a dotted name of Keras' without its `keras.` prefix, or None for any other node."""
    if not isinstance(node, ast.Attribute):
        return None
    text = ast.unparse(node)
    if re.fullmatch(r"[\w.]+", text) and text.split(".")[0] in ("keras", *_MODULES):
        return text.removeprefix("keras.")
    return None


def _edits(node: ast.AST, translator: _Translator) -> Iterator[Edit]:
    if isinstance(node, ast.FunctionDef) and node.name == "compute_output_spec":
        # Keras 2 finds a layer's result by tracing it.
        yield start_of(node), end_of(node), ""
    elif _path(node.func if isinstance(node, ast.Call) else node):
        text = ast.unparse(translator.visit(copy.deepcopy(node)))
        yield start_of(node), end_of(node), re.sub(r"""'([^'"]*)'""", r'"\1"', text)
    else:
        for child in ast.iter_child_nodes(node):
            yield from _edits(child, translator)


def _expression(text: str) -> ast.expr:
    return ast.parse(text, mode="eval").body


class _Translator(ast.NodeTransformer):
    def __init__(self, release: Release) -> None:
        self._release = release

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        if (path := _path(node)) is None:
            return self.generic_visit(node)
        path = vocabulary.MOVED.get(path, path)
        _require(vocabulary.SINCE.get(path), self._release, path)
        return _expression(f"keras.{path}")

    def visit_Call(self, node: ast.Call) -> ast.AST:
        path = _path(node.func) or ""
        module, name = path.split(".")[0], path.split(".")[-1]
        if module in ("ops", "activations"):
            node.func = ast.Name(name)
            self.generic_visit(node)
            return _function(path, name, node)
        self.generic_visit(node)
        if module == "layers":
            node.keywords = list(_layer_arguments(name, node.keywords))
        return node


def _layer_arguments(layer: str, keywords: list[ast.keyword]) -> Iterator[ast.keyword]:
    for keyword in keywords:
        key = layer, keyword.arg or ""
        if key not in vocabulary.MISSING_ARGUMENTS:
            yield ast.keyword(vocabulary.RENAMED_ARGUMENTS.get(key, keyword.arg), keyword.value)
        elif vocabulary.MISSING_ARGUMENTS[key] not in (None, ast.unparse(keyword.value)):
            raise Untranslatable(f"Keras 2 has no {keyword.arg} in layers.{layer}")
    for name, value in vocabulary.ADDED_ARGUMENTS.get(layer, {}).items():
        yield ast.keyword(name, ast.Constant(value))


@cache
def _forms(name: str) -> list[tuple[dict[str, ast.expr | None], str]]:
    """Return each translation of a function: its parameters with their defaults, and its source."""
    forms = []
    for signature, source in vocabulary.FUNCTIONS.items():
        if signature.startswith(f"{name}("):
            [definition] = ast.parse(f"def {signature}: ...").body
            assert isinstance(definition, ast.FunctionDef)
            a = definition.args
            defaults = [*[None] * (len(a.args) - len(a.defaults)), *a.defaults, *a.kw_defaults]
            names = [parameter.arg for parameter in a.args + a.kwonlyargs]
            forms.append((dict(zip(names, defaults, strict=True)), source))
    return forms


def _function(path: str, name: str, call: ast.Call) -> ast.AST:
    """Return the first translation that fits a call of `keras.ops` or `keras.activations`."""
    for parameters, source in _forms(name):
        given = dict(zip(parameters, call.args, strict=False))
        given |= {keyword.arg or "": keyword.value for keyword in call.keywords}
        template = _expression(source)
        used = {node.id for node in ast.walk(template) if isinstance(node, ast.Name)}
        if len(call.args) <= len(parameters) and _fits(name, given, parameters, used):
            made: ast.AST = _Substitution(given, parameters).visit(template)
            return made
    with_these = " with these arguments" if _forms(name) else ""
    raise Untranslatable(f"Keras 2 has no {path}{with_these}")


def _fits(
    name: str,
    given: Mapping[str, ast.expr],
    parameters: Mapping[str, ast.expr | None],
    used: set[str],
) -> bool:
    """Return whether a translation that uses the parameters in `used` can take these arguments."""
    for parameter, default in parameters.items():
        if parameter not in given:
            if default is None:
                return False
            continue
        text = ast.unparse(given[parameter])
        if parameter not in used and (default is None or text != ast.unparse(default)):
            return False
        if (other := vocabulary.OTHER_MEANING.get((name, parameter))) and re.search(other, text):
            return False
    return given.keys() <= parameters.keys()


class _Substitution(ast.NodeTransformer):
    """Replaces the parameters in a translation with the arguments of a call."""

    def __init__(
        self, given: Mapping[str, ast.expr], defaults: Mapping[str, ast.expr | None]
    ) -> None:
        self._given = given
        self._defaults = defaults

    def visit_Name(self, node: ast.Name) -> ast.AST:
        return self._given.get(node.id) or self._defaults.get(node.id) or node

    def visit_keyword(self, node: ast.keyword) -> ast.AST | None:
        """Drop a keyword argument whose parameter the original call did not give."""
        name = node.value.id if isinstance(node.value, ast.Name) else None
        return None if name in self._defaults.keys() - self._given else self.generic_visit(node)
