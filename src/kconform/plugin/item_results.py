"""The results of one pytest item. They travel on its report, so they need no shared disk."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from typing import Any

import pytest

from kconform.checking.checker import Checked
from kconform.checking.explain.explanation import Explanation
from kconform.checking.known.alternatives import Fix
from kconform.core.reason import Reason, Why
from kconform.core.result import Status
from kconform.core.text import printable, printable_lines
from kconform.report.replay import Failure


class Nonconformance(AssertionError):
    """A test met a new finding. The message describes it fully, so the traceback is left out."""


class SmallEnough(BaseException):
    """Ends the shrinking of a failed test. Hypothesis would go on after a plain Exception."""


class Abort(BaseException):
    """The run cannot go on. It is not an Exception, which Hypothesis would try to shrink."""


@dataclass
class ItemResults:
    checks: list[Checked] = field(default_factory=list)
    explanations: dict[str, Explanation] = field(default_factory=dict)
    #: The known issue whose witness no longer shows it.
    fix: Fix | None = None
    #: Whether `--op` or `--issue` left a model out.
    left_out: bool = False
    #: Whether the test has confirmed something that is no check of a model.
    confirmed: bool = False
    #: Explains the findings once the shrinking is over, and gives the failure's text.
    explain: Callable[[], str] = str
    #: Makes `explain` quick, for a run that has to end. Takes the reason.
    hurry: Callable[[str], object] = str
    #: By the name of its case: how to run a check with a new finding again.
    failures: dict[str, Failure] = field(default_factory=dict)
    #: Whether the results are of an earlier run's failure.
    replayed: bool = False
    #: Whether the budget ended the test.
    cut: bool = False
    #: Why the whole run cannot go on.
    abort: str | None = None

    def conclude(self) -> None:
        """Decide the outcome of a test that raised nothing: pass, fail, expected failure or skip.

        A test passes only if it ran to its end, and one of its checks passed or showed a fix.
        """
        text = self.explain()
        verdicts = [result.verdict for result in self.checks]
        if self.cut and any(verdict.new for verdict in verdicts):
            raise Nonconformance(text)
        if self.cut:
            pytest.skip(str(Reason.of(Why.OUT_OF_TIME)))
        if self.left_out and not verdicts:
            pytest.skip("none of its models has what --op and --issue select")
        if self.fix and self.fix.lacking:
            pytest.xfail(printable(str(self.fix)))
        if self.fix or self.confirmed or any(v.status is Status.PASS for v in verdicts):
            return
        if not verdicts:
            pytest.skip("it checked no model")
        known = {finding.known for v in verdicts for finding in v.findings if finding.known}
        if known:
            pytest.xfail("known: " + ", ".join(sorted(known)))
        pytest.skip(printable(f"{verdicts[0].status}: {verdicts[0].reason}"))

    def properties(self) -> list[tuple[str, object]]:
        """Return the number of checks with each status, for JUnit XML, which lists only tests."""
        counts = Counter(result.verdict.status for result in self.checks)
        return [(f"checks_{status}", count) for status, count in sorted(counts.items())]

    def to_json(self) -> dict[str, Any]:
        def row(result: Checked) -> dict[str, Any]:
            failure = self.failures.get(result.case) if result.verdict.new else None
            return {
                "result": result.to_json(),
                "keras": result.witness.keras if result.witness else None,
                "failure": failure.to_json() if failure else None,
            }

        return {
            "rows": list(map(row, self.checks)),
            "explanations": [each.to_json() for each in self.explanations.values()],
            "fix": asdict(self.fix) if self.fix else None,
            "replayed": self.replayed,
            "cut": self.cut,
            "abort": self.abort,
        }

    def attach(self, report: pytest.TestReport, call: pytest.CallInfo[None]) -> None:
        """Put the results on pytest's report, which carries them to the controller."""
        # Through JSON, since xdist cannot send enums.
        vars(report)["kconform"] = json.loads(json.dumps(self.to_json()))
        if call.excinfo and isinstance(call.excinfo.value, Nonconformance):
            report.longrepr = _shown(call.excinfo)
            vars(report)["has_new_finding"] = any(result.verdict.new for result in self.checks)
        if logs := [result.log for result in self.checks if result.verdict.new and result.log]:
            report.sections.append(("Captured worker log", logs[-1]))


def _shown(failure: pytest.ExceptionInfo[BaseException]) -> Any:
    """Return the failure without a traceback, and with its first line for the short summary.

    Where `CI` is set, pytest does not cut that summary, and would give the whole text twice.
    """
    text = printable_lines(str(failure.value))
    failure.value.args = (text,)
    shown: Any = failure.getrepr(style="value", chain=False)
    shown.reprcrash.message = text.partition("\n")[0]
    return shown


ITEM_RESULTS = pytest.StashKey[ItemResults]()
