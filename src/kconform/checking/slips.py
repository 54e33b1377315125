"""Names the mistaken key, or "slip", when a known issue does not match its own witness."""

from __future__ import annotations

import difflib
import json
from collections.abc import Callable, Iterable, Sequence

from kconform.checking.diagnosis import variations
from kconform.checking.diagnosis.result import Diagnosis
from kconform.checking.known.issue import KnownIssue
from kconform.checking.known.synonyms import synonyms
from kconform.core.case import Case
from kconform.core.finding import Finding
from kconform.core.patterns import FactFilter, Pattern, Synonyms, hold
from kconform.core.route import Route
from kconform.core.sites import Facts, Site

#: Gives every op of a case's trace, with facts for those that the pattern names, or None.
TraceSites = Callable[[Case, Pattern], Sequence[Site] | None]


def find_slip(
    issue: KnownIssue, case: Case, route: Route, diagnosis: Diagnosis, trace_sites: TraceSites
) -> str | None:
    """Return what keeps the entry from matching its witness, given the witness's diagnosis."""
    described = any(map(issue.describes, diagnosis.plain.findings))
    unexplained = [f for f in diagnosis.plain.findings if diagnosis.cause_of(f) is None]
    slip = None
    if not described and unexplained:
        slip = _in_the_symptom(issue, unexplained)
    elif described and not issue.fits(diagnosis.reply.facts):
        slip = _in_conditions("model", [issue.model], [diagnosis.reply.facts], "the witness")
    elif described and issue.operator and not case.graph_mode:
        sites = case.graph.sites() if case.graph else diagnosis.reply.sites
        slip = _in_keras_pattern(issue.operator, sites)
    elif described and issue.trace and unexplained and not case.graph_mode:
        traced = trace_sites(variations.changed(case, None, route), issue.trace)
        if traced is not None:
            slip = _in_pattern("trace", issue.trace, traced, lambda op: [op])
    return f"{issue.id} does not match its own witness: {slip}" if slip else None


def _in_the_symptom(issue: KnownIssue, findings: Sequence[Finding]) -> str:
    """Return which of `kind`, `stage` and `detail` does not match the findings."""
    of_its_kind = [finding for finding in findings if finding.kind in issue.kinds]
    if not of_its_kind:
        return f"it has {_pair('kind', issue.kinds)}, and the finding has {findings[0].kind}"
    if not any(finding.stage in issue.stages for finding in of_its_kind):
        return f"it has {_pair('stage', issue.stages)}, and the finding has {of_its_kind[0].stage}"
    assert issue.detail is not None
    return f"the finding's detail does not match `detail = '{issue.detail.pattern}'`"


def _in_keras_pattern(pattern: Pattern, sites: Sequence[Site]) -> str | None:
    """Return what keeps the entry's `op` from matching the model's nodes, if that can be told.

    A custom layer, or a model without nodes, may hold the operators where no site shows them.
    """
    opaque = not sites or any("." not in site.op and site.op != "getitem" for site in sites)
    named = any(pattern.names(name) for site in sites for name in synonyms(site.op))
    if opaque and not named:
        return None
    return _in_pattern("op", pattern, sites, synonyms)


def _in_pattern(
    key: str, pattern: Pattern, sites: Sequence[Site], names: Synonyms, table: str = ""
) -> str | None:
    """Return which of a pattern's ops, `when` and `after` does not match the sites, if any."""
    named = [site for site in sites if any(map(pattern.names, names(site.op)))]
    if not named:
        nearest = _nearest(pattern.ops[0], (site.op for site in sites))
        return f"it has {_pair(table + key, pattern.ops)}, and the witness has no such op{nearest}"
    facts = [site.facts for site in named]
    if slip := _in_conditions(f"{table}when", pattern.when, facts, f"its {named[0].op}"):
        return slip
    if pattern.after is None or pattern.locate(sites, names):
        return None
    if slip := _in_pattern(key, pattern.after, sites, names, "after."):
        return slip
    return f"it has {_pair(f'after.{key}', pattern.after.ops)}, and none feeds its {named[0].op}"


def _in_conditions(
    table: str, alternatives: Sequence[FactFilter], candidates: Sequence[Facts], owner: str
) -> str | None:
    """Return the first failing condition of the alternative that comes nearest to holding."""
    trials = []
    for conditions in alternatives:
        for facts in candidates:
            failing = [each for each in conditions if not hold((each,), facts)]
            trials.append((failing, facts))
    failing, facts = min(trials, key=lambda trial: len(trial[0]))
    if not failing:
        return None
    name, values = failing[0]
    written = _pair(f"{table}.{name}", values)
    if name not in facts:
        return f"it has {written}, and {owner} has no such fact{_nearest(name, facts)}"
    return f"it has {written}, and {owner} has {_pair(name, [facts[name]])}"


def _pair(key: str, values: Sequence[object]) -> str:
    """Return the key and its value as they stand in TOML."""
    value = values[0] if len(values) == 1 else list(values)
    return f"`{key} = {json.dumps(value, ensure_ascii=False)}`"


def _nearest(word: str, choices: Iterable[str]) -> str:
    by_lower_case = {choice.lower(): choice for choice in choices}
    nearest = difflib.get_close_matches(word.lower(), by_lower_case, n=1)
    return f" (the nearest is {by_lower_case[nearest[0]]})" if nearest else ""
