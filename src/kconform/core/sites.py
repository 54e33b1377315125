"""What a known issue can match on: a model's operators and the facts about each.

Generated graphs and built Keras models both describe themselves with these functions, so one
entry serves both.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

Fact = str | int | float | bool
Facts = Mapping[str, Fact]
Shape = Sequence[int | None]


@dataclass(frozen=True)
class Site:
    """One use of an operator in a model."""

    key: str
    op: str
    facts: Facts
    #: The keys of the sites that feed this one.
    producers: tuple[str, ...] = ()


def shapes_agree(one: Shape, other: Shape) -> bool:
    """Return whether two shapes can be the same, where None stands for any size."""
    same_rank = len(one) == len(other)
    return same_rank and all(a == b or None in (a, b) for a, b in zip(one, other, strict=True))


def tensor_facts(dtype: str, operand: Shape, result: Shape) -> dict[str, Fact]:
    """Return the facts about an operator's first operand and first result."""
    return {
        "dtype": dtype,
        "rank": len(operand),
        "result_rank": len(result),
        "dynamic": None in operand,
        "dynamic_length": None in operand[1:2],
        "dynamic_result": None in result,
        "empty_operand": 0 in operand,
        "empty_result": 0 in result,
    }


def has_several_axes(facts: Facts) -> bool:
    """Return whether the operator's `axis` setting, which is kept as text, lists more than one."""
    return ", " in str(facts.get("axis"))


def slice_facts(key: Sequence[Any], shape: Shape, sizes: Sequence[int]) -> dict[str, Fact]:
    """Return the facts about `x[key]`, where x is declared with `shape` and is run with `sizes`."""
    indexed = [part for part in key if part is not None and part is not Ellipsis]
    width = len(shape) - len(indexed)
    split = len(indexed)
    if Ellipsis in key:
        split = sum(part is not None for part in key[: key.index(Ellipsis)])
    axes = [*range(split), *range(split + width, len(shape))]
    pairs = list(zip(indexed, axes, strict=True))
    ranges = [(part, sizes[axis]) for part, axis in pairs if isinstance(part, slice)]
    backward = [(part, size) for part, size in ranges if (part.step or 1) < 0]
    forward = [(part, size) for part, size in ranges if (part.step or 1) > 0]
    return {
        # A generated layer that computes its bounds from a shape overrides this.
        "tensor_bounds": False,
        "integer": len(ranges) < len(pairs),
        "negative_integer": any(isinstance(part, int) and part < 0 for part in indexed),
        "new_axis": None in key,
        "ellipsis": Ellipsis in key,
        "zero_width_ellipsis": Ellipsis in key and width == 0,
        "expanded_rank": len(shape) + key.count(None),
        "indexes_dynamic_axis": any(
            shape[axis] is None and part != slice(None) for part, axis in pairs
        ),
        "strided": any(abs(part.step or 1) > 1 for part, _ in ranges),
        "reversed": bool(backward),
        "crossed_bounds": any(_crossed(part) for part, _ in ranges),
        "empty_range": any(not range(size)[part] for part, size in ranges),
        "empties_axis_of_one": any(size == 1 and not range(1)[part] for part, size in ranges),
        "stop_zero": any(part.stop == 0 for part, _ in forward),
        "forward_out_of_range": any(
            bound is not None and not -size <= bound <= size
            for part, size in forward
            for bound in (part.start, part.stop)
        ),
        "reversed_start_before_first": any(
            part.start is not None and part.start < -size for part, size in backward
        ),
        "reversed_stop_before_first": any(
            part.stop is not None and part.stop < -size for part, size in backward
        ),
        "reversed_from_inside": any(
            part.start not in (None, -1) and part.start < size - 1 for part, size in backward
        ),
        "reversed_start_past_last": any(
            part.start is not None and part.start >= size for part, size in backward
        ),
    }


def _crossed(part: slice) -> bool:
    """Return whether a slice's stop is on the wrong side of its start, with both of one sign."""
    if part.start is None or part.stop is None or (part.start < 0) != (part.stop < 0):
        return False
    return bool((part.stop - part.start) * (part.step or 1) < 0)
