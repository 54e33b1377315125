"""Works out, without a run, what kind of values each tensor of a trace can hold.

An export leaves a remedy out if this shows that its fault cannot occur. So in doubt, a tensor is
taken to hold more kinds of values.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any

import numpy as np
import tensorflow as tf

from kconform.core.sites import Fact
from kconform.remedies.trace import LOOPS, bodies, needed

#: The facts that come from here.
FACTS = frozenset({"fed", "size", "sign", "finite"})
#: Beside a number of this size, the epsilons that runtimes add are lost in rounding.
_CLEAR_OF_ZERO = np.float32(1e-6)
_EXACT_IN_FLOATS = 2**24


class Size(IntEnum):
    #: A count, a weight or a bounded function. A float32 holds such an integer exactly.
    SMALL = 0
    #: Like the model's inputs.
    LARGE = 1
    #: Up to the largest float.
    HUGE = 2


class Sign(IntEnum):
    POSITIVE = 0
    NONNEGATIVE = 1
    ANY = 2


class Nonfinite(IntEnum):
    NEVER = 0
    #: Only where an input is not finite. It is not followed past a layer that mixes a row's
    #: elements, since no later op could mend that.
    AS_GIVEN = 1
    COMPUTED = 2


@dataclass(frozen=True)
class Reach:
    """The values that a tensor can hold. In each field, a greater value includes the lesser."""

    #: Whether it depends on the model's inputs or its state.
    fed: bool = False
    size: Size = Size.SMALL
    sign: Sign = Sign.POSITIVE
    nonfinite: Nonfinite = Nonfinite.NEVER

    def facts(self) -> dict[str, Fact]:
        words = {"size": self.size.name.lower(), "sign": self.sign.name.lower()}
        return {"fed": self.fed, "finite": not self.nonfinite, **words}


def joined(reaches: Iterable[Reach]) -> Reach:
    """Return the narrowest reach that includes all of these."""
    fields = zip(*(vars(each).values() for each in (Reach(), *reaches)), strict=True)
    return Reach(*map(max, fields))


#: These give some of their first operand's elements.
_MOVES = {"Identity", "StopGradient", "Reshape", "ExpandDims", "Squeeze", "Transpose", "Tile"}
_MOVES |= {"StridedSlice", "Slice", "GatherV2", "GatherNd", "BroadcastTo", "Max", "Min", "Mean"}
_MOVES |= {"ResourceGather", "EnsureShape", "Unpack"}
_COUNTS = {"Shape", "ShapeN", "Size", "Rank", "ArgMax", "ArgMin", "Where", "ZerosLike", "OnesLike"}
_PRODUCTS = {"MatMul", "BatchMatMulV2", "BatchMatMulV3", "Einsum", "DepthwiseConv2dNative"}
_PRODUCTS |= {"Conv2D", "Conv3D", "Conv2DBackpropInput", "Conv3DBackpropInputV2"}
_BOUNDED = {"Sigmoid", "Tanh", "Softmax", "Softsign", "Relu6", "Erf", "Erfc", "Sin", "Cos"}
_NONNEGATIVE = {"Square", "SquaredDifference", "Abs", "Relu", "Relu6", "Sigmoid", "Softmax"}
_NONNEGATIVE |= {"Softplus", "Exp", "Sqrt", "Rsqrt"}
#: Of operands that are not negative, these give a result that is not.
_KEEP_SIGN = {"Mul", "RealDiv", "FloorDiv", "FloorMod", "Sum", "Prod", "Cast", "Minimum", "Range"}
_KEEP_SIGN |= {"Pack", "ConcatV2", "AddV2", "Add", "AddN"}
_GROW_FAST = {"Exp", "Expm1", "Sinh", "Cosh", "Prod", "Cumprod", "Pow", "Tan", "Lgamma"}
#: For each op with a pole at zero: the operand that meets it.
_POLES = {"RealDiv": 1, "Div": 1, "FloorDiv": 1, "FloorMod": 1, "Mod": 1, "Xdivy": 1, "Xlogy": 1}
_POLES |= {"Reciprocal": 0, "Inv": 0, "Rsqrt": 0, "Log": 0, "Digamma": 0}
_THRESHOLDS = ("Greater", "Less", "Equal", "NotEqual", "NonMaxSuppression", "CombinedNonMax")
#: These are NaN for some operands, whatever their sign.
_PARTIAL = {"Asin", "Acos", "Acosh", "Atanh", "Cholesky", "MatrixInverse", "Ndtri", "Erfinv"}


def reaches_in(function: Any) -> dict[Any, Reach]:
    """Return for each op, in loops and branches too, what its operands can hold together."""
    graph = function.graph
    found: dict[Any, Reach] = {}
    captured = {id(tensor) for tensor in graph.internal_captures}
    given = [
        Reach(_is_written(tensor), sign=Sign.ANY) if id(tensor) in captured else _input(tensor)
        for tensor in graph.inputs
    ]
    _results(graph, given, found)
    return found


def zero_matters(tensor: Any) -> bool:
    """Return whether some later op tells this tensor's small positive numbers from zero."""
    waiting = [tensor]
    seen: set[Any] = set()
    while waiting:
        current = waiting.pop()
        for op in set(current.consumers()) - seen:
            if op.type in _MOVES or op.type in ("Mul", "Sum", "ConcatV2", "Pack", "Split"):
                seen.add(op)
                waiting += op.outputs
            elif _tells_from_zero(op, current):
                return True
    return False


def _tells_from_zero(op: Any, operand: Any) -> bool:
    if op.type in _POLES:
        return op.inputs[_POLES[op.type]] is operand
    return op.type.startswith(_THRESHOLDS) and any(map(_is_zero, op.inputs))


def _is_zero(tensor: Any) -> bool:
    value = tf.get_static_value(tensor) if tensor.dtype.is_floating else None
    return value is not None and not np.any(value)


def _input(tensor: Any) -> Reach:
    nonfinite = Nonfinite.AS_GIVEN if tensor.dtype.is_floating else Nonfinite.NEVER
    return _as_typed(Reach(True, Size.LARGE, Sign.ANY, nonfinite), tensor.dtype)


def _is_written(variable: Any) -> bool:
    ops = variable.consumers()
    inner = (op for outer in ops for body in bodies(outer) for op in body.get_operations())
    return any(op.type.startswith(("Assign", "ResourceScatter")) for op in (*ops, *inner))


def _results(graph: Any, given: Sequence[Reach], found: dict[Any, Reach]) -> list[Reach]:
    known = {id(tensor): reach for tensor, reach in zip(graph.inputs, given, strict=False)}
    for op in needed(graph, graph.outputs):
        operands = [known[id(tensor)] for tensor in op.inputs]
        found[op] = joined([*operands, found.get(op, Reach())])
        if op.outputs and id(op.outputs[0]) in known:
            continue
        results = _through_bodies(op, operands, found) if bodies(op) else None
        for place, tensor in enumerate(op.outputs):
            reach = results[place] if results else _result(op, operands)
            known[id(tensor)] = _as_typed(reach, tensor.dtype)
    return [known[id(tensor)] for tensor in graph.outputs]


def _through_bodies(op: Any, operands: list[Reach], found: dict[Any, Reach]) -> list[Reach]:
    if op.type in LOOPS:
        test, body = bodies(op)
        before: list[Reach] = []
        while operands != before:
            before, after = operands, _results(body, operands, found)
            operands = list(map(joined, zip(before, after, strict=True)))
        choice = _results(test, operands, found)
        results = operands
    else:
        # A branch's first operand chooses it. A call has no such operand.
        skipped = len(operands) - len(bodies(op)[0].inputs)
        each = [_results(body, operands[skipped:], found) for body in bodies(op)]
        choice = operands[:skipped]
        results = list(map(joined, zip(*each, strict=True)))
    return [replace(reach, fed=reach.fed or joined(choice).fed) for reach in results]


def _as_typed(reach: Reach, dtype: Any) -> Reach:
    if dtype.is_bool:
        return Reach(reach.fed, sign=Sign.NONNEGATIVE)
    if dtype.is_integer:
        return replace(reach, size=min(reach.size, Size.LARGE), nonfinite=Nonfinite.NEVER)
    return reach


def _result(op: Any, operands: Sequence[Reach]) -> Reach:
    both = joined(operands)
    if op.type == "Const":
        return _constant(tf.get_static_value(op.outputs[0]))
    if op.type == "ReadVariableOp" and both.fed:
        return Reach(True, Size.LARGE, Sign.ANY, Nonfinite.AS_GIVEN)
    if op.type in _MOVES:
        return replace(operands[0], fed=both.fed)
    if op.type in _COUNTS:
        return Reach(both.fed, sign=Sign.NONNEGATIVE)
    if not both.fed:
        # Such as the factor of a batch normalization. If it is not finite, any sample shows that.
        return replace(both, sign=_sign(op, operands))
    at_a_pole = op.type in _POLES and operands[_POLES[op.type]].sign is not Sign.POSITIVE
    size = _size(op, operands, at_a_pole)
    undefined = op.type in _PARTIAL or (op.type in ("Sqrt", "Log1p") and both.sign is Sign.ANY)
    if at_a_pole or undefined or (size is Size.HUGE and op.type in _GROW_FAST):
        nonfinite = Nonfinite.COMPUTED
    elif op.type in _PRODUCTS and both.nonfinite is Nonfinite.AS_GIVEN:
        nonfinite = Nonfinite.NEVER
    else:
        nonfinite = both.nonfinite
    return Reach(both.fed, size, _sign(op, operands), nonfinite)


def _constant(value: Any) -> Reach:
    numbers = np.asarray(value)
    if numbers.dtype.kind not in "iuf" or not numbers.size:
        return Reach(sign=Sign.ANY)
    least, greatest = numbers.min(), numbers.max()
    if least >= _CLEAR_OF_ZERO:
        sign = Sign.POSITIVE
    elif least >= 0:
        sign = Sign.NONNEGATIVE
    else:
        sign = Sign.ANY
    size = Size.SMALL if least >= -_EXACT_IN_FLOATS and greatest <= _EXACT_IN_FLOATS else Size.LARGE
    finite = np.isfinite([least, greatest]).all()
    return Reach(False, size, sign, Nonfinite.NEVER if finite else Nonfinite.COMPUTED)


def _is_square(op: Any) -> bool:
    if op.type == "Pow":
        return bool(np.all(tf.get_static_value(op.inputs[1]) == 2))
    return bool(op.type == "Mul" and op.inputs[0] is op.inputs[1])


def _size(op: Any, operands: Sequence[Reach], at_a_pole: bool) -> Size:
    both = joined(operands)
    if op.type in _BOUNDED:
        return Size.SMALL
    if op.type in ("Log", "Log1p"):
        return Size.LARGE
    fixed_power = op.type == "Pow" and not operands[1].fed and operands[1].sign is Sign.POSITIVE
    if at_a_pole or (op.type in _GROW_FAST and not fixed_power):
        return Size.HUGE
    multiplies = op.type in ("Mul", "Square", "Pow", "LeftShift", "Bitcast", *_PRODUCTS)
    hashes = op.type.startswith(("StringTo", "LookupTable"))
    return max(both.size, Size.LARGE) if multiplies or hashes else both.size


def _sign(op: Any, operands: Sequence[Reach]) -> Sign:
    signs = [each.sign for each in operands]
    if op.type in _NONNEGATIVE or _is_square(op):
        # The root of a number that is clear of zero is too.
        return Sign.POSITIVE if (op.type, signs) == ("Sqrt", [Sign.POSITIVE]) else Sign.NONNEGATIVE
    if op.type == "Maximum" or (op.type in ("AddV2", "Add") and Sign.ANY not in signs):
        return min(signs)
    if op.type == "Cast" and op.outputs[0].dtype.is_floating:
        return signs[0]
    if op.type in ("Sum", "Prod"):
        # Their second operand names axes.
        signs = signs[:1]
    return Sign.NONNEGATIVE if op.type in _KEEP_SIGN and Sign.ANY not in signs else Sign.ANY
