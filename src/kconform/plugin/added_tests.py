"""The tests that `--case` and `--replay` add to a repo that does not have the suite's own."""

from __future__ import annotations

import pytest

from kconform.core.case import Case
from kconform.plugin.conformance import Conformance
from kconform.plugin.matrix import parametrize_with_failures
from kconform.plugin.settings import SETTINGS
from kconform.report.replay import Failure


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "failure" in metafunc.fixturenames:
        parametrize_with_failures(metafunc)
    else:
        cases = metafunc.config.stash[SETTINGS].cases
        rows = [pytest.param(case, id=case.name) for case in cases]
        metafunc.parametrize("pinned_case", rows)


def test_earlier_failure(failure: Failure, conforms: Conformance) -> None:
    conforms.again(failure)


def test_pinned_case(pinned_case: Case, conforms: Conformance) -> None:
    conforms(pinned_case)
