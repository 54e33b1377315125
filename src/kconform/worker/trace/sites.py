"""Finds the ops of a trace that match a pattern, by the facts about each."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from kconform.core.patterns import Pattern
from kconform.core.sites import Site
from kconform.remedies.constants import constant
from kconform.remedies.trace import (
    LOOPS,
    source,
    walk,
)
from kconform.worker.model.subject import Subject
from kconform.worker.steps import once, step_key
from kconform.worker.trace import reach
from kconform.worker.trace.op_facts import facts_of
from kconform.worker.trace.run_facts import FROM_A_RUN, facts_of_runs
from kconform.worker.trace.traces import Trace

#: An op, and the loops, branches and calls that it lies in.
Located = tuple[Any, Sequence[Any]]


def locate(subject: Subject, trace: Trace, pattern: Pattern) -> list[Located]:
    """Return the ops of the trace that match the pattern."""
    ops, sites = named_by(subject, trace, pattern)
    found = pattern.locate(sites)
    return [located for key, located in ops.items() if key in found]


def named_by(
    subject: Subject, trace: Trace, pattern: Pattern
) -> tuple[dict[str, Located], list[Site]]:
    """Return the ops of the pattern's types by their keys, and their sites, whatever the facts."""
    parts = [pattern, pattern.after] if pattern.after else [pattern]
    ops = {
        str(id(op)): (op, around)
        for op, around in walk(trace.function.graph)
        if op.type != "Identity" and any(part.names(op.type) for part in parts)
        if op.type != "Placeholder" or not around
    }
    asked = {name for part in parts for when in part.when for name, _ in when}
    reaches = {}
    if ops and asked & reach.FACTS:
        key = step_key(reach.reaches_in, trace.function)
        reaches = once(subject.shared, key, partial(reach.reaches_in, trace.function))
    asked -= {"dtype", "result_dtype", "may_overshoot", *reach.FACTS}
    sliced = asked and any(_is_dynamic_slice(op) for op, _ in ops.values())
    run = asked & FROM_A_RUN or sliced
    # A model is matched with many patterns, on every route. So each op's facts are kept: those
    # from the trace in `plain`, and those from runs in `seen`.
    plain, seen = subject.shared.setdefault(step_key(locate, trace.function), ({}, {}))
    if run:
        wanted = {(op.name, op.type): op for op, _ in ops.values()}
        if wanted.keys() - seen:
            in_a_loop = any(outer.type in LOOPS for _, around in ops.values() for outer in around)
            seen |= dict.fromkeys(wanted) | facts_of_runs(subject, trace, wanted, in_a_loop)
    sites = []
    for place, (op, around) in ops.items():
        if op not in plain:
            plain[op] = facts_of(op, around, trace) | (
                {"inside": around[-1].type} if around else {}
            )
            if layers := trace.layers_of(op, around):
                plain[op]["layer"] = layers[-1][1]
        producers = tuple(str(id(source(tensor).op)) for tensor in op.inputs)
        runs = seen[op.name, op.type] if run else None
        facts = plain[op] | (reaches[op].facts() if reaches else {})
        sites += [Site(place, op.type, facts | dict(each), producers) for each in runs or [{}]]
    return ops, sites


def _is_dynamic_slice(op: Any) -> bool:
    if op.type != "StridedSlice":
        return False
    fixed_bounds = all(constant(bound) is not None for bound in op.inputs[1:])
    return not (fixed_bounds and op.inputs[0].shape.is_fully_defined())
