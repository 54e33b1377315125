"""Asks a worker what a user's layer returns, so that the answer comes from the run's Keras."""

from __future__ import annotations

import atexit
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache

import msgspec

from kconform.core.backend import DEFAULT_BACKEND
from kconform.core.case import Case
from kconform.core.errors import WorkerLost
from kconform.core.paths import project_folders
from kconform.core.route import Conditions
from kconform.generation.graph import Node
from kconform.generation.graph.render import with_imports
from kconform.generation.keras2.translation import Release, Untranslatable, translated
from kconform.processes.pool import Pool
from kconform.processes.probe import probe


@dataclass(frozen=True)
class Output:
    #: The keys and positions that lead to it in what the layer returns.
    path: tuple[str | int, ...]
    dtype: str
    #: The shape as Keras declares it, and as it is in each of the two runs.
    declared: tuple[int | None, ...]
    first: tuple[int, ...]
    second: tuple[int, ...]


@dataclass(frozen=True)
class Question:
    """A layer and an input for it, as a worker needs them to find the layer's outputs."""

    #: Defines `layer()` and `given()`, for Keras 3.
    source: str
    #: The input's declared shape, and its sizes in a second run.
    shape: tuple[int | None, ...]
    second: tuple[int, ...]

    @classmethod
    def about(cls, node: Node, values: str) -> Question:
        [x] = node.operands
        dtype = "object" if x.dtype == "string" else f'"{x.dtype}"'
        body = (
            f"{node.definitions}\n\n"
            f"def layer():\n    return {node.layer}({', '.join(node.arguments)})\n\n\n"
            f"def given():\n    return {values}.astype({dtype})\n"
        )
        return cls(with_imports(body), x.shape, tuple(dim.second for dim in x.dims))


#: A layer's outputs, or the words with which Keras refused it.
Answer = tuple[Output, ...] | str
#: Set by a test that has `conforms`, so that its own workers answer.
ANSWERER: ContextVar[Callable[[Question], Answer] | None] = ContextVar("ANSWERER", default=None)


def outputs_of(question: Question) -> Answer:
    answerer = ANSWERER.get()
    return answerer(question) if answerer else ask(_own_pool(), question)


def ask(
    pool: Pool, question: Question, keras_2: Release | None = None, backend: str = DEFAULT_BACKEND
) -> Answer:
    try:
        source = translated(question.source, keras_2) if keras_2 else question.source
        case = Case("your layer", source, keras=2 if keras_2 else 3).on(backend)
        arguments = {"case": case.to_json(), "shape": question.shape, "second": question.second}
        pool.start(case.framework)
        answer = pool.ask("kconform.worker.layer_outputs:outputs_of", arguments, case.framework)
    except Untranslatable as why:
        return str(why)
    except WorkerLost as how:
        return f"the worker {how}"
    return answer if isinstance(answer, str) else msgspec.convert(answer, tuple[Output, ...])


@cache
def _own_pool() -> Pool:
    """Return workers for draws outside a test that has `conforms`, as with `.example()`."""
    pool = Pool(probe(), Conditions(import_folders=project_folders()))
    atexit.register(pool.close)
    return pool
