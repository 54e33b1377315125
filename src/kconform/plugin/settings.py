"""What the command line asks of a run of the suite."""

from __future__ import annotations

import contextlib
import secrets
from dataclasses import dataclass
from pathlib import Path

import pytest

from kconform import devices
from kconform.discovery import Discovery
from kconform.errors import InputError
from kconform.known.files import load_known_issues
from kconform.known.issue import KnownIssue
from kconform.pool import Conditions, Pool
from kconform.report.directory import check_writable
from kconform.routes import ROUTES, Route, select_routes
from kconform.stack import Stack, probe

DEFAULT_SEED = 1


@dataclass(frozen=True)
class Profile:
    name: str
    #: Each generated test runs this many times, each time with models of its own.
    rounds: int
    #: Models in a round. A worker keeps a round's models, so that its routes share their work.
    examples: int
    #: Whether it runs every route, the whole sweep, all pairs and every witness.
    thorough: bool = True
    fresh_seed: bool = False


PROFILES = {
    profile.name: profile
    for profile in (
        Profile("quick", rounds=1, examples=12, thorough=False),
        Profile("full", rounds=2, examples=25),
        Profile("nightly", rounds=8, examples=25, fresh_seed=True),
    )
}


@dataclass(frozen=True)
class Settings:
    profile: Profile
    seed: int
    rounds: int
    routes: list[Route]
    #: The routes for the operator catalogue: the main ones, unless the run names its own.
    main_routes: list[Route]
    #: For each runtime, the devices to try.
    devices: dict[str, list[str]]
    #: Whether the run names its devices.
    named_devices: bool
    conditions: Conditions
    stack: Stack
    stack_name: str
    #: The Keras generation that the models are written for.
    keras: int
    issues: list[KnownIssue]
    strict_known: bool
    reproduce: bool
    reproduce_known: bool
    report_dir: Path


SETTINGS = pytest.StashKey[Settings]()


def read_settings(config: pytest.Config) -> Settings:
    option = config.option
    profile = PROFILES[option.profile]
    # xdist's workers must collect the same tests, even on hosts with other hardware.
    shared = getattr(config, "workerinput", {}).get("kconform", {})
    seed = shared.get("seed", option.seed)
    if seed is None:
        seed = secrets.randbelow(10**9) if profile.fresh_seed else DEFAULT_SEED
    chosen, stack = select_routes(option.route), probe(option.python)
    unasked = [route for route in ROUTES.values() if not route.listens]
    routes = chosen or [route for route in unasked if route.quick or profile.thorough]
    conditions = Conditions(
        option.timeout, option.opset, option.export_device, option.allow_listening
    )
    keras = shared.get("keras") or option.keras or stack.default_keras
    if not stack.has_keras(keras):
        missing = "tf-keras" if keras == 2 else "Keras 3"
        raise InputError(f"cannot generate for Keras {keras}: {stack.python} has no {missing}")
    devices.check_names(option.device)
    if option.no_repro and option.repro_known:
        raise InputError("--no-repro and --repro-known rule each other out")
    if not shared:
        check_writable(option.report_dir)
        if all(spec.split("*")[-1].startswith("popen") for spec in config.getoption("tx", [])):
            with contextlib.closing(Pool(stack, conditions)) as pool:
                Discovery(stack, pool).require(option.device, option.export_device, routes)
    runtimes = {route.runtime for route in ROUTES.values()}
    return Settings(
        profile=profile,
        seed=seed,
        rounds=option.rounds or profile.rounds,
        routes=routes,
        main_routes=chosen or [route for route in ROUTES.values() if route.main],
        devices=shared.get("devices")
        or {runtime: devices.chosen(runtime, option.device, stack) for runtime in runtimes},
        named_devices=bool(option.device),
        conditions=conditions,
        stack=stack,
        stack_name=option.stack_name or f"tensorflow {stack.versions['tensorflow']}, Keras {keras}",
        keras=keras,
        issues=load_known_issues(option.known),
        strict_known=option.strict_known,
        reproduce=not option.no_repro,
        reproduce_known=option.repro_known,
        report_dir=option.report_dir,
    )
