"""Finds a conversion that gives a conforming file, by trying remedies and other routes.

A "way" is a route whose conversion an export may use. The first is the usual one.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from kconform.checking.diagnosis.diagnose import diagnose
from kconform.checking.diagnosis.result import Diagnosis
from kconform.checking.diagnosis.runner import Runner
from kconform.checking.known.issue import KnownIssue
from kconform.checking.known.selection import issues_on
from kconform.checking.precautions import Mend, Precautions, take_precautions, threats_to
from kconform.checking.search import marked, ranges_without, search
from kconform.core.case import Case
from kconform.core.domain import Probe, Search
from kconform.core.finding import Finding
from kconform.core.fitness import Fitness, Limits, missed
from kconform.core.options import INTEGER_ONLY
from kconform.core.patterns import Action, TraceChange
from kconform.core.result import Remedied, Status, Verdict
from kconform.core.route import Check
from kconform.remedies import UNROLLED
from kconform.routes import device_of
from kconform.toolchains import TOOLCHAINS

#: Extra batch sizes to judge. Users mostly run one row, where a converter may lose the batch axis.
_ROWS = (1,)
#: A model is refused once this many of its files were wrong on a probe.
_MOST_SEARCHES = 8


@dataclass(frozen=True)
class RightFile:
    """A converted file that was loaded, run and judged right. It is still in a temporary folder."""

    path: Path
    mends: tuple[Mend, ...]
    #: The route whose conversion made it, and what went wrong on the usual one if that is another.
    way: str
    avoided: Finding | None = None
    #: In seconds, for the first call that was judged.
    latency: float | None = None


@dataclass(frozen=True)
class Conversion:
    """The result of converting a model in one way."""

    #: With a file, the diagnosis is that file's own. Without, it says what is in the way.
    diagnosis: Diagnosis
    verdict: Verdict
    file: RightFile | None = None


def exported_case(case: Case) -> Case:
    """Return the case with the extra batch sizes at which an export is judged."""
    return replace(case, setup=replace(case.setup, rows=_ROWS))


def export(
    check: Check,
    issues: Sequence[KnownIssue],
    threats: Sequence[KnownIssue],
    runner: Runner,
    progress: Callable[[str], None] = lambda text: None,
    limits: Limits | None = None,
) -> Conversion:
    """Return the first conversion that gives a right file, or else the usual one.

    `issues` may explain what the samples show. `threats` may call for precautions. The domain of a
    file that is past the `limits` is not searched, so the caller must not write that one.
    """
    case = exported_case(check.case)
    integer_only = INTEGER_ONLY in dict(check.route.options)
    if (integer_only or device_of(check.route, check.device).unrolled) and not case.graph_mode:
        case = case.with_changes([TraceChange(Action.REMEDY, None, UNROLLED)])

    def convert(way: str) -> Conversion:
        asked = replace(check, case=case, route=replace(check.route, target=way))
        own_issues = issues_on(asked.route, check.device, issues)
        own_threats = threats_to(asked.route, check.device, threats)
        return _searched(asked, own_issues, own_threats, runner, limits)

    usual = convert(check.route.ways[0])
    if usual.verdict.status is not Status.FAIL or case.graph_mode:
        return usual
    for way in check.route.ways[1:]:
        if _shares_a_blocker(way, usual.verdict, issues):
            continue
        progress(f"trying the conversion of the {way} route")
        other = convert(way)
        if other.file:
            return replace(other, file=replace(other.file, avoided=_blocker(usual.verdict)))
    return usual


def reading(check: Check, file: RightFile) -> Check:
    """Return the check that judges an export's file as it lies on the disk."""
    artifact = TOOLCHAINS[check.route.toolchain].artifact
    assert artifact is not None and artifact.driver is not None
    # The reader sees for itself which ports are integers.
    options = tuple(each for each in check.route.options if each[0] != INTEGER_ONLY)
    route = replace(check.route, driver=artifact.driver, target=str(file.path), options=options)
    return Check(check.case, route, check.device)


def reading_as_exported(check: Check, file: RightFile) -> Check:
    """Return the check of `reading`, with the batch sizes at which the export was judged."""
    return reading(replace(check, case=exported_case(check.case)), file)


def judged_again(made: Conversion, check: Check, runner: Runner) -> Conversion:
    """Judge the file on this check's device too. If it fails, return a conversion without it."""
    assert made.file is not None
    verdict = runner.run(reading(replace(check, case=made.diagnosis.case), made.file)).verdict
    if verdict.status is Status.PASS:
        return made
    return Conversion(made.diagnosis, verdict.with_notes(f"this shows on {check.device}"))


def _misses_limits(limits: Limits | None, fitness: Fitness | None) -> bool:
    """Return whether the measured accuracy misses the limits. Made-up inputs do not count."""
    if limits is None or fitness is None or fitness.made_up:
        return False
    return bool(missed(fitness.outputs, limits))


def _searched(
    check: Check,
    issues: Sequence[KnownIssue],
    threats: Sequence[KnownIssue],
    runner: Runner,
    limits: Limits | None,
) -> Conversion:
    """Convert, and search the file with probes, until no probe shows a fault.

    A probe that does show one joins the samples for the next conversion.
    """
    made = _with_precautions(check, issues, threats, runner)
    probes: list[Probe] = []
    for tries_left in reversed(range(_MOST_SEARCHES)):
        if (
            made.file is None
            or check.case.graph_mode
            or _misses_limits(limits, made.verdict.fitness)
        ):
            break
        read = reading(check, made.file)
        found = search(read, runner, Search(skipped=tuple(probes)))
        if found.doubt:
            return Conversion(made.diagnosis, Verdict.inconclusive(found.doubt))
        if not found.probes:
            break
        if not tries_left:
            return Conversion(made.diagnosis, marked(Verdict(found.findings), found))
        probes += found.probes
        probed = replace(check, case=check.case.with_probes(probes))
        made = _with_precautions(probed, issues, threats, runner)
        if made.verdict.findings:
            ranges = ranges_without(read, found, runner)
            return replace(made, verdict=marked(made.verdict, found, ranges))
    return made


def _with_precautions(
    check: Check, issues: Sequence[KnownIssue], threats: Sequence[KnownIssue], runner: Runner
) -> Conversion:
    """Convert with the precautions applied first or, if that fails, after the other remedies.

    Applying them first mostly takes the fewest conversions. But a precaution may rewrite the ops
    that another remedy looks for.
    """
    precautions = take_precautions(check.case, threats, runner)
    made = _convert(check, precautions, issues, runner)
    if made.verdict.status is not Status.FAIL or not precautions.mends:
        return made
    unguarded = _convert(check, Precautions(check.case), issues, runner)
    if unguarded.file is None:
        return made
    last = take_precautions(unguarded.diagnosis.case, threats, runner)
    last = replace(last, mends=(*unguarded.file.mends, *last.mends))
    return _convert(check, last, issues, runner)


def _convert(
    check: Check, precautions: Precautions, issues: Sequence[KnownIssue], runner: Runner
) -> Conversion:
    """Convert the case with its precautions, and add the remedies that its diagnosis calls for."""
    file_format = TOOLCHAINS[check.route.toolchain].export
    assert file_format is not None and check.route.target is not None
    diagnosis = diagnose(replace(check, case=precautions.case), issues, runner)
    best = diagnosis.remedied or diagnosis
    if best.plain.findings or (best.reply.folder is None and best.plain.status is Status.SKIPPED):
        return Conversion(diagnosis, diagnosis.verdict.with_notes(*precautions.notes))
    verdict = best.plain.with_notes(*precautions.notes)
    if best.reply.folder is None:
        # The remedies left nothing wrong, so only the lack of a judgement is in the way.
        return Conversion(best, verdict)
    if precautions.doubt:
        return Conversion(best, Verdict.inconclusive(precautions.doubt))
    mends = list(precautions.mends)
    for step in diagnosis.remedy_steps:
        assert step.issue.remedy is not None
        mends.append(Mend(step.issue.remedy, step.issue.id, step.layers))
    if best.case.remedies:
        verdict = replace(verdict, remedied=Remedied(best.case.remedies, verdict.aspects))
    path = Path(best.reply.folder, f"model{file_format.extension}")
    file = RightFile(path, tuple(mends), check.route.target, latency=best.reply.latency)
    return Conversion(best, verdict, file)


def _shares_a_blocker(way: str, usual: Verdict, issues: Sequence[KnownIssue]) -> bool:
    """Return whether that way has one of the usual way's faults too, with no remedy for it."""
    known = {finding.known for finding in (*usual.findings, *usual.behind)}
    return any(i.id in known and not i.remedy and way in i.routes for i in issues)


def _blocker(verdict: Verdict) -> Finding:
    """Return the finding that the remedies did not get past."""
    if verdict.new:
        return verdict.new[0]
    return verdict.behind[-1] if verdict.behind else verdict.findings[0]
