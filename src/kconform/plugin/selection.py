"""The arguments that keep a run to a part of its profile, which its report records."""

from __future__ import annotations

import os

import pytest

from kconform.plugin.given import given_options


def selection(config: pytest.Config) -> list[str]:
    """Return the run's arguments that select tests, routes or devices, as a list of words."""
    option = vars(config.option) | vars(given_options(config))
    paths = (config.invocation_params.dir / each for each in option["file_or_dir"])
    words = [os.path.relpath(path, config.rootpath) for path in paths]
    if "." in words or "suites" in words:
        # These paths hold every test, so they narrow nothing.
        words = []
    for flag, name in (("-k", "keyword"), ("-m", "markexpr")):
        if option[name]:
            words += [flag, option[name]]
    for name in ("backend", "route", "device", "op", "issue", "deselect", "ignore", "ignore_glob"):
        words += (f"--{name.replace('_', '-')}={value}" for value in option[name] or ())
    words = [word for word in words if word != "--device=all"]
    return words + [f"--{name}" for name in ("lf", "stepwise") if option.get(name)]
