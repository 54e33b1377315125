"""Gives a report's verdict in a few words. That is never better than the run's exit code."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from kconform.core.reason import Why
from kconform.core.result import Status
from kconform.core.text import counting
from kconform.report.doubts import doubts
from kconform.report.extent import cut_short, is_own, parts_of, selection_of, shortfalls
from kconform.report.listed_checks import causes_of
from kconform.report.reading import RunReport
from kconform.report.tally import MARKS, present

#: pytest's codes for failed tests, for an error of its own, and for a run that could not go on.
_FAILED = (1, 3, 4)


@dataclass(frozen=True)
class Headline:
    text: str
    #: `passed`, `inconclusive` or `new`, which give it its mark and colour.
    state: str


def headline(reports: Sequence[RunReport]) -> Headline:
    """Return the verdict on these reports, one for each stack, and say if it is partial."""
    runs = [report.run for report in reports]
    found = _of_all(reports)
    if any(map(cut_short, runs)):
        caveat = "incomplete"
    elif any(shortfalls(run) or selection_of(run) for run in runs):
        caveat = "partial run"
    else:
        return found
    return Headline(f"{caveat}: {found.text}", "new" if found.state == "new" else "inconclusive")


def _of_all(reports: Sequence[RunReport]) -> Headline:
    """Return one verdict, or two if a model's report was merged with the suite's.

    The two go by different rules, since a known fault fails a model and not the suite.
    """
    own = [report for report in reports if is_own(report.run)]
    others = [report for report in reports if not is_own(report.run)]
    if not others:
        return _of_a_model(own)
    if not own:
        return _of_the_suite(others)
    model, suite = _of_a_model(own), _of_the_suite(others)
    checks = counting(sum(len(present(report.results)) for report in others), "check")
    worst = min(model.state, suite.state, key=[*MARKS].index)
    return Headline(f"model: {model.text}; suite ({checks}): {suite.text}", worst)


def _of_the_suite(reports: Sequence[RunReport]) -> Headline:
    new = {cause for report in reports for cause in _new_causes(report)}
    errors = sum(result.is_own_error for report in reports for result in report.results)
    counts = {"test error": errors, "new finding": len(new)}
    if errors or new:
        return Headline(" and ".join(counting(n, noun) for noun, n in counts.items() if n), "new")
    if any(part.get("exit_code") in _FAILED for each in reports for part in parts_of(each.run)):
        return Headline("the run failed, though with no new finding", "new")
    if idle := [report for report in reports if not _judged(report)]:
        where = f" on {len(idle)} of {len(reports)} stacks" if len(idle) < len(reports) else ""
        return Headline(f"nothing was judged{where}", "inconclusive")
    if doubted := [doubt for report in reports for doubt in doubts(report.results)]:
        return Headline(str(doubted[0]), "inconclusive")
    return Headline("no new finding", "passed")


def _new_causes(report: RunReport) -> set[str]:
    new = {
        cause
        for result in report.results
        for finding, cause in causes_of(result, own=False)
        if finding.known is None
    }
    if cut_short(report.run):
        # A cause is written before its result, so a killed run may have only the cause.
        new |= {name for name, each in report.explanations.items() if each.finding.known is None}
    return new


def _judged(report: RunReport) -> bool:
    return any(each.verdict.status in (Status.PASS, Status.FAIL) for each in report.results)


def _of_a_model(reports: Sequence[RunReport]) -> Headline:
    files = [f for each in reports for part in parts_of(each.run) for f in part.get("files") or ()]
    if unwritten := sum(file["size"] is None for file in files):
        return Headline(f"{unwritten} of {counting(len(files), 'file')} not written", "new")
    verdicts = [result.verdict for report in reports for result in present(report.results)]
    statuses = [verdict.status for verdict in verdicts]
    checks = counting(len(statuses), "check")
    if failed := statuses.count(Status.FAIL):
        # A device's refusal is no failure, but the page counts it among the refused checks.
        refused = sum(each.why is Why.UNSUPPORTED and not each.findings for each in verdicts)
        more = f", and a device refused {refused:,} more" if refused else ""
        return Headline(f"{failed:,} of {checks} failed{more}", "new")
    if not (passed := statuses.count(Status.PASS)):
        return Headline("nothing was judged", "inconclusive")
    if passed < len(statuses):
        return Headline(f"{passed:,} of {checks} passed, the rest had no verdict", "inconclusive")
    text = f"{counting(len(files), 'file')} written" if files else f"{passed:,} of {checks} passed"
    return Headline(text, "passed")
