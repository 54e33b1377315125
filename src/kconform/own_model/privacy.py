"""Takes a user's numbers out of the toolchains' messages, before a report gets them."""

from __future__ import annotations

import re
from dataclasses import replace

from kconform.checking.explain.explanation import Explanation
from kconform.core.finding import Finding, Kind
from kconform.core.reason import Reason
from kconform.core.result import Result
from kconform.core.sites import Facts, Site

_FLOAT = r"-?\d+\.\d*(?:e[+-]?\d+)?"
_NUMBERS = (
    # A constant in MLIR, a tensor in a protocol buffer's text, and an array as Python prints it.
    r"(?<=dense<)[^>]+",
    r"(?<=tensor_content: ).+|(?<=float_val: ).+",
    rf"(?<=[\[(]) *{_FLOAT}(?:[\s,\]\[]+{_FLOAT})+",
)
#: In a traceback: a line of the user's own source.
_OWN_SOURCE = r'(?m)^( *File "(?![^"]*(?:-packages|/kconform/|/lib/python))[^"]*", line.*\n) +\S.*'
#: A longer fact is no setting, but a table such as a vocabulary.
_LONGEST_FACT = 40


def _scrubbed(text: str) -> str:
    for pattern in _NUMBERS:
        text = re.sub(pattern, "...", text)
    return re.sub(_OWN_SOURCE, r"\1    ...", text)


def _finding(finding: Finding) -> Finding:
    if finding.kind is not Kind.ERROR:
        return finding
    return replace(finding, detail=_scrubbed(finding.detail), actual=_scrubbed(finding.actual))


def _reason(reason: Reason | None) -> Reason | None:
    return replace(reason, text=_scrubbed(reason.text)) if reason else None


def public_result(result: Result) -> Result:
    def facts(site: Site) -> Facts:
        kept = {n: v for n, v in site.facts.items() if len(str(v)) <= _LONGEST_FACT}
        return {n: v for n, v in kept.items() if n != "vocabulary" and _scrubbed(str(v)) == str(v)}

    verdict = result.verdict
    verdict = replace(
        verdict,
        findings=tuple(map(_finding, verdict.findings)),
        reason=_reason(verdict.reason),
        behind=tuple(map(_finding, verdict.behind)),
        notes=tuple(map(_scrubbed, verdict.notes)),
    )
    if remedied := verdict.remedied:
        verdict = replace(verdict, remedied=replace(remedied, reason=_reason(remedied.reason)))
    sites = tuple(replace(site, facts=facts(site)) for site in result.sites)
    return replace(result, verdict=verdict, sites=sites)


def public_explanation(explanation: Explanation) -> Explanation:
    finding, output = _finding(explanation.finding), explanation.output
    # A script that runs without an error prints only the results of its own stand-ins.
    if not explanation.script or finding.kind is Kind.ERROR:
        output = _scrubbed(output)
    return replace(explanation, finding=finding, log=_scrubbed(explanation.log), output=output)
