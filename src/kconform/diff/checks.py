"""Compares a check's result with the same check's result in an earlier run."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence

from kconform.checking.explain.fault import Fault
from kconform.core.finding import BREAKDOWNS, LABELS, Finding, Kind
from kconform.core.result import Margin, Result, Status, Verdict
from kconform.core.text import counting
from kconform.diff.changes import Category, Change, cause_of, change, label
from kconform.report.chart import spelled

#: An error has drifted if it changed by this factor, and the larger of the two is at least this
#: share of its allowance.
DRIFT_FACTOR, DRIFT_SHARE = 4, 0.2
#: Below that share one rounding step can double an error, so drift needs this larger factor.
SMALL_DRIFT_FACTOR = 30
#: The numbers in these names are positions, which callers rely on.
_POSITIONAL = re.compile(r"(Identity|output)(_\d+)?(:\d+)?")
#: Other numbers count the layers, functions or nodes that the process has made so far.
_COUNTER = re.compile(r"(_\d+)+(?=$|[/:.;])")


def judged(verdict: Verdict) -> bool:
    return verdict.status in (Status.PASS, Status.FAIL)


def worked(verdict: Verdict) -> bool:
    """Return whether the check passed, or gave the right values despite its findings."""
    passed = verdict.aspects.get(Kind.VALUES) is Status.PASS
    return verdict.status is Status.PASS or (passed and not _broke_down(verdict))


def summary(verdict: Verdict) -> str:
    return ", ".join(dict.fromkeys(map(label, verdict.findings))) or verdict.status.value


def compare_check(
    old: Result, new: Result, familiar: Callable[[Result, Finding], bool]
) -> Iterator[Change]:
    """Yield the changes between two results of the same check.

    `familiar` returns whether the earlier run had a finding's cause in any other check.
    """
    was, now = old.verdict, new.verdict
    if was == now and _layers(was) == _layers(now):
        return
    fresh = [f for f in now.findings if not any(same_finding(each, f) for each in was.findings)]
    gone = [f for f in was.findings if not any(same_finding(f, each) for each in now.findings)]
    found = []
    for finding in fresh:
        news = finding.known is None and (judged(was) or not familiar(new, finding))
        broken = news or _worsens(was, finding)
        if broken:
            category = Category.BROKEN
        elif judged(was):
            category = Category.CHANGED
        else:
            category = Category.ADDED
        found.append(
            change(
                category,
                new,
                _about(was, finding),
                label(finding),
                regression=broken,
                detail=finding.text,
                cause=cause_of(new, finding),
            )
        )
    for finding in gone:
        if _cured(finding, now):
            words = label(finding), _about(now, finding)
            cause = cause_of(old, finding)
            found.append(change(Category.FIXED, new, *words, detail=finding.text, cause=cause))
    if not any(each.regression for each in found):
        found += _aspects(old, new)
    found = found or list(_coverage(old, new, bool(gone)))
    hidden = list(_hidden(old, new))
    found += hidden
    # A regression in the hidden faults already explains a remedy that stopped giving right values.
    if not any(each.regression for each in hidden):
        found += _remedied(old, new)
    # Several outputs can have the same thing wrong with them, so keep only the first such change.
    yield from {(each.category, each.before, each.after): each for each in found[::-1]}.values()
    if _renamed(was, now):
        yield change(Category.RENAMED, new, _names(was.outputs), _names(now.outputs))
    if worked(was) and worked(now) and was.worst and now.worst and _drifted(was.worst, now.worst):
        yield change(Category.DRIFTED, new, spelled(was.worst), spelled(now.worst))


def _coverage(old: Result, new: Result, lost_findings: bool) -> Iterator[Change]:
    """Yield the change in how much was judged, for a check in which nothing broke or was fixed."""
    was, now = old.verdict, new.verdict
    if (worked(was) and not worked(now)) or (judged(was) and not judged(now)):
        after = "values not judged" if judged(now) else summary(now)
        more = {"regression": worked(was), "detail": str(now.reason or "")}
        yield change(Category.VANISHED, new, summary(was), after, **more)
    elif worked(now) and not worked(was):
        before = "values not judged" if judged(was) else summary(was)
        yield change(Category.ADDED, new, before, summary(now), detail=str(was.reason or ""))
    elif lost_findings:
        yield change(Category.CHANGED, new, summary(was), summary(now))


def _aspects(old: Result, new: Result) -> Iterator[Change]:
    """Yield a regression for each aspect that passed and then failed, whatever else was wrong."""
    was, now = old.verdict, new.verdict
    for kind, status in was.aspects.items():
        if status is not Status.PASS or now.aspects.get(kind) is not Status.FAIL:
            continue
        for finding in (each for each in now.findings if each.kind is kind):
            more = {"detail": finding.text, "cause": cause_of(new, finding), "regression": True}
            yield change(Category.BROKEN, new, f"{kind} pass", label(finding), **more)


def _hidden(old: Result, new: Result) -> Iterator[Change]:
    """Yield the changes in known faults that are hidden behind another, or reach more layers."""
    was, now = old.verdict, new.verdict
    if not (judged(was) and judged(now)):
        return
    before, after = _layers(was), _layers(now)
    for finding in (each for each in (*now.findings, *now.behind) if each.known):
        more = {"detail": finding.text, "cause": finding.known, "regression": True}
        unknown_then = any(same_finding(each, finding) for each in was.new)
        if finding in now.behind and finding.known not in before and not unknown_then:
            yield change(Category.BROKEN, new, f"{summary(was)} alone", label(finding), **more)
        elif 0 < before.get(finding.known, 0) < after[finding.known]:
            earlier = f"in {counting(before[finding.known], 'layer')}"
            yield change(Category.BROKEN, new, earlier, label(finding), **more)
    remedied = now.remedied and now.remedied.aspects.get(Kind.VALUES) is Status.PASS
    for finding in (each for each in was.behind if each.known not in after):
        if remedied or worked(now):
            more = {"detail": finding.text, "cause": finding.known}
            yield change(Category.FIXED, new, label(finding), summary(now), **more)


def _layers(verdict: Verdict) -> dict[str | None, int]:
    """Return how many layers have the ops of each known issue in a verdict, hidden ones too."""
    findings = (*verdict.findings, *verdict.behind)
    return {finding.known: len(finding.layers or ()) for finding in findings if finding.known}


def _remedied(old: Result, new: Result) -> Iterator[Change]:
    """Yield a regression if the check still fails, and its remedy stopped giving right values."""
    was, now = old.verdict.remedied, new.verdict.remedied
    if not was or was.aspects.get(Kind.VALUES) is not Status.PASS or worked(new.verdict):
        return
    if not judged(new.verdict) or new.verdict.new:
        return
    if now is None or now.aspects.get(Kind.VALUES) is not Status.PASS:
        after = ", ".join(map(label, new.verdict.behind)) or "values not judged"
        more = {"detail": str(now or ""), "regression": True}
        yield change(Category.BROKEN, new, "remedied values pass", after, **more)


def same_finding(old: Finding, new: Finding) -> bool:
    """Return whether two findings of the same check, from two runs, are the same fault."""
    if old.known and old.known == new.known:
        # One issue may crash today and give wrong values tomorrow.
        return True
    if Fault.of(old) != Fault.of(new):
        return False
    # If a known issue no longer matches, the finding is the same only if its symptom is.
    return not old.known or new.kind is Kind.ERROR or old.text == new.text or bool(new.known)


def _broke_down(verdict: Verdict) -> bool:
    return any(finding.kind in BREAKDOWNS for finding in verdict.findings)


def _usable(verdict: Verdict) -> bool:
    """Return whether the route gave a model with no finding but about its names or their order."""
    sound = all(finding.kind in LABELS for finding in verdict.findings)
    return sound and Status.PASS in verdict.aspects.values()


def _worsens(was: Verdict, finding: Finding) -> bool:
    """Return whether a finding makes a check worse than its earlier verdict `was`."""
    if was.status is Status.PASS:
        return True
    if finding.kind in BREAKDOWNS:
        return worked(was) or _usable(was)
    # A wrong model with no error is worse than the refusal that it replaces.
    silenced = _broke_down(was) and finding.kind not in LABELS and finding.kind not in was.aspects
    return silenced or was.aspects.get(finding.kind) is Status.PASS


def _cured(finding: Finding, now: Verdict) -> bool:
    """Return whether the finding is fixed. It is not if the new run did not judge its aspect."""
    if now.status is Status.PASS:
        return True
    if finding.kind in BREAKDOWNS:
        return worked(now)
    return now.aspects.get(finding.kind) is Status.PASS


def _about(verdict: Verdict, finding: Finding) -> str:
    """Describe the other run's result for the aspect that the finding is about."""
    if verdict.status is Status.PASS or not verdict.findings:
        return summary(verdict)
    aspect = Kind.VALUES if finding.kind in BREAKDOWNS else finding.kind
    passed = verdict.aspects.get(aspect) is Status.PASS and not _broke_down(verdict)
    return f"{aspect} pass" if passed else summary(verdict)


def _renamed(was: Verdict, now: Verdict) -> bool:
    if not was.outputs or not now.outputs or was.outputs == now.outputs:
        return False
    # Names that pass were chosen by the model's author, so the numbers in them matter.
    if was.aspects.get(Kind.NAMES) != now.aspects.get(Kind.NAMES):
        return True
    return list(map(_uncounted, was.outputs)) != list(map(_uncounted, now.outputs))


def _uncounted(name: str | None) -> str | None:
    """Return an output's name without the counters that differ from one process to the next."""
    return name if name is None or _POSITIONAL.fullmatch(name) else _COUNTER.sub("", name)


def _names(outputs: Sequence[str | None]) -> str:
    return ", ".join("(no name)" if name is None else name for name in outputs)


def _drifted(old: Margin, new: Margin) -> bool:
    small, large = sorted((old, new), key=lambda margin: margin.share)
    if small.error is None or not large.error:
        return False
    if large.share < DRIFT_SHARE and not small.error:
        return False
    factor = DRIFT_FACTOR if large.share >= DRIFT_SHARE else SMALL_DRIFT_FACTOR
    # Both must move: the error or the share alone can change when another element is the worst.
    return large.error >= factor * small.error and large.share >= factor * small.share
