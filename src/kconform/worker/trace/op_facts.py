"""The facts about an op that its trace shows."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from kconform.core.sites import Fact, Shape, slice_facts, tensor_facts
from kconform.remedies.constants import constant
from kconform.remedies.slices import slice_key
from kconform.remedies.trace import (
    IFS,
    LOOPS,
    bodies,
    handed_on,
    is_limited,
    needed,
    own_inputs,
    reads_state,
    source,
)
from kconform.worker.trace import reach
from kconform.worker.trace.traces import Trace

_REDUCTIONS = ("Sum", "Mean", "Max", "Min", "Prod", "All", "Any")
#: WebGPU promises a shader eight buffers, of which the operand takes one.
_FEW_RESULTS = 7
#: A softmax over more classes than this can add up the errors of its smallest terms.
_FEW_CLASSES = 64
#: Stands for a dynamic dimension when deciding whether a slice's bound is out of range.
_LARGE = 2**30


def _shape(tensor: Any) -> tuple[int | None, ...]:
    return () if tensor.shape.rank is None else tuple(tensor.shape)


def _outermost(tensor: Any, around: Sequence[Any]) -> Any:
    """Return the tensor itself, or the outer one that was handed to its branch or call as it."""
    places = [i for i, given in enumerate(tensor.graph.inputs) if given is tensor]
    if not places or not around or around[-1].type in LOOPS:
        return tensor
    return _outermost(around[-1].inputs[places[0] - len(tensor.graph.inputs)], around[:-1])


def facts_of(op: Any, around: Sequence[Any], trace: Trace) -> dict[str, Fact]:
    facts = dict(_attributes(op))
    tensors = [*op.inputs, *op.outputs]
    if not tensors:
        return facts
    operand, result = tensors[0], (op.outputs or tensors)[0]
    dtype = str(facts.get("dtype") or facts.get("T") or operand.dtype.name)
    facts |= tensor_facts(dtype, _shape(operand), _shape(result))
    facts["several_dynamic"] = _shape(operand).count(None) > 1
    facts["result_dtype"] = result.dtype.name
    facts["highest_rank"] = max(len(_shape(tensor)) for tensor in tensors)
    facts["broadcasts"] = len({_shape(tensor) for tensor in op.inputs}) > 1
    facts["shared"] = len({id(each) for each in result.consumers()}) > 1
    facts["output"] = not around and any(source(end).op is op for end in op.graph.outputs)
    if facts["output"]:
        facts |= _output_facts(op, trace.function)
    handles = [handle for handle in map(_handle_of, op.inputs) if handle is not None]
    facts["weight_reused"] = any(len(handle.consumers()) > 1 for handle in handles)
    facts["weight_repeated"] = any(h is each for h in handles for each in trace.repeated_vectors)
    if len(op.inputs) == 2:
        facts |= _weight_facts(*op.inputs)
        facts["integer_row"] = any(_is_integer_row(each, result) for each in op.inputs)
        facts["same_operands"] = _uncast(op.inputs[0]) is _uncast(op.inputs[1])
    numbers = (tf.get_static_value(_outermost(t, around)) for t in op.inputs if t.shape.rank == 0)
    if scalars := [n.item() for n in numbers if isinstance(n, (np.generic, np.ndarray))]:
        facts["constant"] = scalars[0]
    return facts | dict(_particular(op, trace))


def _output_facts(op: Any, function: Any) -> dict[str, Fact]:
    """Return the facts about an op that gives an output: how the inputs reach it and the others."""
    graph = function.graph
    inputs = {each.op for each in own_inputs(function)}
    is_first = source(graph.outputs[0]).op is op
    return {
        "passed_through": op in inputs,
        "constant_output": inputs.isdisjoint(needed(graph, op.outputs)),
        "beside_unread_input": is_first and not inputs.issubset(needed(graph, graph.outputs)),
    }


def _is_product(op: Any) -> bool:
    """Return whether the op multiplies over the last of over two axes, as Dense on an image."""
    return op.type.startswith("BatchMatMul") or (op.type == "MatMul" and "/Tensordot" in op.name)


def _is_weight(tensor: Any) -> bool:
    op = tensor.op
    fixed = op.type in ("Const", "ReadVariableOp")
    return fixed or (op.type in ("Identity", "Neg", "Cast") and _is_weight(op.inputs[0]))


def _is_integer_row(tensor: Any, result: Any) -> bool:
    """Return whether the tensor is an int32 constant with several columns that is broadcast."""
    shape = _shape(tensor)
    row = tensor.dtype == tf.int32 and shape[-1:] not in ((), (1,)) and shape != _shape(result)
    return row and tf.get_static_value(tensor) is not None


def _uncast(tensor: Any) -> Any:
    tensor = source(tensor)
    return _uncast(tensor.op.inputs[0]) if tensor.op.type == "Cast" else tensor


def _handle_of(tensor: Any) -> Any:
    """Return the handle of the variable that the tensor was read from, or None."""
    op = tensor.op
    if op.type in ("Identity", "Cast", "ExpandDims", "Reshape"):
        return _handle_of(op.inputs[0])
    return op.inputs[0] if op.type == "ReadVariableOp" else None


def _weight_facts(first: Any, second: Any) -> dict[str, Fact]:
    """Return the facts about the weight among two operands: its side, and its axis.

    Optimizers fold a weight into the op beside it, and may get either wrong.
    """
    if _is_weight(first) == _is_weight(second):
        return {"weight": "none"}
    shape = _shape(first if _is_weight(first) else second)
    axes = [axis - len(shape) for axis, size in enumerate(shape) if size != 1]
    if not axes:
        along = "scalar"
    elif axes == [-1]:
        along = "last"
    else:
        along = "other"
    other = _shape(second if _is_weight(first) else first)
    leads = len(shape) > len(other) or (len(shape) == len(other) > 1 and shape[0] != 1)
    return {"weight": along, "weight_first": _is_weight(first), "weight_leads": leads}


def _attributes(op: Any) -> Iterator[tuple[str, Fact]]:
    for name, attr in op.node_def.attr.items():
        kind = attr.WhichOneof("value")
        if kind == "type":
            yield name, tf.as_dtype(attr.type).name
        elif kind in ("i", "f", "b", "s"):
            value = getattr(attr, kind)
            yield name, value.decode(errors="replace") if kind == "s" else value
        elif kind == "list" and attr.list.i:
            yield name, str(tuple(attr.list.i))


def _particular(op: Any, trace: Trace) -> Iterator[tuple[str, Fact]]:
    """Yield the facts that only some types of op have."""
    if "BackpropInput" in op.type:
        yield "after_product", any(map(_is_product, needed(op.graph, op.inputs[2:])))
        yield "dynamic_image", None in _shape(op.inputs[2])[1:]
    if op.type == "RealDiv":
        scalars = all(each.shape.rank == 0 for each in op.inputs)
        yield "one_over_a_scalar", scalars and bool(constant(op.inputs[0]) == 1)
    if op.type in (*LOOPS, *IFS):
        yield "gives_float64", any(each.dtype == tf.float64 for each in op.outputs)
    if op.type in LOOPS:
        yield "limited", is_limited(op)
        yield "hands_on", bool(handed_on(op))
        inside = {each for body in bodies(op) for each in _float_constants(body)}
        yield "shares_a_constant", not inside.isdisjoint(_float_constants(trace.function.graph))
    elif op.type in ("ReadVariableOp", "ResourceGather"):
        yield "state", reads_state(op)
    elif op.type in IFS:
        yield "fixed", constant(op.inputs[0]) is not None
    elif op.type in ("Placeholder", "Const"):
        captured = any(op.outputs[0] is each for each in trace.function.graph.internal_captures)
        yield "captured", captured and op.outputs[0].dtype != tf.resource
    elif op.type.startswith("Conv") and op.inputs[1].shape.is_fully_defined():
        yield from convolution_facts(op, op.inputs).items()
    elif op.type in _REDUCTIONS and (given := constant(op.inputs[1])) is not None:
        rank = len(_shape(op.inputs[0])) or 1
        axes = sorted({int(axis) % rank for axis in np.ravel(given)})
        if axes == [rank - 1]:
            yield "over", "last"
        elif axes == [1, 2]:
            yield "over", "image"
        else:
            yield "over", "other"
        yield "over_all_axes", len(axes) == rank
    elif op.type in ("Pad", "PadV2", "MirrorPad") and (given := constant(op.inputs[1])) is not None:
        yield "pads_first_axis", bool(np.any(given[:1]))
    elif op.type == "Cumsum" and (given := constant(op.inputs[1])) is not None:
        yield "negative_axis", int(given) < 0
        yield "first_axis", int(given) == 0
    elif op.type == "GatherV2":
        yield "one_row", _shape(op.inputs[0])[:1] == (1,)
    elif op.type in ("Less", "Greater") and op.inputs[0].dtype.is_integer:
        fixed = [np.array(each, float) for each in map(constant, op.inputs) if each is not None]
        yield "small_threshold", any((np.abs(each) < 2**24).all() for each in fixed)
    elif op.type in ("LeftShift", "RightShift"):
        given, bits = constant(op.inputs[1]), op.inputs[0].dtype.size * 8
        yield "usual_distance", given is not None and bool(np.isin(given, range(bits)).all())
    elif op.type == "RealDiv" and op.inputs[1].dtype == tf.float16:
        if (given := constant(op.inputs[1])) is not None:
            divisor = np.abs(np.array(given, float))
            tiny = (divisor > 0) & (divisor < 1 / float(tf.float16.max))
            yield "tiny_divisor", bool(tiny.any())
    elif op.type == "RFFT" and (given := constant(op.inputs[1])) is not None:
        yield "length_one", bool(np.all(given == 1))
    elif op.type == "TopKV2":
        yield "length_in_fours", any(n and n % 4 == 0 for n in _shape(op.inputs[0])[-1:])
    elif op.type in ("Split", "SplitV", "Unpack"):
        yield "many_results", len(op.outputs) > _FEW_RESULTS
    elif op.type == "SelectV2":
        yield "condition_broadcasts", _shape(op.inputs[0]) != _shape(op.outputs[0])
    elif op.type == "Maximum":
        pairs = ((x, constant(other)) for x, other in (op.inputs, op.inputs[::-1]))
        floored = [x for x, other in pairs if other is not None and not np.any(other)]
        yield "wider_zeros", any(_shape(x) != _shape(op.outputs[0]) for x in floored)
    elif op.type == "LeakyRelu":
        yield "usual_slope", 0 <= op.get_attr("alpha") <= 1
    elif op.type.startswith("Resize"):
        before, after = _shape(op.inputs[0])[1:3], _shape(op.outputs[0])[1:3]
        centred = bool(dict(_attributes(op)).get("half_pixel_centers"))
        yield from _resize_facts(before, after, centred).items()
    elif op.type == "CropAndResize":
        lengths = zip(_shape(op.inputs[0])[1:3], _shape(op.outputs[0])[1:3], strict=False)
        yield "may_keep_a_length", any(None in pair or pair[0] == pair[1] for pair in lengths)
    elif op.type == "StridedSlice":
        bounds = [constant(tensor) for tensor in op.inputs[1:]]
        yield "tensor_bounds", any(tf.get_static_value(t) is None for t in op.inputs[1:])
        yield "dynamic_bounds", any(each is None for each in bounds)
        yield "tensor_step", tf.get_static_value(op.inputs[3]) is None
        count = op.inputs[1].shape[0] or 0
        known = [np.ones(count, int) if each is None else each for each in bounds]
        sizes = [_LARGE if n is None else n for n in _shape(op.inputs[0])]
        yield from strided_slice_facts(op, known, sizes).items()
        yield "may_overshoot", _may_overshoot(op, bounds, known)
    elif op.type == "Softmax":
        yield "many_classes", any((n or 0) > _FEW_CLASSES for n in _shape(op.inputs[0])[-1:])
    elif op.type == "Rsqrt":
        yield "of_a_sum", _is_sum(op.inputs[0])
    elif op.type == "Sigmoid":
        yield "zero_matters", reach.zero_matters(op.outputs[0])


def _float_constants(graph: Any) -> Iterator[bytes]:
    """Yield the bytes of each float32 constant of a graph, but not of those in its bodies."""
    for op in graph.get_operations():
        if op.type == "Const" and op.outputs[0].dtype == tf.float32:
            yield tf.get_static_value(op.outputs[0]).tobytes()


def _may_overshoot(op: Any, bounds: Sequence[Any], known: Sequence[Any]) -> bool:
    """Return whether, at some size, a reversed slice's bound can lie before the first element."""
    key = slice_key(op, *(np.array(each).tolist() for each in known))
    backward = [part for part in key if isinstance(part, slice) and (part.step or 1) < 0]
    ends = [end for part in backward for end in (part.start, part.stop) if end is not None]
    computed = any(each is None for each in bounds)
    return any(computed or end < -1 for end in ends)


def _is_sum(tensor: Any) -> bool:
    """Return whether the tensor is a sum over axes, perhaps with an epsilon, as in an L2 norm."""
    op = source(tensor).op
    guarded = op.type in ("AddV2", "Maximum") and any(source(t).op.type == "Sum" for t in op.inputs)
    return op.type == "Sum" or guarded


def _resize_facts(before: Shape, after: Shape, centred: bool) -> dict[str, Fact]:
    sizes = list(zip(before, after, strict=False))
    scaled = ((np.float32(new / old) * np.float64(old), new) for old, new in sizes if old and new)
    return {
        "dynamic_size": None in after,
        "dynamic_scale": None in (*before, *after),
        "may_meet_an_edge": any(_may_meet_an_edge(old, new, centred) for old, new in sizes),
        "shrinks": all(old and new and new < old for old, new in sizes),
        "scale_falls_short": any(reached < new for reached, new in scaled),
    }


def _may_meet_an_edge(old: int | None, new: int | None, centred: bool) -> bool:
    """Return whether a new pixel can be sampled exactly on the edge between two old ones.

    It is sampled at its centre if `centred`, and else at its corner.
    """
    if not (old and new):
        return True
    halves = range(1 if centred else 2, 2 * new, 2)
    return any(each * old % (2 * new) == 0 for each in halves)


def convolution_facts(op: Any, operands: Sequence[Any]) -> dict[str, Fact]:
    x, kernel = (each.shape for each in operands[:2])
    if "BackpropInput" in op.type:
        strides = op.get_attr("strides")
        first = 2 if op.get_attr("data_format").startswith(b"NC") else 1
        margins = (k - s for k, s in zip(kernel[:-2], strides[first:], strict=False))
        return {
            "stride_over_kernel": max(strides) > min(kernel[:-2]),
            "strided_odd_margin": max(strides) > 1 and any(n > 0 and n % 2 for n in margins),
        }
    channels = x[1 if op.get_attr("data_format").startswith(b"NC") else -1]
    return {
        "grouped": channels not in (None, kernel[-2]),
        "channels_in_threes": kernel[-2] > 3 and kernel[-2] % 3 == 0 and kernel[-2] % 4 != 0,
    }


def strided_slice_facts(op: Any, bounds: Sequence[Any], sizes: Sequence[int]) -> dict[str, Fact]:
    key = slice_key(op, *(np.array(each).tolist() for each in bounds))
    if op.inputs[0].shape.rank is None:
        return {"ellipsis": Ellipsis in key}
    facts = slice_facts(key, _shape(op.inputs[0]), sizes)
    del facts["tensor_bounds"]
    return facts
