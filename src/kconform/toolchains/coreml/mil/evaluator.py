"""Runs a program. Each op is computed in double precision, then rounded to its declared type."""

from __future__ import annotations

import inspect
from collections import ChainMap
from collections.abc import Mapping, MutableMapping, Sequence
from functools import cache
from typing import Any

import numpy as np

from kconform.core.sites import shapes_agree
from kconform.judge.evidence import Array, NotJudged
from kconform.toolchains.coreml.mil import (
    compression,
    elementwise,
    lists,
    movement,
    reductions,
    resizing,
    windows,
)
from kconform.toolchains.coreml.mil.program import NUMPY, Block, MilOp, Variable
from kconform.toolchains.coreml.mil.semantics import OPS, InvalidProgram, Open, Undocumented

#: Importing these modules enters their ops in `OPS`.
FAMILIES = (compression, elementwise, lists, movement, reductions, resizing, windows)
#: The parameters that take a list of arguments.
_VARIADIC = frozenset({"values", "elem_shape"})
_Scope = MutableMapping[str, Any]


def evaluate(program: Block, feed: Mapping[str, Array]) -> dict[str, Array]:
    """Run a program, and return its outputs by name.

    It raises NotJudged if the result cannot be known from the documentation, and InvalidProgram if
    no runtime could run the program.
    """
    with np.errstate(all="ignore"):
        inputs = [np.asarray(feed[each.name]).astype(each.dtype) for each in program.inputs]
        for variable, value in zip(program.inputs, inputs, strict=True):
            if not _fits(variable, value):
                raise InvalidProgram(f"{variable.name} takes {variable.shape}, not {value.shape}")
        outputs = _run(program, inputs, {})
    return {name: _defined(value) for name, value in zip(program.outputs, outputs, strict=True)}


def _run(block: Block, inputs: Sequence[Any], outer: _Scope) -> list[Any]:
    names = (variable.name for variable in block.inputs)
    scope: _Scope = ChainMap(dict(zip(names, inputs, strict=True)), outer)
    for operation in block.operations:
        results = _apply(operation, scope)
        for variable, value in zip(operation.outputs, results, strict=True):
            scope[variable.name] = _stored(operation, variable, value)
    return [scope[name] for name in block.outputs]


def _apply(operation: MilOp, scope: _Scope) -> Sequence[Any]:
    if operation.type == "const":
        return [Open("a packed constant") if operation.value is None else operation.value]
    given = {
        name: [_defined(scope[item] if isinstance(item, str) else item) for item in items]
        for name, items in operation.inputs.items()
    }
    if operation.type == "cond":
        return _run(operation.blocks[0 if given["pred"][0].all() else 1], [], scope)
    if operation.type == "while_loop":
        test, body = operation.blocks
        state = given["loop_vars"]
        while _defined(_run(test, state, scope)[0]).all():
            state = _run(body, state, scope)
        return state
    if operation.type not in OPS:
        raise NotJudged(f"the evaluator lacks the op {operation.type}")
    if unknown := set(given) - _parameters(operation.type):
        raise NotJudged(f"the evaluator lacks {min(unknown)} of the op {operation.type}")
    arguments = {
        name: [_wide(item) for item in items] if name in _VARIADIC else _wide(items[0])
        for name, items in given.items()
    }
    try:
        results = OPS[operation.type](**arguments)
    except Undocumented as what:
        raise NotJudged(f"undocumented: what the op {operation.type} does {what}") from None
    except InvalidProgram as problem:
        raise InvalidProgram(f"{operation.type}: {problem}") from None
    return results if isinstance(results, list) else [results]


@cache
def _parameters(op_type: str) -> frozenset[str]:
    return frozenset(inspect.signature(OPS[op_type]).parameters)


def _defined(value: Any) -> Any:
    """Return the value, or raise NotJudged if the documentation leaves it open."""
    if isinstance(value, Open):
        raise NotJudged(f"undocumented: {value.why}")
    return value


def _wide(value: Any) -> Any:
    """Return an argument as the ops take it: floats as float64, integers as int64, text as str."""
    if not isinstance(value, np.ndarray) or value.dtype.kind == "b":
        return value
    if value.dtype.kind == "U":
        return value.tolist()
    return value.astype(np.float64 if value.dtype.kind == "f" else np.int64)


def _stored(operation: MilOp, variable: Variable, value: Any) -> Any:
    """Return an op's result in its declared dtype. Raise NotJudged if it does not fit its type."""
    if isinstance(value, Open) or variable.dtype not in NUMPY or operation.type == "const":
        return value
    exact = np.asarray(value)
    rounded = exact.astype(variable.dtype)
    if rounded.dtype.kind in "iu" and not np.array_equal(rounded, exact):
        raise NotJudged(
            f"undocumented: what the op {operation.type} does with a result "
            f"that {variable.dtype} cannot hold"
        )
    # MIL writes some scalars as vectors of one element, and the reverse.
    if rounded.size == 1 and variable.shape in ((), (1,)) and rounded.ndim <= 1:
        return rounded.reshape([1] * len(variable.shape or ()))
    if not _fits(variable, rounded):
        raise NotJudged(
            f"the op {operation.type} is declared to give the shape {variable.shape}, "
            f"but by its documentation gives {rounded.shape}"
        )
    return rounded


def _fits(variable: Variable, value: Array) -> bool:
    return variable.shape is None or shapes_agree(variable.shape, value.shape)
