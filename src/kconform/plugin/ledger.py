"""The results of one test. They travel on its report, so they survive xdist."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

import pytest

from kconform.checker import Checked
from kconform.explain.explanation import Explanation
from kconform.results import Status


class Nonconformance(AssertionError):
    """A new finding. Its message is the whole story, so the traceback is left out."""


@dataclass
class Ledger:
    results: list[Checked] = field(default_factory=list)
    explanations: dict[str, Explanation] = field(default_factory=dict)
    #: Known issues whose witness no longer shows them, as "id on route".
    fixed: list[str] = field(default_factory=list)
    #: Explains the findings once the shrinking is over, and gives the failure's text.
    explain: Callable[[], str] = str

    def conclude(self) -> None:
        """A test that raised nothing passes only if one of its checks did."""
        self.explain()
        verdicts = [result.verdict for result in self.results]
        if self.fixed or not verdicts or any(v.status is Status.PASS for v in verdicts):
            return
        known = {finding.known for v in verdicts for finding in v.findings if finding.known}
        if known:
            pytest.xfail("known: " + ", ".join(sorted(known)))
        pytest.skip(f"{verdicts[0].status}: {verdicts[0].reason}")

    def properties(self) -> list[tuple[str, object]]:
        """For JUnit XML, where a test would otherwise hide how many checks it stands for."""
        counts = Counter(result.verdict.status for result in self.results)
        return [(f"checks_{status}", count) for status, count in sorted(counts.items())]

    def attach(self, report: pytest.TestReport, call: pytest.CallInfo[None]) -> None:
        vars(report)["kconform"] = {
            "results": [result.to_json() for result in self.results],
            "explanations": [each.to_json() for each in self.explanations.values()],
            "fixed": self.fixed,
        }
        if call.excinfo and isinstance(call.excinfo.value, Nonconformance):
            report.longrepr = str(call.excinfo.value)
        if logs := [result.log for result in self.results if result.verdict.new and result.log]:
            report.sections.append(("Captured worker log", logs[-1]))


LEDGER = pytest.StashKey[Ledger]()
