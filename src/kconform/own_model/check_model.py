"""Checks one model of the user's. Both `kconform check` and the Python API come here."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from kconform.backends import BACKENDS
from kconform.checking import devices
from kconform.checking.checker import Checker
from kconform.core.backend import qualified
from kconform.core.case import Case
from kconform.core.errors import InputError, WorkerLost
from kconform.core.result import Result
from kconform.core.route import Route
from kconform.own_model.baseline import Baseline, Names
from kconform.own_model.baseline_file import read_baseline, require_model
from kconform.own_model.check_runner import CheckRunner
from kconform.own_model.files.artifacts import artifact_route
from kconform.own_model.model_check import ModelCheck
from kconform.own_model.progress import Watcher
from kconform.own_model.request import Request, opened
from kconform.routes import routes_of, select_routes, with_options
from kconform.toolchains import TOOLCHAINS


def check_model(
    request: Request,
    progress: Watcher,
    judged: Callable[[Sequence[Result]], None] = lambda results: None,
) -> ModelCheck:
    """Check the model on each route and device, explain the findings, and write the report.

    `judged` is called with all the verdicts, before any finding is looked into.
    """
    if request.against and request.routes:
        raise InputError("--against judges a file that is already converted, so leave --route out")
    if request.quantize and (request.against or request.routes):
        raise InputError("--quantize chooses the routes, so leave --route and --against out")
    devices.check_names(request.devices)
    accepted = _accepted(request)
    select_routes(request.routes, list(BACKENDS))
    with opened(request) as session:
        checker = session.checker
        brought = None
        if request.against:
            brought = artifact_route(
                request.against, request.allow_code, checker.pool, session.staging
            )
        case = session.case()
        routes = _routes(request, case.backend, brought)
        if request.bundle and not any(TOOLCHAINS[each.toolchain].portable for each in routes):
            raise InputError(
                "a bundle holds LiteRT, ONNX, Core ML and OpenVINO files, "
                "and none of these routes makes one"
            )
        checker.discovery.require(request.devices, request.conditions.export_device, routes)
        checker.discovery.require_routes(routes if request.routes else [], request.devices)
        runner = CheckRunner(session, progress, case)
        if request.baseline:
            names = _names_of(case, checker)
            if accepted and not request.update_baseline:
                require_model(request.baseline, accepted, names)
            if accepted and accepted.names == names:
                runner.baseline = accepted
            else:
                runner.baseline = Baseline(names, {}, Counter())
        return runner.run(case, routes, judged)


def _routes(request: Request, backend: str, brought: Route | None) -> list[Route]:
    if brought:
        return [replace(brought, name=qualified(backend, brought.name))]
    own = routes_of(backend)
    usual = [r for r in own if r.quantize == request.quantize and (r.main or r.quantize)]
    routes = select_routes(request.routes, [backend]) or usual
    if not routes:
        raise InputError(
            f"only TensorFlow has routes that quantize, and this model is on {backend}; use "
            "`kconform export --quantize`, or --backend tensorflow"
        )
    if others := [route for route in routes if route.backend != backend]:
        raise InputError(f"the route {others[0].name} is not on {backend}, which has the model")
    return with_options(routes, request.options)


def _accepted(request: Request) -> Baseline | None:
    """Return what the baseline holds now. One that is to be written may be absent or damaged."""
    path = request.baseline
    if path is None:
        if request.update_baseline:
            raise InputError("--update-baseline needs --baseline, which names the file")
        return None
    if not request.update_baseline:
        return read_baseline(path)
    if path.is_dir() or path.resolve() in (each.resolve() for each in request.files):
        raise InputError(f"the baseline would overwrite {path}; choose another name")
    with suppress(InputError):
        return read_baseline(path)
    return None


def _names_of(case: Case, checker: Checker) -> Names:
    checker.pool.start(case.framework)
    try:
        task = "kconform.worker.check:names_of"
        arguments = {"case": case.to_json()}
        inputs, outputs = checker.pool.ask(
            task, arguments, case.framework, throwaway=case.graph_mode
        )
    except WorkerLost as how:
        raise InputError(f"while Keras ran the model, the worker {how}") from None
    return Names(tuple(inputs), tuple(outputs))
