"""The checks that the page lists, each with links to the parts of the page that explain it."""

from __future__ import annotations

from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass
from itertools import zip_longest

from kconform.core.finding import Finding
from kconform.core.result import Result
from kconform.report.extent import Run, is_own
from kconform.report.reading import RunReport
from kconform.report.tally import present


@dataclass(frozen=True)
class ListedCheck:
    result: Result
    #: The name and the run.json of its stack.
    stack: str
    run: Run
    #: For each finding, the id of the element on the page that explains it.
    links: Mapping[Finding, str]
    #: The id of the element with its accuracy figures, if it has any.
    accuracy: str | None


def causes_of(result: Result, own: bool) -> Iterator[tuple[Finding, str]]:
    """Yield each finding that the page shows in full, with the id of its cause.

    Those are the new and the explained ones, and in a user's own model all. A finding whose cause
    has no folder gets an id here.
    """
    verdict = result.verdict
    for finding, cause in zip_longest((*verdict.findings, *verdict.behind), result.causes):
        if cause or own or finding.known is None:
            yield finding, cause or finding.known or f"{result.route}-{finding.kind}"


def listed_checks(stacks: Mapping[str, RunReport], shown: Container[str]) -> Iterator[ListedCheck]:
    """Yield the checks of the routes and devices that were present.

    `shown` has the ids of the causes that the page shows in full.
    """
    for number, (stack, report) in enumerate(stacks.items(), 1):
        own = is_own(report.run)
        for result in present(report.results):
            links = {finding: f"finding-{cause}" for finding, cause in causes_of(result, own)}
            for finding in (*result.verdict.findings, *result.verdict.behind):
                section = "finding" if finding.known in shown else "known"
                links.setdefault(finding, f"{section}-{finding.known}")
            accuracy = None
            if result.verdict.fitness:
                accuracy = f"accuracy-{result.case}-{result.route}-{result.device}"
                if len(stacks) > 1:
                    accuracy += f"-{number}"
            yield ListedCheck(result, stack, report.run, links, accuracy)
