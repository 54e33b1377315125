"""Sets Hypothesis up for the suite, and loads the fixtures."""

import pytest
from hypothesis import HealthCheck, Phase, settings

from fixtures.hypothesis_internals import tune_generation
from kconform.plugin.settings import SETTINGS

pytest_plugins = [
    "fixtures.matrix",
    "fixtures.ordering",
    "fixtures.packing",
    "fixtures.conformance",
]


def pytest_configure(config: pytest.Config) -> None:
    if SETTINGS not in config.stash:
        return
    profile = config.stash[SETTINGS].profile
    settings.register_profile(
        "kconform",
        # Not the profile that Hypothesis loads under CI, which would ignore the seed.
        parent=settings.get_profile("default"),
        max_examples=profile.examples,
        phases=(Phase.explicit, Phase.generate, Phase.shrink),
        database=None,
        deadline=None,
        report_multiple_bugs=False,
        # `conforms` is meant to last through all of a test's examples.
        suppress_health_check=(HealthCheck.function_scoped_fixture, HealthCheck.too_slow),
    )
    settings.load_profile("kconform")
    settings.register_profile("networks", settings(), max_examples=profile.networks)
    tune_generation()
