"""Finds the Keras layer that a converted file's tensor or op comes from, by its name."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any

from kconform.remedies.replay import LAYER_SCOPE
from kconform.remedies.trace import CALLS, bodies, source
from kconform.worker.model.facts import op_name
from kconform.worker.model.loading import keras
from kconform.worker.model.subject import Subject
from kconform.worker.steps import Breakdown

#: The name and the kind of a layer, after those of the layers that hold it.
LayerPath = tuple[tuple[str, str], ...]


def scope_of(layer: str) -> re.Pattern[str]:
    """Return a pattern that finds the layer's name scope in a tensor's name.

    Keras 3 may add `_1` to a scope, and Core ML and OpenVINO put `_` between the scopes.
    """
    name = re.escape(layer)
    return re.compile(rf"(?:^|[/;]){name}(?:_1)?(?:[/:;]|$)|(?:^|_){name}(?:_1)?_[A-Za-z]")


def is_a_layer(label: str) -> bool:
    """Return whether a label from `layer_namer` is a layer's, with its kind, and not a tensor's."""
    return re.search(r" \([\w.]+\)$", label) is not None


def layer_namer(subject: Subject, outputs: Sequence[str | None]) -> Callable[[str], str]:
    """Return a function that gives a tensor's layer, or else the tensor's own name.

    `outputs` are the file's names for the model's outputs, which have lost those of their layers.
    """
    paths = list(_paths(subject.owner, ()))
    counts = Counter(ending for path in paths for ending in _endings(path))
    children: dict[LayerPath, dict[str, LayerPath]] = {}
    for path in paths:
        children.setdefault(path[:-1], {})[path[-1][0]] = path
    leaves = [(scope_of(path[-1][0]), path) for path in paths if path not in children]

    def label(path: Sequence[tuple[str, str]]) -> str:
        # A cell is a part of its recurrent layer.
        if len(path) > 1 and path[-1][1].endswith("Cell"):
            path = path[:-1]
        endings = _endings(path)
        shortest_unique = next((each for each in endings if counts[each] < 2), endings[-1])
        return f"{shortest_unique} ({path[-1][1]})"

    def by_scopes(name: str) -> LayerPath:
        path: LayerPath = ()
        scopes = name.split("/")
        suffix = "_1" if f"{subject.owner.name}_1" in scopes else ""
        for scope in scopes[:-1]:
            path = children.get(path, {}).get(scope.removesuffix(suffix), path)
        return path

    @cache
    def layer_of(tensor: str) -> str:
        if tensor in outputs:
            tensor = _maker_of_output(subject, outputs.index(tensor)) or tensor
        # A fused op's own layer comes first.
        for name in tensor.split(";"):
            numbers = LAYER_SCOPE.findall(name)
            if numbers and int(numbers[-1]) < len(subject.scopes):
                return label(subject.scopes[int(numbers[-1])])
            if path := by_scopes(name):
                return label(path)
        found = ((match, path) for scope, path in leaves if (match := scope.search(tensor)))
        # `dense_1_1` is the scope of dense_1, not of dense.
        best = min(found, key=lambda each: (each[0].start(), -len(each[1][-1][0])), default=None)
        return label(best[1]) if best else tensor.split(";")[0]

    return layer_of


def _endings(path: Sequence[tuple[str, str]]) -> list[str]:
    """Return the layer's name, and then that name after ever more of the layers that hold it."""
    names = [name for name, _ in path]
    return ["/".join(names[start:]) for start in reversed(range(len(names)))]


def _paths(layer: Any, path: LayerPath) -> Iterator[LayerPath]:
    for child in layer._flatten_layers(include_self=False, recursive=False):
        # A Sequential model holds its layers a second time, in a Functional one.
        if isinstance(layer, keras.Sequential) and child is getattr(layer, "_functional", None):
            continue
        own = (*path, (child.name, op_name(child)))
        yield own
        yield from _paths(child, own)


def _maker_of_output(subject: Subject, number: int) -> str | None:
    """Return the name of the traced op that makes this output."""
    try:
        tensor = source(subject.routes_trace().graph.outputs[number])
    except (Breakdown, IndexError):
        return None
    while tensor.op.type in CALLS:
        tensor = source(bodies(tensor.op)[0].outputs[tensor.value_index])
    return str(tensor.op.name)
