"""The `assert_conforms` fixture.

pytest loads this plugin in every project where kconform is installed, so it adds nothing else.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from kconform.api import Report


@pytest.fixture(scope="session")
def assert_conforms() -> Iterator[Callable[..., Report]]:
    """Takes the arguments of `kconform.check`, and fails the test unless the model conforms."""
    from kconform.api import check
    from kconform.processes.warm import WARM_WORKERS, WarmWorkers

    warm = WarmWorkers()

    def asserted(model: Any, **options: Any) -> Report:
        __tracebackhide__ = True
        token = WARM_WORKERS.set(warm)
        try:
            report = check(model, **options)
        finally:
            WARM_WORKERS.reset(token)
        if not report.conforms:
            raise AssertionError(f"the model does not conform\n{report}")
        return report

    yield asserted
    warm.close()
