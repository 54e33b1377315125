"""Runs a long loop in blocks, so that it collects its steps in time linear in their number.

Once tensor lists are replaced by concatenation, each trip copies all that the loop has collected.
So an inner loop collects a few steps, and the loop around it a few of those blocks.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import partial
from typing import Any

from kconform.remedies.constants import constant
from kconform.remedies.replay import OldOp
from kconform.remedies.trace import bodies, source

#: How many trips a block has at each level, outermost first. A step is copied about 30 times.
_SPANS = (512, 16)


def fills_in_order(loop: Any, place: int) -> bool:
    """Return whether trip k writes element k of this new list, which is then only stacked."""
    test, body = bodies(loop)
    if source(loop.inputs[place]).op.type != "TensorListReserve" or _readers(test.inputs[place]):
        return False
    write = source(body.outputs[place]).op
    if write.type != "TensorListSetItem" or _readers(body.inputs[place]) != [write]:
        return False
    stacked = all(op.type == "TensorListStack" for op in _readers(loop.outputs[place]))
    return stacked and not _readers(write.outputs[0]) and _counts_trips(loop, write.inputs[1])


def in_blocks(node: OldOp, operands: Sequence[Any], lists: Collection[int]) -> list[Any]:
    """Run the loop as nested loops, and return its results.

    `lists` holds the positions of the operands that collect steps. They must have the methods
    `emptied` and `followed_by`.
    """

    def loop(spans: Sequence[int], start: Sequence[Any], until: Any = None) -> list[Any]:
        trip = partial(block, spans) if spans else None
        return node.replay.loop(node.op, start, plain=True, until=until, trip=trip)

    def block(spans: Sequence[int], state: Sequence[Any]) -> list[Any]:
        start = [each.emptied() if i in lists else each for i, each in enumerate(state)]
        ends = loop(spans[1:], start, state[0] + spans[0])
        return [state[i].followed_by(end) if i in lists else end for i, end in enumerate(ends)]

    return loop(_SPANS, operands)


def _readers(tensor: Any) -> list[Any]:
    """Return the ops that take a tensor or its plain copies."""
    return [
        reader
        for op in tensor.consumers()
        for reader in (_readers(op.outputs[0]) if op.type == "Identity" else [op])
    ]


def _counts_trips(loop: Any, index: Any) -> bool:
    """Return whether `index` is a loop variable that starts at 0 and goes up by 1 in each trip."""
    body = bodies(loop)[1]
    for first, given, end in zip(loop.inputs, body.inputs, body.outputs, strict=True):
        if given is source(index) and (step := source(end).op).type == "AddV2":
            goes_up = source(step.inputs[0]) is given and constant(step.inputs[1]) == 1
            return bool(goes_up and constant(first) == 0)
    return False
