"""Cuts a model down to the nodes that its fault needs, and writes those as a case."""

from __future__ import annotations

import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from kconform.checking.explain.trial import Trial
from kconform.core.case import Case
from kconform.core.errors import DiskFull, InputError, WorkerLost
from kconform.core.sites import Site

#: Numbers that a script spells out by choice, and at most.
_FEW, _MOST = 32, 20_000
_STAND_INS = ("random", "ordinary", "edges", "large", "huge", "tiny", "nonfinite")
NEEDS_ORIGINALS = (
    "The fault did not show with substitutes: it needs the original weights or inputs, "
    "which stay out of the report unless --include-data is given."
)


@dataclass(frozen=True)
class Written:
    case: Case | None
    remark: str | None = None


def reduced(
    trial: Trial, case: Case, sites: Sequence[Site], hints: Iterable[Collection[str]], until: float
) -> tuple[Case, list[Site]]:
    """Every step is confirmed, since cutting next to a node can undo the fusion at fault."""

    def only(kept: Sequence[Site]) -> Case:
        keys = {site.key for site in kept}
        cut = tuple(site.key for site in sites if site.key not in keys)
        return replace(case, cuts=(*case.cuts, cut)) if cut else case

    def enough(kept: Sequence[Site]) -> bool:
        return bool(kept) and time.monotonic() < until and trial.shows(only(kept)) is not None

    guesses = ([site for site in sites if site.key in hint] for hint in hints)
    kept = next(filter(enough, guesses), list(sites))
    size = len(kept) // 2
    while size:
        # From the end, since a fault never needs what comes after it.
        for end in range(len(kept), 0, -size):
            if enough(rest := kept[: max(end - size, 0)] + kept[end:]):
                kept = rest
        size = min(size, len(kept)) // 2
    return only(kept), kept


def written(trial: Trial, case: Case, private: bool) -> Written:
    """A source that needs nothing but Keras. A private case's numbers are never in it."""
    substitute, problem = None, None
    tried: set[str] = set()
    for weights, inputs, most in _choices(private):
        arguments = {"case": case.to_json(), "weights": weights, "inputs": inputs, "most": most}
        try:
            answer = trial.checker.pool.ask(
                "kconform.worker.codegen.case_source:case_source", arguments, case.keras
            )
        except DiskFull:
            raise
        except (InputError, WorkerLost) as error:
            answer = {"problem": str(error)}
        if "problem" in answer:
            problem = answer["problem"]
        elif answer["source"] not in tried:
            tried.add(answer["source"])
            candidate = Case(case.name, answer["source"], case.family, keras=case.keras)
            if trial.shows(candidate):
                return Written(candidate)
            if trial.run(candidate).verdict.aspects:
                substitute = substitute or candidate
    if private and substitute:
        return Written(substitute, NEEDS_ORIGINALS)
    return Written(None, f"The model could not be cut down: {problem or 'the fault went away'}.")


def _choices(private: bool) -> Iterator[tuple[str, str, int]]:
    if not private:
        yield "original", "original", _FEW
        yield "random", "original", _FEW
    for inputs in _STAND_INS:
        yield "random", inputs, _FEW
    if not private:
        yield "random", "original", _MOST
        yield "original", "original", _MOST
