"""The worker's tasks that look for the ops of a known issue in a model's trace."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Collection, Iterable
from dataclasses import asdict
from typing import Any

from kconform.core.case import Case
from kconform.core.options import frozen
from kconform.core.patterns import Pattern
from kconform.core.reason import Reason, Why
from kconform.core.reply import Lookup
from kconform.core.sites import Site
from kconform.remedies.trace import walk
from kconform.worker.backend import BACKEND
from kconform.worker.cache import prepare
from kconform.worker.model.cut import NothingLeft
from kconform.worker.model.facts import op_name
from kconform.worker.model.subject import Subject
from kconform.worker.steps import Breakdown
from kconform.worker.trace.changes import CannotChange, changing
from kconform.worker.trace.sites import locate, named_by
from kconform.worker.trace.traces import Trace

_KERAS_CALL = r"\b((?:ops|ops\.image|activations)\.\w+)\("


def layers_with(case: dict[str, Any], as_exported: bool, pattern: dict[str, Any]) -> dict[str, Any]:
    """Return a Lookup, with the Keras layer of each op of the case's trace that matches."""
    try:
        prepared = prepare(Case.from_json(case))
        with changing():
            trace = prepared.trace(as_exported)
            found = locate(prepared.subject, trace, _pattern(pattern))
            lookup = Lookup(tuple(tuple(trace.layers_of(*each)) for each in found))
    except NothingLeft:
        lookup = Lookup()
    except CannotChange as why:
        lookup = Lookup(failure=Reason.of(Why.CANNOT_CHANGE, str(why)))
    except MemoryError:
        lookup = Lookup(failure=Reason.of(Why.OUT_OF_MEMORY))
    return asdict(lookup)


def sites_of(case: dict[str, Any], as_exported: bool, pattern: dict[str, Any]) -> list[Any] | None:
    """Return the sites of the ops that the pattern names, and one without facts per other type.

    Return None if the model cannot be traced or changed.
    """
    try:
        prepared = prepare(Case.from_json(case))
        with changing():
            trace = prepared.trace(as_exported)
            _, sites = named_by(prepared.subject, trace, _pattern(pattern))
    except (CannotChange, MemoryError):
        return None
    others = {op.type for op, _ in walk(trace.function.graph)} - {site.op for site in sites}
    return [asdict(site) for site in (*sites, *(Site(op, op, {}) for op in sorted(others)))]


def contents(case: dict[str, Any], as_exported: bool, patterns: list[Any]) -> dict[str, Any]:
    """Return the model's facts, sites and names of operators, and which patterns its trace has."""
    prepared = prepare(Case.from_json(case))
    subject, description = prepared.subject, prepared.description
    names = {*description["ops"], *map(op_name, subject.model._flatten_layers(include_self=False))}
    # No node of the model shows what a custom layer calls.
    names.update(re.findall(_KERAS_CALL, subject.case.source))
    found = [False] * len(patterns)
    # A model that cannot be traced has none of TensorFlow's ops.
    with contextlib.suppress(Breakdown, CannotChange, MemoryError):
        if BACKEND.traces and not subject.case.graph_mode:
            trace = prepared.trace(True) if as_exported else Trace(subject.routes_trace(), ())
            kinds = {op.type for op, _ in walk(trace.function.graph)}
            names |= kinds
            with changing():
                found = found_in(subject, trace, kinds, map(_pattern, patterns))
    return {**description, "names": sorted(names), "found": found}


def found_in(
    subject: Subject, trace: Trace, kinds: Collection[str], patterns: Iterable[Pattern]
) -> list[bool]:
    """Return for each pattern whether the trace has it. `kinds` are the types of its ops."""
    return [any(map(p.names, kinds)) and bool(locate(subject, trace, p)) for p in patterns]


def _pattern(data: dict[str, Any]) -> Pattern:
    pattern = Pattern.from_frozen(frozen(data))
    assert pattern is not None
    return pattern
