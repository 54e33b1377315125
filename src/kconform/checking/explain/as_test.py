"""Rewrites a reproduction as a pytest test, which like the script needs no kconform."""

from __future__ import annotations

import ast
import re

from kconform.checking.explain.script_endings import CANNOT_TELL
from kconform.core.source import Edit, edited, end_of, start_of


def as_test(script: str, name: str) -> str:
    """Return the script with its main part as the test `name`, and its exit as an assertion."""
    module = ast.parse(script)
    docstring, main = module.body[0], module.body[-1]
    assert isinstance(main, ast.If), "a script ends with its main part"
    edits: list[Edit] = [
        (start_of(docstring), end_of(docstring), '"""It fails while the fault is there."""'),
        (start_of(main), end_of(main.test), f"def {test_name(name)}()"),
    ]
    for node in ast.walk(main):
        match node:
            case ast.Raise(exc=ast.Call(func=ast.Name(id="SystemExit"), args=[status])):
                edits.append((start_of(node), end_of(node), _in_place_of_exit(script, status)))
    return edited(script, edits)


def test_name(name: str) -> str:
    return "test_" + re.sub(r"\W", "_", name)


def _in_place_of_exit(script: str, status: ast.expr) -> str:
    if isinstance(status, ast.Constant) and status.value == CANNOT_TELL:
        return 'import pytest; pytest.skip("this machine cannot tell")'
    assert isinstance(status, ast.Call), "a script exits with int(wrong)"
    wrong = status.args[0]
    match wrong:
        case ast.UnaryOp(op=ast.Not(), operand=right):
            return f"assert {ast.get_source_segment(script, right)}"
        case ast.Compare(left=actual, ops=[ast.NotEq()], comparators=[expected]):
            sides = (ast.get_source_segment(script, side) for side in (actual, expected))
            return "assert {} == {}".format(*sides)
    return f"assert not ({ast.get_source_segment(script, wrong)})"
