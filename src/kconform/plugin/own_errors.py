"""Makes a result of each conformance test that failed for anything but a new finding."""

from __future__ import annotations

import pytest

from kconform.core.reason import Reason, Why
from kconform.core.result import Result, Verdict
from kconform.core.text import printable_lines

#: The end of a traceback has the error.
_MOST_TEXT = 2000


class OwnErrors:
    """Watches the reports on pytest's controller, which also hears of a process that died."""

    def __init__(self) -> None:
        #: The route and the device of each conformance test that is under way.
        self._places: dict[str, list[str]] = {}

    def result_of(self, report: pytest.TestReport) -> Result | None:
        if place := getattr(report, "conformance_place", None):
            self._places[report.nodeid] = place
        place = self._places.get(report.nodeid)
        if report.when == "teardown":
            self._places.pop(report.nodeid, None)
        if not (place and report.failed) or getattr(report, "has_new_finding", False):
            return None
        text = getattr(report, "error_text", None) or report.longreprtext
        reason = Reason.of(Why.OWN_ERROR, printable_lines(text.strip()[-_MOST_TEXT:]))
        # xdist adds a test's group to its id.
        test = report.nodeid.rpartition("::")[2].rpartition("]")[0] + "]"
        route, device = place
        return Result(test, "errors", (), route, device, Verdict.inconclusive(reason))
