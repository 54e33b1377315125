"""Checks a model from Python. docs/checking.md describes it."""

from __future__ import annotations

import io
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from rich.console import Console

from kconform.checking.explain.explainer import Policy
from kconform.core.errors import InputError
from kconform.core.finding import Kind
from kconform.core.result import Status
from kconform.core.route import Conditions
from kconform.core.source import Prelude
from kconform.own_model.check_model import ModelCheck, Request, check_model
from kconform.own_model.terminal import show
from kconform.processes.supervisor import scratch_folder

StrPath = str | os.PathLike[str]


@dataclass(frozen=True)
class Finding:
    route: str
    device: str
    kind: str
    detail: str
    #: The id of the known issue that it is, if any.
    known: str | None


@dataclass(frozen=True)
class Report:
    #: True if something was judged and nothing was found.
    conforms: bool
    findings: tuple[Finding, ...]
    #: For each "route/device": pass, fail, inconclusive or skipped.
    statuses: Mapping[str, str]
    _text: str = field(repr=False)

    def __bool__(self) -> bool:
        return self.conforms

    def __str__(self) -> str:
        return self._text


def check(
    model: Any,
    *,
    inputs: Mapping[str, ArrayLike] | ArrayLike | StrPath | None = None,
    routes: Iterable[str] = (),
    devices: Iterable[str] = (),
    against: StrPath | None = None,
    ignore: Iterable[str] = (),
    shapes: Mapping[str, Sequence[int | None]] | None = None,
    custom: Iterable[StrPath] = (),
    allow_code: bool = False,
    random_weights: bool = False,
    python: StrPath | None = None,
    timeout: float = Conditions.timeout,
    report_dir: StrPath | None = None,
) -> Report:
    """Convert a Keras model, or the one at a path, and compare the results with Keras.

    The arguments are those of `kconform check`. Raises InputError if one is unusable.
    """
    if not timeout > 0:
        raise InputError(f"timeout must be a positive number of seconds, not {timeout!r}")
    with scratch_folder() as folder:
        modules = _words(custom)
        if not isinstance(model, (str, os.PathLike)):
            modules += _definitions(model, folder)
            # It is the caller's own object, so its code is trusted already.
            model, allow_code = _saved(model, folder), True
        request = Request(
            model=os.fspath(model),
            routes=_words(routes),
            devices=_words(devices),
            inputs=_inputs(inputs, folder),
            against=None if against is None else Path(against),
            shapes=tuple((name, tuple(sizes)) for name, sizes in (shapes or {}).items()),
            custom=modules,
            ignore=[_kind(word) for word in _words(ignore)],
            allow_code=allow_code,
            random_weights=random_weights,
            conditions=Conditions(timeout),
            policy=Policy(private=True),
            python=None if python is None else os.fspath(python),
            report_dir=None if report_dir is None else Path(report_dir),
        )
        return _report(check_model(request))


def _words(items: Iterable[StrPath]) -> list[str]:
    return [os.fspath(each) for each in ([items] if isinstance(items, (str, Path)) else items)]


def _kind(word: str) -> Kind:
    if word not in list(Kind):
        raise InputError(f"unknown kind {word!r}; choose from {', '.join(Kind)}")
    return Kind(word)


def _definitions(model: Any, folder: Path) -> list[str]:
    """A module with the model's own classes and activations. Workers do not import the caller's."""
    if not hasattr(model, "_flatten_layers"):
        raise InputError(f"expected a Keras model or a path, not {type(model).__name__}")
    layers = list(model._flatten_layers())
    functions = [
        getattr(layer, name, None) for layer in layers for name in ("activation", "function")
    ]
    prelude = Prelude()
    things: list[Any] = [*map(type, layers), *filter(callable, functions)]
    for thing in things:
        named = getattr(thing, "__name__", "<lambda>") != "<lambda>"
        if named and thing.__module__.split(".")[0] not in ("keras", "tf_keras", "tensorflow"):
            try:
                prelude.define(thing)
            except (OSError, TypeError):
                raise InputError(
                    f"cannot find the source of {thing.__name__}; define it in a .py file"
                ) from None
    if not prelude.definitions:
        return []
    path = folder / "kconform_definitions.py"
    path.write_text("\n\n".join([*prelude.imports, *prelude.definitions]) + "\n", encoding="utf-8")
    return [str(path)]


def _saved(model: Any, folder: Path) -> Path:
    try:
        model.save(str(folder / "model.keras"))
    except Exception as error:
        raise InputError(
            f"a model reaches the workers as a .keras file, and saving it raised {error!r}; "
            "give the path of a .py file that builds it"
        ) from error
    return folder / "model.keras"


def _inputs(inputs: Any, folder: Path) -> Path | None:
    if inputs is None or isinstance(inputs, (str, os.PathLike)):
        return None if inputs is None else Path(inputs)
    named = inputs if isinstance(inputs, Mapping) else {"arr_0": inputs}
    try:
        arrays: Any = {name: np.asarray(value) for name, value in named.items()}
    except ValueError:
        raise InputError("give several inputs as a dict of arrays, keyed by input name") from None
    np.savez(folder / "inputs.npz", **arrays)
    return folder / "inputs.npz"


def _report(checked: ModelCheck) -> Report:
    text = io.StringIO()
    show(checked, Console(file=text, highlight=False, markup=False, emoji=False))
    judged = checked.status is not Status.INCONCLUSIVE
    return Report(
        checked.status is Status.PASS,
        tuple(
            Finding(result.route, result.device, f.kind.value, f.detail, f.known)
            for result in checked.results
            for f in result.verdict.findings
        ),
        {f"{r.route}/{r.device}": r.verdict.status.value for r in checked.results},
        text.getvalue() + "\nnothing could be judged\n" * (not judged),
    )
