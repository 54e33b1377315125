"""Groups the findings of a report by cause, for the page."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from kconform.checking.explain.explanation import Explanation
from kconform.core.finding import Finding
from kconform.core.result import Result
from kconform.report.extent import Run, is_own
from kconform.report.issue_text import issue_text
from kconform.report.listed_checks import ListedCheck, causes_of
from kconform.report.reading import RunReport


@dataclass(frozen=True)
class ShownCause:
    """A cause that the page shows in full, as the first stack that has it explained it."""

    explanation: Explanation
    stack: str
    run: Run
    #: Whether it has a folder under findings/.
    stored: bool

    @property
    def issue_text(self) -> str:
        return issue_text(self.explanation, self.run) if self.explanation.script else ""


@dataclass
class Sightings:
    """Where one cause or known issue shows."""

    checks: list[ListedCheck] = field(default_factory=list)
    #: Each form that it takes, with the checks that have it in that form.
    findings: dict[Finding, list[ListedCheck]] = field(default_factory=dict)

    @property
    def by_stack(self) -> Counter[str]:
        return Counter(check.stack for check in self.checks)

    @property
    def in_own_model(self) -> dict[Finding, list[Result]]:
        """The forms that it takes in a user's own model, with their results."""
        forms = {
            finding: [check.result for check in checks if is_own(check.run)]
            for finding, checks in self.findings.items()
        }
        return {finding: results for finding, results in forms.items() if results}


def causes(stacks: Mapping[str, RunReport]) -> dict[str, ShownCause]:
    """Return the causes that the page shows in full, by id."""
    found: dict[str, ShownCause] = {}
    for stack, report in stacks.items():
        for name, explanation in report.explanations.items():
            found.setdefault(name, ShownCause(explanation, stack, report.run, stored=True))
    for stack, report in stacks.items():
        own = is_own(report.run)
        for result in report.results:
            for finding, name in causes_of(result, own):
                if name not in found:
                    ops = result.suspects or result.ops
                    place = result.route, result.device
                    bare = Explanation(name, *place, finding, result.case, ops, source="")
                    found[name] = ShownCause(bare, stack, report.run, stored=False)
    return found


def sightings(checks: Iterable[ListedCheck]) -> defaultdict[str, Sightings]:
    """Return where each cause and known issue shows, by the id of its element on the page."""
    found: defaultdict[str, Sightings] = defaultdict(Sightings)
    for check in checks:
        for finding, link in check.links.items():
            found[link].findings.setdefault(finding, []).append(check)
        for link in set(check.links.values()):
            found[link].checks.append(check)
    return found
