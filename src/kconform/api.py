"""Checks or exports a model from Python. See docs/checking.md and docs/exporting.md."""

from __future__ import annotations

import io
import math
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from numbers import Integral, Real
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from rich.console import Console

from kconform.checking.explain.explainer import Policy
from kconform.core.backend import DEFAULT_BACKEND, split_route
from kconform.core.errors import InputError
from kconform.core.finding import Kind
from kconform.core.fitness import Limits
from kconform.core.options import MODES
from kconform.core.result import Result, Status
from kconform.core.route import Conditions
from kconform.own_model import export_terminal, live, terminal
from kconform.own_model.check_model import check_model
from kconform.own_model.export_model import export_model
from kconform.own_model.forms import FileForm
from kconform.own_model.progress import Watcher
from kconform.own_model.request import Request
from kconform.processes.supervisor import scratch_folder

StrPath = str | os.PathLike[str]
Inputs = Mapping[str, ArrayLike] | ArrayLike | StrPath | None


@dataclass(frozen=True)
class Finding:
    route: str
    device: str
    kind: str
    detail: str
    #: The id of the known issue that it is, if any.
    known: str | None
    #: Whether it shows only on an input that the search of the domain has found.
    searched: bool = False


@dataclass(frozen=True)
class Report:
    #: True if something was judged and nothing was found beyond the baseline, if there is one. For
    #: an export, True if every file was written.
    conforms: bool
    findings: tuple[Finding, ...]
    #: For each "route/device": pass, fail, inconclusive or skipped.
    statuses: Mapping[str, str]
    _text: str = field(repr=False)
    #: The files that an export wrote.
    written: tuple[Path, ...] = ()
    #: With a baseline, as text: the findings that it lacks, and (`fixed`) those in it that no
    #: longer show.
    new: tuple[str, ...] = ()
    fixed: tuple[str, ...] = ()
    #: The back end that gave the reference.
    backend: str = DEFAULT_BACKEND

    def __bool__(self) -> bool:
        return self.conforms

    def __str__(self) -> str:
        return self._text


def check(
    model: Any,
    *,
    backend: str | None = None,
    inputs: Inputs = None,
    routes: Iterable[str] = (),
    devices: Iterable[str] = (),
    software_gpu: bool = False,
    against: StrPath | None = None,
    ignore: Iterable[str] = (),
    baseline: StrPath | None = None,
    update_baseline: bool = False,
    shapes: Mapping[str, Sequence[int | None]] | None = None,
    ranges: Mapping[str, tuple[float, float]] | None = None,
    custom: Iterable[StrPath] = (),
    allow_code: bool = False,
    random_weights: bool = False,
    atol: float | None = None,
    rtol: float | None = None,
    quantize: str | None = None,
    min_agreement: float | None = None,
    max_error: float | None = None,
    opset: int | None = None,
    known: Iterable[StrPath] = (),
    python: StrPath | None = None,
    timeout: float = Conditions.timeout,
    report_dir: StrPath | None = None,
    bundle: StrPath | None = None,
    include_data: bool = False,
) -> Report:
    """Convert a Keras model, or the one at a path, and compare the results with Keras.

    The arguments are those of `kconform check`. Raises InputError if one is unusable.
    """
    given = SimpleNamespace(**locals())
    with scratch_folder() as folder:
        request = replace(
            _request(given, folder),
            routes=_words(routes),
            devices=_words(devices),
            software_gpu=software_gpu,
            against=None if against is None else Path(against),
            ignore=[_kind(word) for word in _words(ignore)],
            baseline=None if baseline is None else Path(baseline),
            update_baseline=update_baseline,
        )
        checked = check_model(request, Watcher())
    report = _report(checked.status, checked.results, partial(terminal.show, checked))
    report = replace(report, backend=checked.backend)
    if comparison := checked.comparison:
        return replace(
            report, new=tuple(comparison.failures), fixed=tuple(map(str, comparison.fixed))
        )
    return report


def export(
    model: Any,
    *outs: StrPath,
    backend: str | None = None,
    inputs: Inputs = None,
    shapes: Mapping[str, Sequence[int | None]] | None = None,
    ranges: Mapping[str, tuple[float, float]] | None = None,
    from_: Iterable[str] = (),
    until: Iterable[str] = (),
    explicit_state: bool = False,
    integer_only: bool = False,
    devices: Iterable[str] = (),
    custom: Iterable[StrPath] = (),
    allow_code: bool = False,
    random_weights: bool = False,
    atol: float | None = None,
    rtol: float | None = None,
    quantize: str | None = None,
    min_agreement: float | None = None,
    max_error: float | None = None,
    opset: int | None = None,
    known: Iterable[StrPath] = (),
    python: StrPath | None = None,
    timeout: float = Conditions.timeout,
    report_dir: StrPath | None = None,
    bundle: StrPath | None = None,
    include_data: bool = False,
) -> Report:
    """Write each of `outs`, in the format of its extension, if the converted model conforms.

    The arguments are those of `kconform export`. Raises InputError if one is unusable.
    """
    given = SimpleNamespace(**locals())
    if others := [out for out in outs if not isinstance(out, (str, os.PathLike))]:
        raise InputError(f"give each file to write as a path of its own, not {others[0]!r}")
    form = FileForm(tuple(_words(from_)), tuple(_words(until)), explicit_state)
    with scratch_folder() as folder:
        request = replace(
            _request(given, folder), integer_only=integer_only, devices=_words(devices)
        )
        done = export_model(request, list(map(Path, outs)), Watcher(), form)
    results = [file.result for file in done.files]
    report = _report(done.status, results, partial(export_terminal.show, done))
    written = tuple(file.out.path for file in done.files if file.size is not None)
    return replace(report, written=written, backend=done.backend)


def _request(given: SimpleNamespace, folder: Path) -> Request:
    """Return a request made from the arguments that `check` and `export` have in common."""
    if not (isinstance(given.timeout, Real) and float(given.timeout) > 0):
        raise InputError(f"timeout must be a positive number of seconds, not {given.timeout!r}")
    for name, value in (("atol", given.atol), ("rtol", given.rtol)):
        if value is not None and not (isinstance(value, Real) and 0 <= float(value) < math.inf):
            raise InputError(f"{name} must be a number of 0 or more, not {value!r}")
    shares = {"min_agreement": given.min_agreement, "max_error": given.max_error}
    for name, value in shares.items():
        if value is not None and not (isinstance(value, Real) and 0 <= float(value) <= 1):
            raise InputError(f"{name} must be a number from 0 to 1, not {value!r}")
    if given.quantize not in (None, *MODES):
        raise InputError(f"quantize must be one of {', '.join(MODES)}, not {given.quantize!r}")
    if given.opset is not None and not (isinstance(given.opset, int) and given.opset > 0):
        raise InputError(f"opset must be a whole number of 1 or more, not {given.opset!r}")
    model = given.model
    modules = _words(given.custom)
    is_live = not isinstance(model, (str, os.PathLike))
    if is_live:
        modules += live.definitions(model, folder)
    return Request(
        model=os.fspath(live.saved(model, folder) if is_live else model),
        conditions=Conditions(float(given.timeout)),
        backend=given.backend or (live.backend_of(model) if is_live else None),
        inputs=_inputs(given.inputs, folder),
        shapes=tuple((name, tuple(sizes)) for name, sizes in (given.shapes or {}).items()),
        ranges=tuple(_range(*each) for each in (given.ranges or {}).items()),
        custom=modules,
        # The code of the caller's own object is trusted already.
        allow_code=given.allow_code or is_live,
        random_weights=given.random_weights,
        atol=None if given.atol is None else float(given.atol),
        rtol=None if given.rtol is None else float(given.rtol),
        quantize=given.quantize,
        accuracy=Limits(**{name: float(v) for name, v in shares.items() if v is not None}),
        options={"opset": given.opset},
        known=list(map(Path, _words(given.known))),
        python=None if given.python is None else os.fspath(given.python),
        report_dir=None if given.report_dir is None else Path(given.report_dir),
        bundle=None if given.bundle is None else Path(given.bundle),
        policy=Policy(private=not given.include_data),
        live=model if is_live else None,
    )


def _range(name: str, ends: Any) -> tuple[str, float, float]:
    numbers = list(ends) if isinstance(ends, (tuple, list, np.ndarray)) else []
    if len(numbers) == 2 and all(isinstance(number, Real) for number in numbers):
        low, high = (int(n) if isinstance(n, Integral) else float(n) for n in numbers)
        if -math.inf < low <= high < math.inf:
            return name, low, high
    raise InputError(
        f"ranges must give {name!r} two finite numbers, the lesser first, not {ends!r}"
    )


def _words(items: Iterable[StrPath]) -> list[str]:
    """Return the items as a list of strings. A lone string or path counts as one item."""
    if isinstance(items, (str, os.PathLike)):
        return [os.fspath(items)]
    return [os.fspath(each) for each in items]


def _kind(word: str) -> Kind:
    if word not in list(Kind):
        raise InputError(f"unknown kind {word!r}; choose from {', '.join(Kind)}")
    return Kind(word)


def _inputs(inputs: Any, folder: Path) -> Path | None:
    """Return the path of the inputs. Arrays are first saved to a file in `folder`."""
    if inputs is None:
        return None
    if isinstance(inputs, (str, os.PathLike)):
        return Path(inputs)
    named = inputs if isinstance(inputs, Mapping) else {"arr_0": inputs}
    if isinstance(inputs, tuple) and all(hasattr(each, "shape") for each in inputs):
        named = {f"arr_{number}": each for number, each in enumerate(inputs)}
    try:
        arrays: Any = {name: np.asarray(value) for name, value in named.items()}
    except ValueError:
        raise InputError("give several inputs as a dict of arrays, keyed by input name") from None
    np.savez(folder / "inputs.npz", **arrays)
    return folder / "inputs.npz"


def _report(status: Status, results: Sequence[Result], show: Callable[[Console], None]) -> Report:
    text = io.StringIO()
    show(Console(file=text, highlight=False, markup=False, emoji=False))
    if status is Status.INCONCLUSIVE:
        text.write("\nnothing could be judged\n")
    places = [((split_route(each.route)[1], each.device), each.verdict) for each in results]
    return Report(
        status is Status.PASS,
        tuple(
            Finding(*place, f.kind.value, f.text, f.known, f.searched)
            for place, verdict in places
            for f in verdict.findings
        ),
        {"/".join(place): verdict.status.value for place, verdict in places},
        text.getvalue(),
    )
