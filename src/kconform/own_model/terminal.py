"""What `kconform check` prints: one table, and under it what each finding is about."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial

from rich.console import Console
from rich.table import Table
from rich.text import Text

from kconform.checking.known.issue import KnownIssue
from kconform.core.finding import Finding, Kind
from kconform.core.reason import Reason, Why
from kconform.core.result import Result, Status, Verdict
from kconform.core.text import printable
from kconform.own_model.bundle_text import bundle_lines
from kconform.own_model.commands import mending
from kconform.own_model.model_check import ModelCheck
from kconform.own_model.progress import in_words
from kconform.remedies import REMEDIES
from kconform.report.chart import spelled
from kconform.report.error_text import brief
from kconform.report.failure import conclusions
from kconform.report.fitness_text import fitness_lines

_COLOURS = {Status.PASS: "green", Status.FAIL: "red"}
_MOST_LAYERS = 4
_HINTS = {
    Why.IGNORES_INPUTS: "if it is untrained, add --random-weights",
    Why.BLIND: "give --inputs with samples like those that the model is for",
    Why.MADE_UP: "give --inputs with samples like those that the model is for",
    Why.OUT_OF_MEMORY: "free some, or check smaller inputs",
    Why.KERAS_RAISED: "if the inputs do not suit it, give --inputs or --shape",
}


def show(checked: ModelCheck, console: Console) -> None:
    show_table(checked.results, console)
    show_findings(checked, console)


def show_table(results: Sequence[Result], console: Console) -> None:
    table = _table(results)
    # A narrow terminal wraps the lines. Rich would cut words out of the cells.
    console.width = max(console.width, Console(width=400).measure(table).maximum)
    console.print(table)


def show_findings(checked: ModelCheck, console: Console) -> None:
    told: dict[tuple[str, ...], list[str]] = {}
    for result in (each for n, each in enumerate(checked.results) if checked.is_news(n)):
        if lines := tuple(dict.fromkeys(_lines(checked, result))):
            told.setdefault(lines, []).append(f"{result.route}/{result.device}")
    for result in checked.results:
        if lines := tuple(remarks(result.verdict)):
            told.setdefault(lines, []).append(f"{result.route}/{result.device}")
    for lines, places in told.items():
        console.print(f"\n{', '.join(places)}", style="bold", soft_wrap=True)
        console.print("\n".join(f"  {printable(line)}" for line in lines), soft_wrap=True)
    console.print(f"\nreference: {checked.reference}", soft_wrap=True)
    if folder := checked.request.report_dir:
        console.print(f"report: {folder / 'index.html'}", soft_wrap=True)
    for line in bundle_lines(checked.request, checked.bundle, checked.not_bundled):
        console.print(printable(line), soft_wrap=True)
    if command := mending(checked.request, checked.results, checked.issues):
        console.print(f"\nto get files that conform:\n  {printable(command)}", soft_wrap=True)

    if comparison := checked.comparison:
        console.print(f"\n{printable(baseline_verdict(checked))}", style="bold", soft_wrap=True)
        lines = (
            *(f"new: {each}" for each in comparison.failures),
            *(f"fixed: {m}" for m in comparison.fixed),
        )
        for line in lines:
            console.print(f"  {printable(line)}", soft_wrap=True)


def baseline_verdict(checked: ModelCheck) -> str:
    comparison, request = checked.comparison, checked.request
    assert comparison is not None
    counts = (
        f"{len(comparison.failures)} new, {len(comparison.fixed)} fixed, "
        f"{comparison.accepted} as before"
    )
    if request.update_baseline:
        return f"wrote {request.baseline}: {counts}"
    changed = comparison.failures or comparison.fixed
    advice = "; --update-baseline records that" if changed else ""
    return f"against {request.baseline}: {counts}{advice}"


def _table(results: Sequence[Result]) -> Table:
    headings = ("route", "names", "shapes", "worst error of allowance", "verdict")
    table = Table(*headings, box=None, pad_edge=False)
    for result in results:
        verdict = result.verdict
        table.add_row(
            f"{result.route}/{result.device}",
            *(_status(verdict.aspects.get(kind)) for kind in (Kind.NAMES, Kind.SHAPE)),
            _worst(result),
            Text(in_words(verdict), _COLOURS.get(verdict.status, "yellow")),
        )
    return table


def _worst(result: Result) -> Text:
    worst, status = result.verdict.worst, result.verdict.aspects.get(Kind.VALUES)
    if worst is None or status is None or status is Status.INCONCLUSIVE:
        return _status(None if status is Status.PASS else status)
    return Text(spelled(worst), _COLOURS[status])


def _status(status: Status | None) -> Text:
    return Text("-") if status is None else Text(status.value, _COLOURS.get(status, "yellow"))


def _lines(checked: ModelCheck, result: Result) -> Iterator[str]:
    verdict = result.verdict
    known = partial(about, issues=checked.issues, avoidable=checked.avoidable)
    causes = result.causes or (None,) * len(verdict.findings)
    for cause in dict.fromkeys(causes):
        findings = [f for f, each in zip(verdict.findings, causes, strict=True) if each == cause]
        yield from (f"{f.kind} at {f.stage}: {brief(f)}" for f in findings)
        yield from (f"  {line}" for f in findings for line in known(f))
        if cause:
            explanation = checked.explanations[cause]
            lines = conclusions(explanation, checked.request.report_dir, checked.versions)
            yield from (f"  {line}" for line in lines)
    for finding in verdict.behind:
        yield f"behind that, {finding.kind} at {finding.stage}: {brief(finding)}"
        yield from (f"  {line}" for line in known(finding))
    if verdict.remedied:
        yield str(verdict.remedied)
    if verdict.reason:
        yield hinted(verdict.reason)


def remarks(verdict: Verdict) -> Iterator[str]:
    if verdict.fitness:
        yield from fitness_lines(verdict.fitness)
    yield from verdict.notes


def hinted(reason: Reason) -> str:
    """Return why nothing was judged, and what to do about it."""
    if reason.code in _HINTS:
        return f"{reason}; {_HINTS[reason.code]}"
    return reason.text


def about(
    finding: Finding, issues: Mapping[str, KnownIssue], avoidable: Collection[str] = ()
) -> Iterator[str]:
    """Yield the lines on a finding's known issue and its layers."""
    if issue := issues.get(finding.known or ""):
        yield f"known issue {issue.id}: {issue.summary}"
        if finding.layers:
            yield f"in {some(finding.layers)}"
        if issue.remedy:
            yield f"remedy {issue.remedy}: {REMEDIES[issue.remedy].summary}"
        if issue.id in avoidable:
            yield f"the {issue.instead} route does not have it, and gives this model's values"
        if issue.workaround:
            yield f"workaround: {issue.workaround}"
        if issue.upstream:
            yield f"upstream: {issue.upstream}"
    elif finding.layers:
        yield f"in {some(finding.layers)}"


def some(layers: Sequence[str]) -> str:
    """Return the first few layers, and how many more there are."""
    more = len(layers) - _MOST_LAYERS
    shown = ", ".join(layers[:_MOST_LAYERS])
    return f"{shown} and {more} more" if more > 0 else shown
