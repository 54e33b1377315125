"""Exports from a back end that has no TensorFlow graph.

A model that gives the same on TensorFlow is converted there, with the remedies. Any other goes
through its own back end's exporters.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from kconform.backends import BACKENDS
from kconform.checking.diagnosis.runner import CachedRunner
from kconform.checking.export import reading_as_exported
from kconform.checking.search import marked, search
from kconform.core.backend import DEFAULT_BACKEND
from kconform.core.reason import Reason, Why
from kconform.core.result import Status, Verdict
from kconform.core.route import Check
from kconform.routes import ROUTES, on_backend

if TYPE_CHECKING:
    from kconform.checking.checker import Checked, Checker

_THROUGH_TENSORFLOW = "it was converted through TensorFlow, where the model gives the same values"


def export_across(check: Check, checker: Checker, convert: Callable[[Check], Checked]) -> Checked:
    """Export through TensorFlow or the back end's own exporter, whichever gives a right file.

    If neither does, return the result that says most about why.

    `convert` exports on the back end of the check that it is given.
    """
    case, route = check.case, check.route
    # Only a float file of the whole model, on a usual device, can be judged on this back end.
    plain = not (route.quantize or case.setup.derives) and check.device in route.devices
    why_not = checker.why_not_carried(case, searched=not plain)
    carried = None
    if why_not is None:
        usual = replace(
            check, case=case.on(DEFAULT_BACKEND), route=on_backend(route, DEFAULT_BACKEND)
        )
        carried = _noted(replace(convert(usual), route=route.name), _THROUGH_TENSORFLOW)
        if carried.file and plain:
            carried = _judged_here(carried, check, checker)
        if carried.file or not plain or carried.verdict.why is Why.CANNOT_NAME:
            return carried
    if obstacle := _obstacle(check, checker, plain):
        return carried or checker.result(
            check, Verdict(reason=Reason.of(Why.UNSUPPORTED, f"{why_not}; {obstacle}"))
        )
    own = convert(check)
    if carried and not own.file:
        return carried
    why = why_not or "the way through TensorFlow gave no right file"
    exporter = f"{BACKENDS[case.backend].title}'s own exporter"
    return _noted(own, f"it went through {exporter}, which has no remedies, since {why}")


def _judged_here(carried: Checked, check: Check, checker: Checker) -> Checked:
    """Judge a file made through TensorFlow against Keras on the user's back end, with probes."""
    assert carried.file is not None
    read = reading_as_exported(check, carried.file)
    runner = CachedRunner(checker.pool)
    verdict = runner.run(read).verdict
    if verdict.status is Status.PASS:
        found = search(read, runner)
        if found.findings:
            verdict = marked(Verdict(found.findings), found)
        elif found.doubt:
            verdict = verdict.in_doubt(found.doubt)
    if verdict.status is not Status.PASS:
        title = BACKENDS[check.case.backend].title
        note = f"the file was right for Keras on TensorFlow, but not on {title}"
        return replace(carried, verdict=verdict.with_notes(note), file=None, converted=None)
    verdict = replace(verdict, remedied=carried.verdict.remedied, notes=carried.verdict.notes)
    return replace(carried, verdict=verdict)


def _obstacle(check: Check, checker: Checker, plain: bool) -> str | None:
    """Return why the back end's own exporters cannot write the file, or None if they may."""
    title = BACKENDS[check.case.backend].title
    if not plain:
        return "--quantize, --device, --from, --until and --explicit-state need TensorFlow"
    if not check.route.ways:
        return f"{title} has no exporter of its own for this format"
    reason = checker.why_skipped(check.case, ROUTES[check.route.ways[0]], check.device)
    return f"{title}'s own exporter for this format is {reason}" if reason else None


def _noted(result: Checked, note: str) -> Checked:
    return replace(result, verdict=result.verdict.with_notes(note))
