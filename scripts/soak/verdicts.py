"""What must hold after a soak."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from kconform.core.reason import Why
from kconform.core.result import Result
from kconform.core.route import CheckKey
from scripts.soak.watch import SIGNALS, Usage

MB = 10**6
#: Level means: at the end no more than this many times the start, plus the slack.
GROWTH = 1.25
SLACK = {"memory": 250 * MB, "pytest_memory": 100 * MB, "temporary": 50 * MB}
_FEWEST_SAMPLES = 6


@dataclass(frozen=True)
class Evidence:
    exit_status: int
    run: Mapping[str, Any]
    started: Collection[CheckKey]
    results: Sequence[Result]
    kills: int
    samples: Sequence[Usage]
    processes_left: Sequence[str]
    files_left: Sequence[str]


class Claim(NamedTuple):
    holds: bool
    claim: str
    figures: str


def verdicts(evidence: Evidence) -> list[Claim]:
    processes, files = evidence.processes_left, evidence.files_left
    return [
        _ended(evidence),
        Claim(evidence.kills > 0, "workers were killed", f"{evidence.kills} kills"),
        _one_result_each(evidence.started, evidence.results),
        _nobody_blamed(evidence.results),
        _level(evidence.samples, "memory", "the memory of all processes"),
        _level(evidence.samples, "pytest_memory", "the memory of pytest"),
        _level(evidence.samples, "temporary", "the temporary folder"),
        Claim(not processes, "no process is left", f"{len(processes)}{_some(processes)}"),
        Claim(not files, "no temporary file is left", f"{len(files)}{_some(files)}"),
    ]


def _some(things: Iterable[object]) -> str:
    first = [str(thing) for thing in things][:3]
    return f" ({'; '.join(first)})" if first else ""


def _ended(evidence: Evidence) -> Claim:
    """A new finding gives status 1, and is no fault of kconform's."""
    status, run = evidence.exit_status, evidence.run
    expected = int(any(result.verdict.new for result in evidence.results))
    return Claim(
        status == expected and run.get("complete") is True,
        "the run ended in good order",
        f"exit status {status}, complete: {run.get('complete')}, stopped: {run.get('stopped')}",
    )


def _one_result_each(started: Collection[CheckKey], results: Sequence[Result]) -> Claim:
    keys = [each.key for each in results]
    counts = Counter(keys)
    missing = sorted(check for check in started if check not in counts)
    repeated = sorted(check for check, count in counts.items() if count > 1)
    # Where shrinking ends is a result too, and is no check of its own.
    pairs = zip(keys, results, strict=True)
    unasked = [key for key, each in pairs if key not in started and not each.verdict.new]
    return Claim(
        bool(started) and not (missing or repeated or unasked),
        "every started check has exactly one result",
        f"{len(started)} started, {len(results)} results, {len(missing)} without{_some(missing)}, "
        f"{len(repeated)} with several{_some(repeated)}, "
        f"{len(unasked)} never started{_some(unasked)}",
    )


def _nobody_blamed(results: Sequence[Result]) -> Claim:
    words = [f"killed by {each.name}" for each in SIGNALS]
    blamed = [
        f"{result.case} on {result.route}"
        for result in results
        if any(word in finding.detail for finding in result.verdict.findings for word in words)
        or any(f"Keras itself was {word}" in str(result.verdict.reason) for word in words)
    ]
    given_up = sum(result.verdict.why is Why.KILLED for result in results)
    return Claim(
        not blamed,
        "no death from outside was blamed on a converter",
        f"{len(blamed)} blamed{_some(blamed)}, {given_up} inconclusive after repeated kills",
    )


def _level(samples: Sequence[Usage], field: str, what: str) -> Claim:
    """The first third's peak against the last third's, less the highest tenth of its samples."""
    claim, sizes = f"{what} stays level", [getattr(sample, field) for sample in samples]
    if len(sizes) < _FEWEST_SAMPLES:
        return Claim(False, claim, f"only {len(sizes)} samples; run for longer")
    third = len(sizes) // 3
    start, end = max(sizes[:third]), sorted(sizes[-third:])[third * 9 // 10]
    limit = start * GROWTH + SLACK[field]
    figures = f"{start / MB:.0f} MB at the start, {end / MB:.0f} MB at the end"
    return Claim(
        end <= limit, claim, f"{figures}, limit {limit / MB:.0f} MB, peak {max(sizes) / MB:.0f} MB"
    )
