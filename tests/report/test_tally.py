"""How a check is counted in the closing table."""

import pytest

from kconform.core.finding import Finding, Kind, Stage
from kconform.core.result import Status, Verdict
from kconform.report.tally import outcome

PASS, FAIL, DOUBT = Status.PASS, Status.FAIL, Status.INCONCLUSIVE


def verdict(names=None, values=None, **findings):
    aspects = {Kind.NAMES: names, Kind.VALUES: values}
    return Verdict(
        tuple(Finding(Kind(kind), Stage.COMPARE, "", known) for kind, known in findings.items()),
        {kind: status for kind, status in aspects.items() if status},
    )


@pytest.mark.parametrize(
    ("checked", "counts"),
    [
        (verdict(PASS, PASS), ("passed", "passed")),
        (verdict(), ("skipped", "skipped")),
        (verdict(None, PASS), ("skipped", "passed")),
        (verdict(PASS, DOUBT), ("passed", "inconclusive")),
        (verdict(PASS, PASS, order="id"), ("known", "passed")),
        (verdict(PASS, PASS, losses=None), ("passed", "new")),
        (verdict(PASS, DOUBT, shape="id"), ("passed", "known")),
        (verdict(error="id"), ("known", "known")),
        (verdict(crash=None), ("new", "new")),
        (verdict(PASS, None, error=None), ("passed", "new")),
        (verdict(PASS, FAIL, shape="id", dtype=None), ("passed", "new")),
    ],
)
def test_outcome(checked, counts):
    assert (outcome(checked, Kind.NAMES), outcome(checked, Kind.VALUES)) == counts
