"""Remedies for loops, branches and state. A loop stays a loop."""

from __future__ import annotations

from typing import Any

from kconform.remedies.barriers import copied
from kconform.remedies.constants import constant
from kconform.remedies.replay import OldOp
from kconform.remedies.rules import rewrites
from kconform.remedies.trace import IFS, LOOPS, bodies, handed_on, source


@rewrites("plain_loop_test", *LOOPS)
def plain_loop(node: OldOp, *operands: Any) -> Any:
    return node.replay.loop(node.op, operands, plain=True)


@rewrites("copy_carried_values", *LOOPS)
def copying_loop(node: OldOp, *operands: Any) -> Any:
    places = handed_on(node.op)

    def at_the_end(place: int, value: Any) -> Any:
        return copied(value, place) if place in places else value

    return node.replay.loop(node.op, operands, at_the_end=at_the_end) if places else None


@rewrites("fixed_branches", *IFS)
def taken_branch(node: OldOp, test: Any, *operands: Any) -> Any:
    if (holds := constant(test)) is None or holds.ndim:
        return None
    return node.replay.run(bodies(node.op)[0 if holds else 1], operands)


@rewrites("fixed_branches", *LOOPS)
def idle_loop(node: OldOp, *operands: Any) -> Any:
    (test,) = node.replay.run(bodies(node.op)[0], operands)
    parts = source(test).op.inputs if source(test).op.type == "LogicalAnd" else [test]
    never = any((holds := constant(part)) is not None and not holds.any() for part in parts)
    return list(operands) if never else None


@rewrites("no_seed_updates", "AssignVariableOp")
def seed_update(node: OldOp, variable: Any, value: Any) -> Any:
    return [] if "seed" in getattr(variable, "name", "") else None
