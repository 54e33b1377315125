"""Reads the values of the suite's options, which pytest stores under names with a prefix."""

from __future__ import annotations

import argparse

import pytest

PREFIX = "kconform_"


def given_options(config: pytest.Config) -> argparse.Namespace:
    ours = {name: value for name, value in vars(config.option).items() if name.startswith(PREFIX)}
    return argparse.Namespace(**{name.removeprefix(PREFIX): value for name, value in ours.items()})
