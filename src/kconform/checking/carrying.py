"""Tests whether a model of another back end gives the same results on TensorFlow.

If it does, an export "carries" it to TensorFlow, because remedies work only on its graphs.
"""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from kconform.backends import BACKENDS
from kconform.checking.diagnosis.runner import CachedRunner
from kconform.checking.search import is_worth_searching, search
from kconform.core.backend import DEFAULT_BACKEND, qualified
from kconform.core.case import Case
from kconform.core.errors import WorkerLost
from kconform.core.finding import Kind
from kconform.core.result import Status, Verdict
from kconform.core.route import Check, Route
from kconform.processes.pool import Pool

_REBUILT = "kconform.backends.shared.across:rebuilt"


def with_fixed_weights(case: Case, folder: Path, pool: Pool) -> Case:
    """Return the case with its weights in a file, since each back end draws other initial ones."""
    setup = case.setup
    settled = setup.weights or (setup.model_file and not setup.random_weights)
    if settled or BACKENDS[case.backend].traces:
        return case
    arguments = {"case": _whole(case).to_json(), "folder": str(folder)}
    try:
        path = pool.ask("kconform.worker.check:saved_weights", arguments, case.framework)
    except WorkerLost:
        # The check itself will say what happens to it.
        return case
    return replace(case, setup=replace(setup, weights=path, random_weights=False))


def why_not_carried(case: Case, pool: Pool, searched: bool) -> str | None:
    """Return why the model cannot be carried, or None if it traces and agrees on TensorFlow.

    If `searched`, it must agree on the probes too.
    """
    name = qualified(case.backend, "rebuilt")
    check = Check(_whole(case), Route(name, _REBUILT, loads_on=DEFAULT_BACKEND), "cpu")
    runner = CachedRunner(pool)
    reply = runner.run(check)
    if why := _difference(reply.verdict):
        return why
    if searched and is_worth_searching(check, reply):
        found = search(check, runner)
        if found.findings or found.doubt:
            return _difference(Verdict(found.findings, reason=found.doubt))
    return None


def _difference(verdict: Verdict) -> str | None:
    if verdict.findings:
        return f"it is another function on TensorFlow: {verdict.findings[0].detail}"
    # It is enough that the outputs were compared. If equal values prove nothing, as on blind
    # inputs, the export itself refuses the model.
    compared = verdict.aspects.get(Kind.SHAPE) is Status.PASS
    return None if compared else str(verdict.reason)


def _whole(case: Case) -> Case:
    """Return the case without an export's options for quantizing or for taking part of a model."""
    setup = replace(case.setup, fitness=None, holds_out=False)
    if setup.derives:
        setup = replace(setup, after=(), until=(), explicit_state=False, shapes=(), ranges=())
    return replace(case, setup=setup)
