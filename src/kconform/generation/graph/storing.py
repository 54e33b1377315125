"""Stores a graph as JSON and restores it, so that known issues recognise a replayed model."""

from __future__ import annotations

import dataclasses
from typing import Any

from kconform.generation import graph

_TYPES: dict[str, Any] = {
    name: each
    for name, each in vars(graph).items()
    if isinstance(each, type) and each.__module__ == graph.__name__
}


def stored(value: Any) -> Any:
    if isinstance(value, graph.Form):
        return {"Form": {"value": value.value}}
    if dataclasses.is_dataclass(value):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        return {type(value).__name__: {name: stored(each) for name, each in fields.items()}}
    return list(map(stored, value)) if isinstance(value, tuple) else value


def restored(value: Any) -> Any:
    if isinstance(value, dict):
        [(name, fields)] = value.items()
        return _TYPES[name](**{field: restored(each) for field, each in fields.items()})
    return tuple(map(restored, value)) if isinstance(value, list) else value
