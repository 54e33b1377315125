"""Groups the findings of a report by cause, for the page."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any

from kconform.checking.explain.explanation import Explanation
from kconform.core.finding import Finding
from kconform.core.result import Result
from kconform.report.extent import Run, parts_of
from kconform.report.issue_text import issue_text
from kconform.report.reading import RunReport
from kconform.report.tally import MARKS, state_of
from kconform.routes import ROUTES
from kconform.toolchains import TOOLCHAINS


@dataclass
class ShownCause:
    """With the reproduction of the first stack that shows it."""

    explanation: Explanation
    run: Run
    #: Whether it has a folder under findings/.
    stored: bool
    #: For each stack, how many of its checks show it.
    checks: Counter[str] = field(default_factory=Counter)
    #: How it shows in a user's own model, and in which checks.
    shown: dict[Finding, list[Result]] = field(default_factory=dict)

    @property
    def state(self) -> str:
        return state_of([*self.shown] or [self.explanation.finding])

    @property
    def issue(self) -> Mapping[str, Any] | None:
        words: Mapping[str, Any] | None = self.run["known_issues"].get(
            self.explanation.finding.known
        )
        return words

    @property
    def issue_text(self) -> str:
        return issue_text(self.explanation, self.run) if self.explanation.script else ""

    @property
    def export_command(self) -> str | None:
        """The report's, if it writes a format that this cause spoils."""
        command = self.run.get("export_command")
        routes = (ROUTES.get(result.route) for each in self.shown.values() for result in each)
        exports = (TOOLCHAINS[route.toolchain].export for route in routes if route)
        mends = command and any(export and export.extension in command for export in exports)
        return command if mends else None


def is_own(run: Run) -> bool:
    """Whether it is about a user's model, where a known fault counts as much as a new one."""
    return any(part.get("command") in ("check", "export") for part in parts_of(run))


def causes_of(result: Result, own: bool) -> Iterator[tuple[Finding, str]]:
    """Each finding that has a cause on the page. One that was not explained gets a name here."""
    verdict = result.verdict
    for finding, cause in zip_longest((*verdict.findings, *verdict.behind), result.causes):
        if cause or own or finding.known is None:
            yield finding, cause or finding.known or f"{result.route}-{finding.kind}"


def causes(stacks: Mapping[str, RunReport]) -> dict[str, ShownCause]:
    """By id, the worst first."""
    found: dict[str, ShownCause] = {}
    for report in stacks.values():
        for name, explanation in report.explanations.items():
            found.setdefault(name, ShownCause(explanation, report.run, stored=True))
    for stack, report in stacks.items():
        own = is_own(report.run)
        for result in report.results:
            pairs = list(causes_of(result, own))
            for finding, name in pairs:
                if name not in found:
                    place, ops = (result.route, result.device), result.suspects or result.ops
                    bare = Explanation(name, *place, finding, result.case, ops, "")
                    found[name] = ShownCause(bare, report.run, stored=False)
                if own:
                    found[name].shown.setdefault(finding, []).append(result)
            for name in {name for _, name in pairs}:
                found[name].checks[stack] += 1
    return dict(sorted(found.items(), key=lambda each: ([*MARKS].index(each[1].state), each[0])))
