"""For `--integer-only`: the refusal of a file in which floats are left."""

from __future__ import annotations

from collections.abc import Iterable

from kconform.core.reason import Why
from kconform.worker.job import NotApplicable


def require_integers(float_ops: Iterable[tuple[str, str]]) -> None:
    """Raise, with their layers, if there are ops in floats. Each is a layer and a kind of op."""
    kinds: dict[str, dict[str, None]] = {}
    for layer, kind in float_ops:
        kinds.setdefault(layer, {})[kind] = None
    if kinds:
        layers = "; ".join(f"{layer}: {', '.join(ops)}" for layer, ops in kinds.items())
        raise NotApplicable(f"these layers have no integer kernel: {layers}", Why.UNSUPPORTED)
