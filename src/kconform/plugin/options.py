"""The suite's command-line options."""

from __future__ import annotations

import argparse
import itertools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import pytest

from kconform.backends import BACKENDS
from kconform.checking.options import add_shared_options
from kconform.core.backend import DEFAULT_BACKEND
from kconform.core.options import count
from kconform.plugin.budget import minutes
from kconform.plugin.given import PREFIX
from kconform.plugin.settings import DEFAULT_SEED, PACK, PROFILES
from kconform.plugin.shard import shard


def add_suite_options(add: Callable[..., object]) -> None:
    add(
        "--profile",
        choices=list(PROFILES),
        default="quick",
        help="how much to run (default: quick)",
    )
    add(
        "--seed",
        type=int,
        metavar="N",
        help=f"chooses the models (default: {DEFAULT_SEED}; for nightly, a fresh one)",
    )
    add(
        "--rounds", type=count, metavar="N", help="rounds of generated models (default: by profile)"
    )
    add(
        "--budget",
        type=minutes,
        metavar="MINUTES",
        help=f"stop after this long (default: none; for nightly, {PROFILES['nightly'].minutes:g})",
    )
    add(
        "--replay",
        action="append",
        type=Path,
        default=[],
        metavar="DIR",
        help="first run the failures of this earlier report again; repeatable",
    )
    repeatable: dict[str, Any] = {"action": "append", "default": []}
    add(
        "--op",
        **repeatable,
        metavar="NAME",
        help="only the checks with this operator, as floor_divide or FloorDiv; repeatable",
    )
    add(
        "--issue",
        **repeatable,
        metavar="ID",
        help="only this known issue's witnesses, and the checks that it is about; repeatable",
    )
    add(
        "--case",
        **repeatable,
        type=Path,
        metavar="FILE",
        help="also run this case file, or those in this folder; repeatable",
    )
    add(
        "--fixed",
        **repeatable,
        metavar="ID",
        help="take this known issue as fixed, so that its return is red; repeatable",
    )
    add(
        "--pack",
        type=count,
        default=PACK,
        metavar="N",
        help=f"convert up to N small generated models as one (default: {PACK}; 1 for no packs)",
    )
    add("--shard", type=shard, metavar="I/N", help="run only the Ith of N parts, counting from 1")
    add(
        "--keras",
        type=int,
        choices=[2, 3],
        help="the Keras generation to generate models for (default: the one that tf.keras is)",
    )
    add(
        "--backend",
        **repeatable,
        choices=list(BACKENDS),
        help=f"the back end that Keras runs on; repeatable (default: {DEFAULT_BACKEND})",
    )
    add(
        "--stack-name",
        metavar="NAME",
        help="what reports call this environment (default: from its versions)",
    )
    add("--strict-known", action="store_true", help="fail if a known issue's witness passes")
    add("--repro-known", action="store_true", help="write a reproduction for each known issue too")
    add_shared_options(add, default_routes="by profile")
    # `./run` and `kconform run` give this. `-n auto` would overrule `--tx`, and needs xdist.
    add("--every-core", action="store_true", help=argparse.SUPPRESS)


def add_long_names(parser: pytest.Parser) -> None:
    """Add each option as `--kconform-NAME`, which no other plugin has."""
    for flag, settings in _options().items():
        hidden = {**settings, "help": argparse.SUPPRESS}
        parser.getgroup("kconform").addoption(long_name(flag), dest=_dest(flag), **hidden)


def add_short_names(parser: pytest.Parser) -> list[str]:
    """Add each option as `--NAME`. Return the names that another plugin or a conftest has."""
    taken = []
    for flag, settings in _options().items():
        try:
            parser.getgroup("kconform").addoption(flag, dest=_dest(flag), **settings)
        except argparse.ArgumentError:
            taken.append(flag)
    return taken


def values_in(args: Sequence[str]) -> list[str]:
    """Return the words that follow a short name as its value, which pytest may take for paths."""
    flags = [flag for flag, each in _options().items() if each.get("action") != "store_true"]
    return [word for flag, word in itertools.pairwise(args) if flag in flags]


def long_name(flag: str) -> str:
    return f"--kconform-{flag.removeprefix('--')}"


def _dest(flag: str) -> str:
    return PREFIX + flag.removeprefix("--").replace("-", "_")


def _options() -> dict[str, dict[str, Any]]:
    options: dict[str, dict[str, Any]] = {}
    add_suite_options(lambda flag, **settings: options.setdefault(flag, settings))
    return options
