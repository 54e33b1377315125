"""Cuts a model down to the nodes that its fault needs, and writes those as a case."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from kconform.checking.explain.fault import Fault
from kconform.checking.explain.trial import Trial
from kconform.core.case import Case
from kconform.core.errors import DiskFull, InputError, WorkerLost
from kconform.core.finding import Finding
from kconform.core.sites import Site

#: How many numbers a script spells out: few if that shows the fault, and never more than the most.
_FEW = 32
_MOST = 20_000
#: The kinds of made-up inputs to try in place of the original ones.
_STAND_INS = ("random", "ordinary", "edges", "large", "huge", "tiny", "nonfinite")
#: Where the cut-down model does not show it with stand-ins, a model this small is tried whole.
_FEW_SITES = 12
NEEDS_ORIGINALS = (
    "The fault did not show with substitutes: it needs the original weights or inputs, "
    "which stay out of the report unless --include-data is given."
)


@dataclass(frozen=True)
class Written:
    """A reduced model as a case of its own, or else a remark on why it could not be written."""

    case: Case | None
    remark: str | None = None


def without_neighbours(trial: Trial, case: Case, finding: Finding) -> Case:
    """Return the part of a case of unconnected models that shows the new finding by itself.

    Each try is diagnosed, since a neighbour's known fault can look the same.
    """
    for part in case.graph.parts(finding.locus.output) if case.graph else ():
        result = trial.checker.check(part, trial.route, trial.device)
        alike = [each for each in result.verdict.new if Fault.of(each) == trial.fault]
        if alike and result.witness:
            # The witness is the model that shows the last of them.
            return without_neighbours(trial, result.witness, alike[-1])
    return case


def reduced(
    shows: Callable[[Case], Finding | None],
    case: Case,
    sites: Sequence[Site],
    hints: Iterable[Collection[str]],
    until: float,
) -> tuple[Case, list[Site]]:
    """Return the case with only the nodes that the fault needs, and those nodes.

    Every step is confirmed, since cutting next to a node can undo the fusion at fault.
    """

    def only(kept: Sequence[Site]) -> Case:
        keys = {site.key for site in kept}
        cut = tuple(site.key for site in sites if site.key not in keys)
        return replace(case, cuts=(*case.cuts, cut)) if cut else case

    def enough(kept: Sequence[Site]) -> bool:
        return bool(kept) and time.monotonic() < until and shows(only(kept)) is not None

    guesses = ([site for site in sites if site.key in hint] for hint in hints)
    kept = next(filter(enough, guesses), list(sites))
    size = len(kept) // 2
    while size:
        # From the end, since a fault never needs what comes after it.
        for end in range(len(kept), 0, -size):
            rest = kept[: max(end - size, 0)] + kept[end:]
            if enough(rest):
                kept = rest
        size = min(size, len(kept)) // 2
    return only(kept), kept


def written(trial: Trial, small: Case, whole: Case, private: bool) -> Written:
    """Write the reduced model as a case that needs only Keras and still shows the fault.

    If `private`, the case has none of the original weights or inputs.
    """
    problem = None

    def attempt(case: Case, weights: str, inputs: str, most: int, private: bool) -> Case | None:
        nonlocal problem
        finding = trial.shows(case)
        arguments = {
            "case": case.with_changes(()).to_json(),
            "weights": weights,
            "inputs": inputs,
            "most": most,
            "sample": finding.locus.sample if finding else 0,
            "private": private,
        }
        try:
            task = "kconform.worker.codegen.case_source:case_source"
            answer = trial.checker.pool.ask(task, arguments, case.framework)
        except DiskFull:
            raise
        except (InputError, WorkerLost) as error:
            answer = {"problem": str(error)}
        problem = answer.get("problem")
        source = answer.get("source", "")
        candidate = Case(case.name, source, case.family, keras=case.keras, backend=case.backend)
        return candidate if not problem and trial.shows(candidate) else None

    cases = [small]
    # A cut can remove what makes the values at fault, such as the root that gives a NaN.
    if whole != small and len(trial.run(whole).sites) <= _FEW_SITES:
        cases.append(whole)
    for case in cases:
        for choice in _choices(private):
            if candidate := attempt(case, *choice, private):
                return Written(candidate)
    if private and problem:
        return Written(None, f"The model was not written out: {problem}.")
    # This source stays in memory. It only shows whether the data is what was missing.
    if private and attempt(small, "original", "original", _MOST, private=False):
        return Written(None, NEEDS_ORIGINALS)
    rebuilt = "rebuilt from its layers' configurations, it does not show the fault"
    return Written(None, f"The model was not written out: {problem or rebuilt}.")


def _choices(private: bool) -> Iterator[tuple[str, str, int]]:
    """Yield the kinds of weights and inputs to try, and the most numbers to spell out."""
    if not private:
        yield "original", "original", _FEW
        yield "random", "original", _FEW
    for inputs in _STAND_INS:
        yield "random", inputs, _FEW
    if not private:
        yield "random", "original", _MOST
        yield "original", "original", _MOST
