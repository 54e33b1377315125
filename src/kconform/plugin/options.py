"""The suite's command-line options."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from pathlib import Path

from kconform.checking.options import add_shared_options
from kconform.core.options import count
from kconform.plugin.budget import minutes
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
        "--stack-name",
        metavar="NAME",
        help="what reports call this environment (default: from its versions)",
    )
    add("--strict-known", action="store_true", help="fail if a known issue's witness passes")
    add("--repro-known", action="store_true", help="write a reproduction for each known issue too")
    add_shared_options(add, default_routes="by profile")
    # `./run` and `kconform run` give this. `-n auto` would overrule `--tx`, and needs xdist.
    add("--every-core", action="store_true", help=argparse.SUPPRESS)
