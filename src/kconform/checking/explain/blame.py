"""Finds the part at fault by running the same model on other devices and routes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from enum import Enum, auto

from kconform.checking.explain.explanation import Blame
from kconform.checking.explain.trial import Trial
from kconform.core.backend import split_route
from kconform.core.case import Case
from kconform.core.errors import DiskFull, InputError
from kconform.core.finding import BREAKDOWNS, LABELS, Kind, Part, Stage
from kconform.core.options import QUANTIZE
from kconform.core.result import Status, Verdict
from kconform.core.route import Check, Route
from kconform.routes import ROUTES, as_its_device_takes
from kconform.toolchains import TOOLCHAINS

#: Kinds of finding that are in the converted file itself, whichever runtime runs it.
_DECLARED = LABELS | {Kind.DTYPE, Kind.STRUCTURE}


class _Opinion(Enum):
    """What the same model gives on another device or route."""

    RIGHT = auto()
    SAME_FAULT = auto()
    NO_ANSWER = auto()


def converter_of(route: Route) -> str:
    """Return the package that converts on this route, or the name of another package's route."""
    toolchain = TOOLCHAINS[route.toolchain]
    if route.target:
        return route.name
    if route.quantize and toolchain.quantizer:
        return toolchain.quantizer
    return route.converter or toolchain.converter


def blame(trial: Trial, case: Case) -> Blame:
    """Return the part and the package at fault, going from the export towards the runtime."""
    route, fault = trial.route, trial.fault
    # The other devices must get the very file that this one got.
    case = as_its_device_takes(Check(case, route, trial.device)).case
    keras = "keras" if case.keras == 3 or trial.checker.stack.bundles_keras_2 else "tf-keras"

    def opinion(device: str, other: Route = route) -> _Opinion:
        try:
            return _opinion(trial, trial.checker.pool.run(Check(case, other, device)).verdict)
        except DiskFull:
            raise
        except InputError:
            return _Opinion.NO_ANSWER

    if route.target:
        return Blame(Part.UNDETERMINED, route.name, "another package's route has no second opinion")
    if route.float_route:
        options = tuple(each for each in route.options if each[0] != QUANTIZE)
        plain = replace(ROUTES[route.float_route], options=options)
        if opinion(trial.device, plain) is _Opinion.SAME_FAULT:
            return blame(replace(trial, route=plain), case)
    if fault.stage is Stage.EXPORT:
        return Blame(Part.EXPORT, keras, "it fails before any converter is called")
    if route.trains:
        why = "Keras takes the same step without it, traced and on a clone"
        return Blame(Part.CONVERTER, converter_of(route), why)
    if route.toolchain == "keras":
        return Blame(Part.EXPORT, keras, "only Keras' own saving and loading take part")
    if (
        route.base
        and not case.graph_mode
        and opinion("cpu", ROUTES[route.base]) is _Opinion.SAME_FAULT
    ):
        owner = keras if ROUTES[route.base].exports else "tensorflow"
        return Blame(Part.EXPORT, owner, f"it shows on {route.base} too, before any converter")
    if route.toolchain == "tensorflow":
        return _in_tensorflow(trial, keras, opinion)
    converter = converter_of(route)
    if fault.stage is Stage.CONVERT:
        return Blame(Part.CONVERTER, converter, "the conversion itself fails")
    if fault.kind in _DECLARED or (fault.kind, fault.stage) == (Kind.SHAPE, Stage.LOAD):
        return Blame(Part.CONVERTER, converter, "the converted file declares it so")
    return _behind_the_converter(trial, opinion)


def _opinion(trial: Trial, verdict: Verdict) -> _Opinion:
    """Return what a verdict from another device or route says about the trial's fault."""
    fault = trial.fault
    if fault.among(verdict):
        return _Opinion.SAME_FAULT
    if any(f.kind in BREAKDOWNS for f in verdict.findings):
        # Another implementation words its refusal differently.
        refused_at_load = fault.kind is Kind.ERROR and fault.stage is Stage.LOAD
        return _Opinion.SAME_FAULT if refused_at_load else _Opinion.NO_ANSWER
    aspect = Kind.VALUES if fault.kind in BREAKDOWNS else fault.kind
    return _Opinion.RIGHT if verdict.aspects.get(aspect) is Status.PASS else _Opinion.NO_ANSWER


def _in_tensorflow(trial: Trial, keras: str, opinion: Callable[[str], _Opinion]) -> Blame:
    """Return the part at fault on one of TensorFlow's own routes."""
    route = trial.route
    if trial.device != "cpu" and opinion("cpu") is _Opinion.RIGHT:
        return Blame(Part.DELEGATE, "tensorflow", "the same route is right on the CPU")
    if route.base:
        return Blame(Part.CONVERTER, "tensorflow", "the plain traced function does not show it")
    owner = keras if split_route(route.name)[1] == "saved_model" else "tensorflow"
    return Blame(Part.EXPORT, owner, "the exported model shows it before any converter is called")


def _behind_the_converter(trial: Trial, opinion: Callable[[str], _Opinion]) -> Blame:
    """Blame the delegate, runtime or converter, by running the file in ever simpler ways."""
    toolchain, device = TOOLCHAINS[trial.route.toolchain], trial.device
    converter = converter_of(trial.route)
    package, others = toolchain.runtime, toolchain.second_opinions
    if others and device == others[-1].device:
        return Blame(Part.CONVERTER, converter, "the saved program itself computes it so")
    if device != "cpu" and opinion("cpu") is _Opinion.RIGHT:
        if own := toolchain.device(device).runtime:
            return Blame(Part.RUNTIME, own, f"the same file is right on {package}'s kernels")
        return Blame(Part.DELEGATE, package, f"the same file is right without {device}")
    if not others:
        return Blame(Part.UNDETERMINED, package, "there is no second opinion")
    for other in others:
        last = opinion(other.device)
        if last is _Opinion.RIGHT:
            return Blame(other.blames, package, f"the same file is right {other.how}")
    if last is _Opinion.NO_ANSWER:
        return Blame(Part.UNDETERMINED, package, f"there is no answer {other.how}")
    if other.independent:
        return Blame(Part.CONVERTER, converter, f"it shows {other.how} too")
    why = f"it shows {other.how} too, but they share code with the runtime"
    return Blame(Part.UNDETERMINED, package, why)
