"""Sets the suite's numbers of examples, and loads its fixtures."""

import pytest
from hypothesis import HealthCheck, settings

from kconform.plugin.settings import SETTINGS

pytest_plugins = ["fixtures.matrix", "fixtures.op_selection"]


def pytest_configure(config: pytest.Config) -> None:
    if SETTINGS not in config.stash:
        return
    profile = config.stash[SETTINGS].profile
    settings.register_profile(
        "kconform",
        settings.get_profile("default"),
        max_examples=profile.examples,
        database=None,
        deadline=None,
        suppress_health_check=[HealthCheck.too_slow],
    )
    settings.load_profile("kconform")
    settings.register_profile("networks", settings(), max_examples=profile.networks)
