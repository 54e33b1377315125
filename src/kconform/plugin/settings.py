"""What the command line asks of a run of the suite."""

from __future__ import annotations

import contextlib
import pickle
import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

import pytest

from kconform.checking import devices
from kconform.checking.devices import Discovery
from kconform.checking.known.files import load_known_issues, read_file
from kconform.checking.known.issue import KnownIssue
from kconform.checking.options import conditions_from, route_options_from
from kconform.core.errors import InputError
from kconform.core.route import Conditions, Route
from kconform.core.stack import Stack
from kconform.plugin.budget import Budget
from kconform.plugin.shard import WHOLE, Shard
from kconform.processes.pool import Pool
from kconform.processes.probe import probe
from kconform.report.ownership import check_writable, require_outside
from kconform.report.reading import is_report
from kconform.report.replay import Failure, read_failures
from kconform.toolchains import TOOLCHAINS
from kconform.toolchains.routes import ROUTES, select_routes, with_options

DEFAULT_SEED = 1
PACK = 16


@dataclass(frozen=True)
class Profile:
    name: str
    #: Each generated test runs this many times, each time with models of its own.
    rounds: int
    #: Models in a round. A worker keeps a round's models, so that its routes share their work.
    examples: int
    #: Whether it runs every route and witness, and the second part of each sweep.
    thorough: bool = True
    #: Whether it takes a fresh seed, replays the report that it replaces, and goes on with more
    #: rounds until its budget ends.
    nightly: bool = False
    #: Its budget, unless the run names one.
    minutes: float | None = None


PROFILES = {
    profile.name: profile
    for profile in (
        Profile("quick", rounds=1, examples=5, thorough=False),
        Profile("full", rounds=2, examples=10),
        Profile("nightly", rounds=2, examples=25, nightly=True, minutes=60),
    )
}


@dataclass(frozen=True)
class Settings:
    profile: Profile
    seed: int
    #: The numbers of the rounds to collect.
    rounds: range
    #: If the run fills its budget: what each later repeat adds to those numbers. Otherwise 0.
    rounds_per_repeat: int
    #: The most models to convert as one.
    pack: int
    budget: Budget
    shard: Shard | None
    #: The failures to run again.
    replays: list[Failure]
    #: The failures to keep in replay.jsonl: `replays`, and those that this run does not repeat.
    carried: list[Failure]
    routes: list[Route]
    #: The main routes, unless the run names its own.
    main_routes: list[Route]
    #: The same for the wide and the deep models. The quick profile takes only the converters.
    converter_routes: list[Route]
    #: The routes of `kconform export`. Other tests than its own run them only if they are named.
    export_routes: list[Route]
    #: The same for the routes that quantize.
    quantizing_routes: list[Route]
    #: The values of the toolchains' options, by name.
    options: dict[str, Any]
    #: For each toolchain, the devices to try.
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

    @property
    def title(self) -> str:
        shard = f", shard {self.shard}" if self.shard else ""
        driver = f", GPU devices on {self.stack.software_gpu}" if self.stack.software_gpu else ""
        return f"profile {self.profile.name}, seed {self.seed}{shard}{driver}"


SETTINGS = pytest.StashKey[Settings]()


def worker_input(config: pytest.Config) -> bytes:
    """For an xdist worker: what the controller chose, or read from files that only it may have.

    Workers must collect the same tests, even on hosts with other hardware.
    """
    settings = config.stash[SETTINGS]
    return pickle.dumps(
        {
            "seed": settings.seed,
            "devices": settings.devices,
            "keras": settings.keras,
            "versions": dict(settings.stack.versions),
            "seconds": settings.budget.seconds and settings.budget.left,
            "issues": [issue for path in config.option.known for issue in read_file(path)],
            "replays": settings.replays,
        }
    )


def read_settings(config: pytest.Config) -> Settings:
    option = config.option
    profile = PROFILES[option.profile]
    worker = getattr(config, "workerinput", None)
    shared = pickle.loads(worker["kconform"]) if worker else {}
    minutes = option.budget or profile.minutes
    budget = Budget(shared["seconds"] if worker else minutes and minutes * 60)
    seed = shared.get("seed", option.seed)
    if seed is None:
        seed = _fresh_seed(option.shard) if profile.nightly else DEFAULT_SEED
    options, conditions = route_options_from(option), conditions_from(option)
    chosen = with_options(select_routes(option.route), options)
    stack = probe(option.python, option.software_gpu)
    every = with_options(ROUTES.values(), options)
    unasked = [route for route in every if not (route.listens or route.writes or route.quantize)]
    routes = chosen or [route for route in unasked if route.quick or profile.thorough]
    keras = shared.get("keras") or option.keras or stack.default_keras
    if not stack.has_keras(keras):
        missing = "tf-keras" if keras == 2 else "Keras 3"
        raise InputError(f"cannot generate for Keras {keras}: {stack.python} has no {missing}")
    devices.check_names(option.device)
    if option.no_repro and option.repro_known:
        raise InputError("--no-repro and --repro-known rule each other out")
    if worker:
        _check_same_stack(stack.versions, shared["versions"])
        issues = [*load_known_issues(), *shared["issues"]]
        replays = carried = shared["replays"]
    else:
        check_writable(option.report_dir)
        require_outside(option.report_dir, option.known)
        issues = load_known_issues(option.known)
        replays, carried = _failures(option, profile)
        if all(spec.split("*")[-1].startswith("popen") for spec in config.getoption("tx", [])):
            with contextlib.closing(Pool(stack, conditions)) as pool:
                Discovery(stack, pool).require(option.device, option.export_device, routes)
    # In a run with no limit on rounds, the shards take the round numbers in turn.
    endless, shard = profile.nightly and not option.rounds, option.shard or WHOLE
    first = profile.rounds * (shard.number - 1) if endless else 0
    return Settings(
        profile=profile,
        seed=seed,
        rounds=range(first, first + (option.rounds or profile.rounds)),
        rounds_per_repeat=profile.rounds * shard.of if endless else 0,
        pack=option.pack,
        budget=budget,
        shard=option.shard,
        replays=replays,
        carried=carried,
        routes=routes,
        main_routes=chosen or [route for route in unasked if route.main],
        converter_routes=chosen or [r for r in unasked if r.main and (r.needs or profile.thorough)],
        export_routes=[route for route in chosen or every if route.writes],
        quantizing_routes=[route for route in chosen or every if route.quantize],
        options=options,
        devices=shared.get("devices")
        or {name: devices.chosen(name, option.device, stack) for name in TOOLCHAINS},
        named_devices=bool(option.device),
        conditions=conditions,
        stack=stack,
        stack_name=option.stack_name or f"tensorflow {stack.versions['tensorflow']}, Keras {keras}",
        keras=keras,
        issues=issues,
        strict_known=option.strict_known,
        reproduce=not option.no_repro,
        reproduce_known=option.repro_known,
        report_dir=option.report_dir,
    )


def _fresh_seed(shard: Shard | None) -> int:
    """A random seed. Shards must agree on one without communicating, so they use the UTC date."""
    if shard and shard.of > 1:
        return int(datetime.now(timezone.utc).strftime("%Y%m%d"))
    return secrets.randbelow(10**9)


def _failures(option: Any, profile: Profile) -> tuple[list[Failure], list[Failure]]:
    """The failures to replay, and those to keep, which include the overwritten report's."""
    replaced = [option.report_dir] if is_report(option.report_dir) else []
    carried = read_failures([*replaced, *option.replay])
    return (carried if profile.nightly else read_failures(option.replay)), carried


def _check_same_stack(here: Mapping[str, str], there: Mapping[str, str]) -> None:
    """Refuse a host whose versions differ from the controller's. A missing package is allowed."""
    for package in sorted((here.keys() & there.keys()) - {"python"}):
        if here[package] != there[package]:
            raise InputError(
                f"{package} is {here[package]}, but the controller has {there[package]}; "
                "install the same pins on both"
            )
