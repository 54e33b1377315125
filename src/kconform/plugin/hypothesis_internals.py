"""All that kconform uses of Hypothesis' private parts: the changes that have no public switch."""

from __future__ import annotations

import contextlib
import pkgutil
from collections.abc import Iterator
from typing import Any

import pytest
from hypothesis import HealthCheck, Phase, settings

from kconform.plugin.guard import require_private

_PROVIDERS = "hypothesis.internal.conjecture.providers"
_RUNNER = "hypothesis.internal.conjecture.engine:ConjectureRunner"


def require_internals() -> None:
    used = (f"{_PROVIDERS}:{name}" for name in ("_get_local_constants", "Constants"))
    more = (f"{_PROVIDERS}:CONSTANTS_CACHE", f"{_RUNNER}.generate_mutations_from")
    require_private("hypothesis", "stable seeds", *used, *more)


def suit_settings(test: Any) -> None:
    """Change a test's settings to suit examples that take seconds, but keep its `max_examples`.

    It sets a private attribute, since `@settings` refuses a test that has settings already.
    """
    test = getattr(test, "__func__", test)
    own = test._hypothesis_internal_use_settings
    phases = (Phase.explicit, Phase.generate, Phase.shrink)
    test._hypothesis_internal_use_settings = settings(
        own,
        phases=[phase for phase in own.phases if phase in phases],
        # The seed chooses the models, also under CI, and the report keeps the failures.
        derandomize=False,
        database=None,
        deadline=None,
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
    )


@contextlib.contextmanager
def steady_draws() -> Iterator[None]:
    """Make draws in the block depend on the seed alone, and turn off near copies of examples."""
    providers = pkgutil.resolve_name(_PROVIDERS)
    with pytest.MonkeyPatch.context() as patch:
        # Hypothesis mixes in constants from the project's modules, so any edit or import would
        # change what a seed generates.
        patch.setattr(providers, "_get_local_constants", providers.Constants)
        patch.setattr(providers, "CONSTANTS_CACHE", {})
        # It also follows each example with several near copies. That pays where examples are
        # cheap. Here a round would hold only three or four different models.
        patch.setattr(pkgutil.resolve_name(_RUNNER), "generate_mutations_from", lambda *_: None)
        yield
