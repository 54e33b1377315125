"""What the command line asks of a run of the suite."""

from __future__ import annotations

import contextlib
import math
import pickle
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

import pytest

from kconform.backends.choice import require_installed
from kconform.checking import devices
from kconform.checking.bundling import Bundler
from kconform.checking.devices import Discovery
from kconform.checking.known.files import issues_named, load_known_issues, read_file
from kconform.checking.known.issue import KnownIssue
from kconform.checking.options import conditions_from, route_options_from
from kconform.core.backend import DEFAULT_BACKEND
from kconform.core.case import Case
from kconform.core.errors import InputError
from kconform.core.paths import ROOT
from kconform.core.route import Conditions, Route
from kconform.core.stack import Stack
from kconform.plugin.budget import Budget
from kconform.plugin.case_files import load_cases
from kconform.plugin.focus import Focus
from kconform.plugin.given import given_options
from kconform.plugin.selection import selection
from kconform.plugin.shard import WHOLE, Shard
from kconform.processes.pool import Pool
from kconform.processes.probe import probe
from kconform.report.ownership import check_writable, require_outside
from kconform.report.reading import is_report
from kconform.report.replay import Failure, read_failures
from kconform.routes import routes_of, select_routes, with_options
from kconform.toolchains import TOOLCHAINS

DEFAULT_SEED = 1
#: The default of `--pack`.
PACK = 16
#: A nightly run collects one round on one route for each span of this length in its budget. Such a
#: round takes over 20 seconds, so the run does not run out of them.
_SECONDS_PER_ROUND = 10
#: Bounds on its rounds times its routes. The lower one is for a run of only a part of the suite,
#: whose rounds are quick. At the upper one, collecting takes 300 MB.
_LEAST_ROUNDS = 400
_MOST_ROUNDS = 4000


@dataclass(frozen=True)
class Profile:
    name: str
    #: Each generated test runs this many times, each time with models of its own.
    rounds: int
    #: Models in a round. A worker keeps a round's models, so that its routes share their work.
    examples: int
    #: The same for the tests of whole networks, each of which takes seconds.
    networks: int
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
        Profile("quick", rounds=1, examples=3, networks=2, thorough=False),
        Profile("full", rounds=2, examples=10, networks=10),
        Profile("nightly", rounds=2, examples=25, networks=25, nightly=True, minutes=60),
    )
}


@dataclass(frozen=True)
class Settings:
    profile: Profile
    seed: int
    #: The numbers of the rounds to collect.
    rounds: Sequence[int]
    #: Whether there are more rounds than fit into the budget. `rounds` then has only this shard's.
    fills_budget: bool
    #: The most models to convert as one.
    pack: int
    budget: Budget
    shard: Shard | None
    #: The failures to run again.
    replays: list[Failure]
    #: The failures to keep in replay.jsonl: `replays`, and those that this run does not repeat.
    carried: list[Failure]
    routes: list[Route]
    #: Whether the run names them.
    named_routes: bool
    #: The main routes, unless the run names its own.
    main_routes: list[Route]
    #: The routes for the wide and the deep models: `main_routes`, but in the quick profile only
    #: the converters among them, unless the run names its own.
    converter_routes: list[Route]
    #: The routes of `kconform export`. Other tests than its own run them only if they are named.
    export_routes: list[Route]
    #: The routes that quantize. They too run in other tests than their own only if they are named.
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
    #: Whether the tests are kconform's own suite, and not another repo's.
    is_suite: bool
    focus: Focus
    #: The user's case files.
    cases: list[Case]
    issues: list[KnownIssue]
    #: The ids given to `--fixed`. Those issues excuse nothing, and their witnesses must pass.
    fixed: list[str]
    #: Whether the quick profile runs the witnesses of silent faults too.
    silent_witnesses: bool
    strict_known: bool
    reproduce: bool
    reproduce_known: bool
    report_dir: Path
    bundler: Bundler | None

    def runs_witness_of(self, issue: KnownIssue) -> bool:
        if self.profile.thorough or self.focus or issue.id in self.fixed:
            return True
        return issue.founding or (issue.silent and self.silent_witnesses)

    @property
    def title(self) -> str:
        shard = f", shard {self.shard}" if self.shard else ""
        driver = f", GPU devices on {self.stack.software_gpu}" if self.stack.software_gpu else ""
        return f"profile {self.profile.name}, seed {self.seed}{shard}{driver}"


SETTINGS = pytest.StashKey[Settings]()


def worker_input(config: pytest.Config) -> bytes:
    """Return what an xdist worker takes over from the controller: its choices, and its files.

    Workers must collect the same tests, even on hosts with other hardware or without those files.
    """
    settings = config.stash[SETTINGS]
    return pickle.dumps(
        {
            "seed": settings.seed,
            "rounds": settings.rounds,
            "silent_witnesses": settings.silent_witnesses,
            "devices": settings.devices,
            "keras": settings.keras,
            "versions": settings.stack.identities,
            "seconds": settings.budget.seconds and settings.budget.left,
            "issues": [i for path in given_options(config).known for i in read_file(path)],
            "cases": settings.cases,
            "replays": settings.replays,
        }
    )


def read_settings(config: pytest.Config) -> Settings:
    option = given_options(config)
    profile = PROFILES[option.profile]
    worker = getattr(config, "workerinput", None)
    shared = pickle.loads(worker["kconform"]) if worker else {}
    minutes = option.budget or profile.minutes
    budget_seconds = minutes * 60 if minutes else None
    budget = Budget(shared["seconds"] if worker else budget_seconds)
    seed = shared.get("seed", _given_seed(config))
    if seed is None:
        seed = _fresh_seed(option.shard) if profile.nightly else DEFAULT_SEED
    options = route_options_from(option)
    conditions = conditions_from(option)
    backends = list(dict.fromkeys(option.backend)) or [DEFAULT_BACKEND]
    chosen = with_options(select_routes(option.route, backends), options)
    stack = probe(option.python, option.software_gpu)
    every = with_options(routes_of(*backends), options)
    unasked = [route for route in every if not (route.listens or route.writes or route.quantize)]
    if worker:
        issues = [*load_known_issues(), *shared["issues"]]
        cases = shared["cases"]
    else:
        issues = load_known_issues(option.known)
        cases = load_cases(option.case)
    focus = Focus(option.op, issues_named(option.issue, issues))
    fixed = issues_named(option.fixed, issues)
    theirs = {name for issue in (*focus.issues, *fixed) for name in issue.routes}
    routes = chosen or [r for r in unasked if r.quick or profile.thorough or r.name in theirs]
    keras = shared.get("keras") or option.keras or stack.default_keras
    needed_backends = list(dict.fromkeys([*backends, *(route.backend for route in chosen)]))
    _require_keras(keras, needed_backends, stack)
    devices.check_names(option.device)
    if option.no_repro and option.repro_known:
        raise InputError("--no-repro and --repro-known rule each other out")
    bundler = Bundler(option.bundle.absolute(), own=False) if option.bundle else None
    if worker:
        _check_same_stack(stack.identities, shared["versions"])
        replays = carried = shared["replays"]
    else:
        for backend in needed_backends:
            require_installed(backend, stack)
        _require_room_for_output(config, bundler)
        replays, carried = _failures(option, profile)
        if _is_local(config):
            with contextlib.closing(Pool(stack, conditions)) as pool:
                discovery = Discovery(stack, pool)
                discovery.require(option.device, option.export_device, routes)
                discovery.require_routes(chosen, option.device)
    fills_budget = profile.nightly and not option.rounds
    rounds: Sequence[int] = range(option.rounds or profile.rounds)
    if worker:
        rounds = shared["rounds"]
    elif fills_budget and minutes:
        seconds = minutes * 60 * _processes(config)
        rounds = _rounds_for(seconds, len(routes), profile.rounds, option.shard or WHOLE)
    # Witnesses tell of known issues and find no new fault, so a plain run saves their time.
    about_issues = option.known or option.strict_known or option.repro_known
    silent_witnesses = shared.get("silent_witnesses", bool(about_issues or selection(config)))
    sweeping = [route for route in unasked if route.main and route.sweeps]
    return Settings(
        profile=profile,
        seed=seed,
        rounds=rounds,
        fills_budget=fills_budget,
        pack=option.pack,
        budget=budget,
        shard=option.shard,
        replays=replays,
        carried=carried,
        routes=routes,
        named_routes=bool(chosen),
        main_routes=chosen or sweeping,
        converter_routes=chosen or [r for r in sweeping if r.needs or profile.thorough],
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
        is_suite=config.rootpath.resolve() == ROOT,
        focus=focus,
        cases=cases,
        issues=issues,
        fixed=[issue.id for issue in fixed],
        silent_witnesses=silent_witnesses,
        strict_known=option.strict_known,
        reproduce=not option.no_repro,
        reproduce_known=option.repro_known,
        report_dir=option.report_dir,
        bundler=bundler,
    )


def _require_keras(keras: int, backends: Sequence[str], stack: Stack) -> None:
    """Raise InputError unless the stack has this Keras, and that runs on these back ends."""
    if not stack.has_keras(keras):
        missing = "tf-keras" if keras == 2 else "Keras 3"
        raise InputError(f"cannot generate for Keras {keras}: {stack.python} has no {missing}")
    for backend in backends:
        if keras == 2 and backend != DEFAULT_BACKEND:
            raise InputError(f"Keras 2 runs only on TensorFlow, so it cannot go with {backend}")


def _require_room_for_output(config: pytest.Config, bundler: Bundler | None) -> None:
    """Raise InputError unless the report and any bundle can be written without losing a file."""
    option = given_options(config)
    check_writable(option.report_dir)
    require_outside(option.report_dir, [*option.known, *option.case])
    if bundler and not _is_local(config):
        raise InputError("--bundle is written on one machine, so it cannot go with other hosts")
    if bundler:
        bundler.require_free()


def _is_local(config: pytest.Config) -> bool:
    """Return whether all of xdist's processes run on this machine."""
    return all(spec.split("*")[-1].startswith("popen") for spec in config.getoption("tx", []))


def _given_seed(config: pytest.Config) -> int | None:
    """Return the value of `--seed`, or of `--hypothesis-seed`, which means the same."""
    seed: int | None = given_options(config).seed
    text = config.getoption("hypothesis_seed", None)
    if text is None:
        return seed
    try:
        other = int(text)
    except ValueError:
        raise InputError(f"--hypothesis-seed needs a whole number, and got {text!r}") from None
    if seed not in (None, other):
        raise InputError(f"--seed {seed} and --hypothesis-seed {other} differ; give only one")
    return other


def _processes(config: pytest.Config) -> int:
    """Return how many processes run tests. xdist reads `3*popen` as three."""
    times = (spec.partition("*")[0] for spec in config.getoption("tx", []))
    return sum(int(each) if each.isdecimal() else 1 for each in times) or 1


def _rounds_for(seconds: float, routes: int, together: int, shard: Shard) -> list[int]:
    """Return the numbers of this shard's rounds, more than fit into these seconds.

    The shards take turns, and each takes `together` rounds at a time.
    """
    wanted = min(max(seconds / _SECONDS_PER_ROUND, _LEAST_ROUNDS), _MOST_ROUNDS) / routes
    turns = range(math.ceil(wanted / together) * shard.of)
    return [turn * together + n for turn in turns if shard.takes(turn) for n in range(together)]


def _fresh_seed(shard: Shard | None) -> int:
    """Return a random seed, or for shards the UTC date, since they must agree on one."""
    if shard and shard.of > 1:
        return int(datetime.now(timezone.utc).strftime("%Y%m%d"))
    return secrets.randbelow(10**9)


def _failures(option: Any, profile: Profile) -> tuple[list[Failure], list[Failure]]:
    """Return the failures to replay, and those to keep, which include the overwritten report's."""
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
