"""Records a conformance test that failed without a new finding as an inconclusive result."""

from __future__ import annotations

import re

import pytest

from kconform.core.reason import Reason, Why
from kconform.core.result import Result, Verdict
from kconform.core.text import printable_lines

#: The most characters of a failure to keep. They are its last, where a traceback has the error.
_MOST_TEXT = 2000


class OwnErrors:
    """Watches the reports on pytest's controller, which also hears of a process that died."""

    def __init__(self) -> None:
        #: The route and the device of each conformance test that is under way.
        self._places: dict[str, list[str]] = {}

    def result_of(self, report: pytest.TestReport) -> Result | None:
        """Return the result to record for this report, or None if it is no such failure."""
        # Such an id ends with its parameters, after which xdist may add the test's group.
        test = re.sub(r"\]@.*", "]", report.nodeid)
        if place := getattr(report, "conformance_place", None):
            self._places[test] = place
        place = self._places.get(test)
        if report.when == "teardown":
            self._places.pop(test, None)
        if not (place and report.failed) or getattr(report, "has_new_finding", False):
            return None
        text = getattr(report, "error_text", None) or report.longreprtext
        reason = Reason.of(Why.OWN_ERROR, printable_lines(text.strip()[-_MOST_TEXT:]))
        route, device = place
        return Result(
            test.partition("::")[2], "errors", (), route, device, Verdict.inconclusive(reason)
        )
