"""The `assert_conforms` fixture. pytest loads this everywhere, so it adds nothing else."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from kconform.api import Report


@pytest.fixture(scope="session")
def assert_conforms() -> Callable[..., Report]:
    """Takes the arguments of `kconform.check`, and fails the test unless the model conforms."""
    from kconform.api import check

    def asserted(model: Any, **options: Any) -> Report:
        __tracebackhide__ = True
        report = check(model, **options)
        if not report.conforms:
            raise AssertionError(f"the model does not conform\n{report}")
        return report

    return asserted
