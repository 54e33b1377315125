"""A step: one call of a toolchain. Only what goes wrong in a step can become a finding."""

from __future__ import annotations

import copy
import re
import traceback
from collections.abc import Callable, Hashable, Mapping
from typing import Any, TypeVar

from kconform.core import disk
from kconform.core.finding import Finding, Kind, Stage
from kconform.judge.evidence import NotJudged
from kconform.worker.backend import BACKEND
from kconform.worker.messages import origin, out_of_memory, summarize

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])

#: For each marked step: the variable that holds its result in a reproduction.
VARIABLES: dict[Callable[..., Any], str] = {}


class Breakdown(Exception):
    """A toolchain raised an exception in a step. `finding` describes it."""

    def __init__(self, stage: Stage, error: BaseException) -> None:
        self.traceback = "".join(traceback.format_exception(error))
        error = _unwrapped(error)
        text = f"{summarize(error)} [in {origin(error)}]"
        exception = type(error).__name__
        self.finding = Finding(Kind.ERROR, stage, text, actual=text, exception=exception)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle it without the original error, since it may go to a worker on another back end."""
        return Exception.__new__, (Breakdown,), vars(self)


def _unwrapped(error: BaseException) -> BaseException:
    """Return the error behind any that the back end merely wraps around it."""
    inner = error.__cause__ or error.__context__
    if not inner or not BACKEND.wrappers:
        return error
    message = summarize(error).partition(": ")[2]
    if any(re.match(each, message) for each in BACKEND.wrappers):
        return _unwrapped(inner)
    return error


def gives(variable: str) -> Callable[[F], F]:
    """Mark a function as a step, whose body is copied into reproduction scripts.

    A script assigns its result to `variable`. So each parameter must be named after an earlier
    step's variable, or else take a plain literal.
    """

    def mark(function: F) -> F:
        VARIABLES[function] = variable
        return function

    return mark


def step_key(*values: Any) -> Hashable:
    """Return a cache key that is equal only for equal values of equal types.

    Models and functions are compared by identity.
    """

    def key(value: Any) -> Any:
        if isinstance(value, Mapping):
            return Mapping, step_key(*value.items())
        if isinstance(value, (list, tuple)):
            return type(value), step_key(*value)
        return type(value), value

    return tuple(map(key, values))


def run_step(stage: Stage, function: Callable[..., T], *args: Any) -> T:
    """Call the function, and raise a Breakdown if the toolchain raises."""
    try:
        return function(*args)
    except NotJudged:
        raise
    except (Exception, SystemExit) as error:
        if out_of_memory(error):
            raise MemoryError from None
        disk.require_room(str(error))
        raise Breakdown(stage, error) from None


def once(results: dict[Hashable, Any], key: Hashable, work: Callable[[], T]) -> T:
    """Return `results[key]`, and do the work first if it is missing.

    A Breakdown is kept too, and raised again each time.
    """
    if key not in results:
        try:
            results[key] = work()
        except Breakdown as breakdown:
            results[key] = copy.copy(breakdown)
    if isinstance(results[key], Breakdown):
        # An exception keeps the frames that it passes through alive, and with them whole models.
        raise copy.copy(results[key])
    result: T = results[key]
    return result
