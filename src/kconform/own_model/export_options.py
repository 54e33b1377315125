"""Refuses an export whose options or rows cannot give a file, before anything is converted."""

from __future__ import annotations

from collections.abc import Sequence

from kconform.checking.checker import Checker
from kconform.checking.export import exported_case
from kconform.core.backend import DEFAULT_BACKEND
from kconform.core.case import Case
from kconform.core.errors import InputError, WorkerLost
from kconform.core.fitness import Limits
from kconform.core.options import CALIBRATED
from kconform.core.route import Route
from kconform.core.text import counting
from kconform.own_model.files.outs import Out
from kconform.own_model.request import Request
from kconform.toolchains import FOR_EXPORT, TOOLCHAINS


def has_device(route: Route, name: str) -> bool:
    return any(device.name == name for device in TOOLCHAINS[route.toolchain].devices)


def require_options(request: Request, outs: Sequence[Out]) -> None:
    mode = request.quantize
    if request.integer_only and mode not in CALIBRATED:
        raise InputError("--integer-only needs --quantize int8 or --quantize 16x8")
    for out in outs:
        if mode not in (None, *out.export.modes):
            choices = " or ".join(out.export.modes)
            raise InputError(f"for {out.path}, --quantize takes {choices}, not {mode}")
        if request.integer_only and not out.export.calibrates:
            raise InputError(f"--integer-only is for .tflite and .onnx files, not for {out.path}")
    for name in request.devices:
        if name not in FOR_EXPORT:
            raise InputError(f"for an export, --device takes {' or '.join(FOR_EXPORT)}, not {name}")
        if not any(has_device(out.route, name) for out in outs):
            raise InputError(f"--device {name} runs .tflite files, and no OUT is one")


def require_rows(request: Request, case: Case, outs: Sequence[Out], checker: Checker) -> None:
    """Raise InputError unless the user's rows can tell whether a quantized file is fit."""
    flag = f"--quantize {request.quantize}"
    needed = request.accuracy.rows_needed
    if needed is None:
        raise InputError(
            f"no number of rows can show that a file from {flag} agrees on all that will come; "
            "give --min-agreement below 100%, such as 99.9%"
        )
    calibrated = request.quantize in CALIBRATED and any(out.export.calibrates for out in outs)
    given, unseen = _rows(case, calibrated, checker)
    if unseen >= needed:
        return
    limit = "the default limit" if needed == Limits().rows_needed else "your --min-agreement"
    total = 2 * needed if calibrated else needed
    why = f"{needed} to calibrate on, and {needed} others" if calibrated else f"{needed} rows"
    if not given:
        have = "made-up ones would say nothing, so give --inputs with real ones"
    elif given < total:
        have = f"there {'is' if given == 1 else 'are'} {given}, so give more in --inputs"
    elif calibrated and not case.setup.single_rows and unseen == 0:
        have = f"no row of the {given} can be held out: they are copies, or a single batch"
    else:
        have = f"of the {given}, only {counting(unseen, 'row')} can be used: the rest are copies"
    if not calibrated:
        raise InputError(f"{flag} needs {why} to tell whether the file is within {limit}; {have}")
    raise InputError(
        f"{flag} needs {total} rows: {why} to tell whether the file is within {limit}; {have}"
    )


def can_hold_out(request: Request, case: Case, checker: Checker) -> bool:
    """Return whether half of the user's rows can tell whether a file is fit."""
    _, unseen = _rows(case, True, checker)
    return unseen >= (request.accuracy.rows_needed or 0)


def _rows(case: Case, calibrated: bool, checker: Checker) -> Sequence[int]:
    """Return the number of given rows, and of the unseen ones. Only a worker knows `inputs()`."""
    if case.setup.model_file and not case.setup.inputs:
        return 0, 0
    if case.setup.derives:
        # Only TensorFlow takes a model apart.
        case = case.on(DEFAULT_BACKEND)
    arguments = {"case": exported_case(case).to_json(), "calibrated": calibrated}
    try:
        return list(checker.pool.ask("kconform.worker.check:given_rows", arguments, case.framework))
    except WorkerLost as how:
        raise InputError(f"{case.path}: while it built the model, the worker {how}") from None
