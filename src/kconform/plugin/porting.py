"""Turns graphs and pinned cases into cases for a back end other than TensorFlow."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from kconform.backends import BACKENDS
from kconform.core.case import Case
from kconform.core.parts import even_parts
from kconform.core.paths import CASES
from kconform.generation.graph import Graph, Keyed, tensors_in
from kconform.generation.graph_case import as_case, side_by_side
from kconform.generation.keras_ops import needs_tensorflow, respelled

#: Says why Keras itself does not take a case, or None if it does.
Refusal = Callable[[Case], str | None]


def has_a_port(model: Graph | Case, backend: str) -> bool:
    """Return whether any part of the model can be written for this back end."""
    if BACKENDS[backend].traces:
        return True
    if isinstance(model, Graph):
        return bool(_portable(model, backend))
    ours = model.path is not None and Path(model.path).is_relative_to(CASES)
    calls_tensorflow = re.search(r"(?m)^(import|from) tensorflow\b", model.source)
    return model.keras == 3 and not (ours and calls_tensorflow)


def ported(model: Graph | Case, backend: str, refusal: Refusal) -> Case:
    """Return the case on that back end, without the models in it that Keras refuses there."""
    if isinstance(model, Case):
        case = model.on(backend)
        ours = model.path is not None and Path(model.path).is_relative_to(CASES)
        return _unavailable(case, refusal(case) if ours else None)
    name = as_case(model).name

    def case_of(parts: Sequence[Graph]) -> Case:
        return replace(as_case(_joined(parts), backend=backend), name=name)

    def taken(parts: Sequence[Graph]) -> list[Graph]:
        """Return the parts that Keras accepts, found by halving those that it refuses."""
        if refusal(case_of(parts)) is None:
            return list(parts)
        halves = even_parts(parts, (len(parts) + 1) // 2) if len(parts) > 1 else ()
        return [part for half in halves for part in taken(half)]

    parts = _portable(model, backend)
    kept = taken(parts) or parts
    if len(kept) == len(side_by_side(model)):
        # With its outputs in the order in which they were written.
        kept = [respelled(model)]
    case = case_of(kept)
    return _unavailable(case, refusal(case))


def _unavailable(case: Case, why: str | None) -> Case:
    """Return the case, marked as unavailable if Keras gave a reason to refuse it."""
    title = BACKENDS[case.backend].title
    return replace(case, unavailable=f"Keras itself refuses it on {title}: {why}") if why else case


def _portable(graph: Graph, backend: str) -> list[Graph]:
    """Return those of the graph's unconnected models that can be written for this back end."""
    narrowed = BACKENDS[backend].narrows

    def is_portable(part: Graph) -> bool:
        nodes = tuple(part.needed_for(tensors_in(part.outputs)))
        tensors = {tensor for node in nodes for tensor in (*node.operands, *node.results)}
        inputs = tuple(item for item in part.inputs if item.tensor in tensors)
        dtypes = {part.policy, *(tensor.dtype for tensor in tensors)}
        live = replace(part, inputs=inputs, nodes=nodes)
        return dtypes.isdisjoint(narrowed) and not needs_tensorflow(live)

    return list(filter(is_portable, side_by_side(respelled(graph))))


def _joined(parts: Sequence[Graph]) -> Graph:
    """Join parts of one graph, which differ only in their outputs, into one graph again."""
    if len(parts) == 1:
        return parts[0]
    items = [
        item for part in parts if isinstance(part.outputs, Keyed) for item in part.outputs.items
    ]
    return replace(parts[0], outputs=Keyed(tuple(items)))
