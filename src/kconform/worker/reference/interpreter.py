"""Runs a traced function one op at a time, through its loops, branches and calls.

That puts a hook after every op for the price of one trace, however many runs follow.
"""

from __future__ import annotations

import copy
import graphlib
import inspect
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.compiler.tf2xla.ops import gen_xla_ops
from tensorflow.python.framework import op_def_registry

LOOPS = frozenset({"While", "StatelessWhile"})
_IFS = frozenset({"If", "StatelessIf"})
_CASES = frozenset({"Case", "StatelessCase"})
_CALLS = frozenset({"PartitionedCall", "StatefulPartitionedCall"})
_PASS_THROUGH = frozenset({"Identity", "IdentityN", "StopGradient", "Snapshot"})
_SHAPE_ONLY = frozenset({"Shape", "ShapeN", "Size", "Rank", "ZerosLike", "OnesLike"})
_LAYOUTS = frozenset({"Reshape", "Squeeze", "Transpose", "BatchToSpaceND"})
_PRODUCTS = frozenset({"Conv2D", "Conv3D", "DepthwiseConv2dNative", "MatMul", "BatchMatMulV2"})
#: With a weight as their second operand, converters merge these into the product before them.
_FOLDED_INTO_A_PRODUCT = frozenset({"Mul", "AddV2", "BiasAdd"})
#: In a hurried run, a loop is interpreted for this many trips, and TensorFlow runs the rest.
_FIRST_TRIPS = 64


class TooLong(Exception):
    """The run went past its budget of ops."""


@dataclass(frozen=True)
class Value:
    tensor: Any
    #: Whether it depends on the function's inputs.
    fed: bool = False
    #: The outermost loops that computed this value. Loops with equal results count as one.
    loops: frozenset[int] = frozenset()
    #: If it is the result of a product of matrices or a convolution, the terms in each element.
    terms: int = 0
    #: If it is a product with a kernel, perhaps plus a bias: that op, its input and its kernel.
    product: tuple[Op, Any, Any] | None = None


@dataclass
class Op:
    type: str
    node: Any
    #: References to the operands, in the function's own notation.
    operands: list[str]
    results: list[str]
    attrs: dict[str, Any]
    _arguments: list[tuple[str, int | None]] = field(default_factory=list)

    def __call__(self, tensors: Sequence[Any], as_type: str | None = None) -> list[Any]:
        arguments, rest = dict(self.attrs), list(tensors)
        for name, count in self._arguments:
            if count is None:
                arguments[name] = rest.pop(0)
            else:
                arguments[name] = [rest.pop(0) for _ in range(count)]
        function = _function(as_type or self.type)
        convolution = self.type in ("Conv2D", "Conv3D")
        if convolution and arguments.get("data_format", b"").startswith(b"NC"):
            return [_channels_last(function, arguments)]
        made = function(**arguments)
        return list(tf.nest.flatten(made)) if self.results else []


def _channels_last(convolution: Any, arguments: dict[str, Any]) -> Any:
    """Run a channels-first convolution as channels-last. The CPU has the former only with XLA."""
    rank = arguments["input"].shape.rank
    order = [0, *range(2, rank), 1]
    moved = {name: [arguments[name][axis] for axis in order] for name in ("strides", "dilations")}
    name = "NHWC" if rank == 4 else "NDHWC"
    layout = {"input": tf.transpose(arguments["input"], order), "data_format": name}
    result = convolution(**arguments | moved | layout)
    return tf.transpose(result, [0, rank - 1, *range(1, rank - 1)])


_INPUT = Op("Input", None, [], [], {})
#: Takes an op, its operands and its results, and gives other results, or None to keep them.
Hook = Callable[[Op, Sequence[Value], list[Any]], list[Any] | None]


class Program:
    def __init__(self, function: Any) -> None:
        self._main = function.function_def
        self._captures = function.captured_inputs
        library = function.graph.as_graph_def().library
        #: The places of the function's results that a run gives.
        self.results = list(range(len(self._main.signature.output_arg)))
        self._library = {fdef.signature.name: fdef for fdef in (*library.function, self._main)}
        self._plans: dict[str, list[Op]] = {}
        self._hook: Hook | None = None
        self._budget = float("inf")
        #: How many ops the last run took, and how many elements they gave.
        self.steps = self.elements = 0
        self._hurries = False
        #: Whether any run has left some trips to TensorFlow.
        self.skipped_trips = False

    def hurried(self) -> Program:
        """Return the same program, whose hook sees only the first trips of a long loop."""
        other = copy.copy(self)
        other._hurries = True
        return other

    def split(self) -> list[Program]:
        """Return a program for each group of results, where no two groups share an op.

        Side effects are left out.
        """
        name, rets = self._main.signature.name, self._main.ret
        ends = [rets[arg.name] for arg in self._main.signature.output_arg]
        parts = []
        for results, ops in _independent(self._planned(name), ends):
            part = copy.copy(self)
            part.results = results
            part._plans = {**self._plans, name: ops}
            parts.append(part)
        return parts

    def op_types(self) -> set[str]:
        return {node.op for fdef in self._library.values() for node in fdef.node_def}

    def run(
        self, inputs: Sequence[Any], hook: Hook | None = None, budget: float = float("inf")
    ) -> list[Value]:
        self._hook, self._budget = hook, budget
        self.steps = self.elements = 0
        signature = self._main.signature
        ends = [self._main.ret[signature.output_arg[place].name] for place in self.results]
        read = {*ends, *(name for op in self._planned(signature.name) for name in op.operands)}
        given = zip(signature.input_arg, [*inputs, *self._captures], strict=True)
        values = {
            arg.name: self._entering(_INPUT, Value(tf.convert_to_tensor(x), place < len(inputs)))
            for place, (arg, x) in enumerate(given)
            if arg.name in read
        }
        self._compute(signature.name, values)
        return [values[end] for end in ends]

    def _entering(self, op: Op, value: Value) -> Value:
        """Return an input or a constant after the hook has seen it."""
        changed = self._hook(op, [], [value.tensor]) if self._hook else None
        return replace(value, tensor=changed[0]) if changed else value

    def _call(self, name: str, arguments: Sequence[Value]) -> list[Value]:
        fdef = self._library[name]
        values = dict(zip((arg.name for arg in fdef.signature.input_arg), arguments, strict=True))
        self._compute(name, values)
        return [values[fdef.ret[arg.name]] for arg in fdef.signature.output_arg]

    def _planned(self, name: str) -> list[Op]:
        if name not in self._plans:
            self._plans[name] = _plan(self._library[name])
        return self._plans[name]

    def _compute(self, name: str, values: dict[str, Value]) -> None:
        for op in self._planned(name):
            self.steps += 1
            if self.steps > self._budget:
                raise TooLong
            results = self._apply(op, [values[operand] for operand in op.operands])
            values.update(zip(op.results, results, strict=True))

    def _apply(self, op: Op, operands: list[Value]) -> list[Value]:
        attr = op.node.attr
        if op.type in _PASS_THROUGH:
            return operands
        if op.type == "Const":
            return [self._entering(op, op.attrs["value"])]
        if op.type in _CALLS:
            return self._call(attr["f"].func.name, operands)
        if op.type in _IFS:
            branch = "then_branch" if _truth(operands[0]) else "else_branch"
            return self._call(attr[branch].func.name, operands[1:])
        if op.type in _CASES:
            branches = attr["branches"].list.func
            index = int(operands[0].tensor)
            chosen = branches[index] if 0 <= index < len(branches) else branches[-1]
            return self._call(chosen.name, operands[1:])
        if op.type in LOOPS:
            return self._loop(attr["cond"].func.name, attr["body"].func.name, operands)
        tensors = op([operand.tensor for operand in operands])
        if op.type in _SHAPE_ONLY:
            return [Value(tensor) for tensor in tensors]
        self.elements += sum(tensor.shape.num_elements() or 0 for tensor in tensors)
        changed = self._hook(op, operands, tensors) if self._hook else None
        fed = any(operand.fed for operand in operands)
        origin = _loops_of(operands), _terms_of(op, operands), _product_of(op, operands)
        return [
            Value(tensor) if 0 in tuple(tensor.shape) else Value(tensor, fed, *origin)
            for tensor in changed or tensors
        ]

    def _loop(self, cond: str, body: str, start: list[Value]) -> list[Value]:
        state, trips = start, 0
        while _truth(self._call(cond, state)[0]):
            if self._hurries and trips == _FIRST_TRIPS:
                state = _finished(cond, body, state, start)
                self.skipped_trips = True
                break
            state = self._call(body, state)
            trips += 1
        if trips < 2:
            # A converter may rightly replace a loop that does not repeat.
            return state
        computed = [v for v in state if v.fed and not any(v is given for given in start)]
        numbers = [v.tensor.numpy().tobytes() for v in computed if v.tensor.dtype.is_floating]
        loops = _loops_of(start) | {hash(tuple(numbers))}
        return [replace(v, loops=loops) if any(v is c for c in computed) else v for v in state]


def _finished(cond: str, body: str, state: Sequence[Value], start: Sequence[Value]) -> list[Value]:
    """Let TensorFlow run the rest of a loop, and return its final state.

    A value that no trip has changed stays the same object.
    """
    ends = tf.raw_ops.While(input=[value.tensor for value in state], cond=cond, body=body)
    return [
        now if now is first and _is_unchanged(now.tensor, end) else replace(now, tensor=end)
        for now, first, end in zip(state, start, ends, strict=True)
    ]


def _is_unchanged(before: Any, after: Any) -> bool:
    """Return whether the rest of a loop left this value as it was.

    A branch may hand a value on for many trips, and change it in a later one.
    """
    if before.dtype in (tf.resource, tf.variant):
        return bool(before.dtype == tf.resource)
    return np.array_equal(before, after)


def _independent(plan: Sequence[Op], ends: Sequence[str]) -> Iterator[tuple[list[int], list[Op]]]:
    """Yield groups of positions in `ends` that share no op, each with the ops that it needs."""
    makers = {name: step for step, op in enumerate(plan) for name in op.results}
    groups: list[tuple[list[int], set[int]]] = []
    for place, end in enumerate(ends):
        places = [place]
        steps: set[int] = set()
        waiting = [end]
        while waiting:
            if (step := makers.get(waiting.pop())) is not None and step not in steps:
                steps.add(step)
                waiting += plan[step].operands
        for other in [group for group in groups if not steps.isdisjoint(group[1])]:
            groups.remove(other)
            places, steps = places + other[0], steps | other[1]
        groups.append((places, steps))
    return ((sorted(places), [plan[n] for n in sorted(steps)]) for places, steps in groups)


def _loops_of(values: Iterable[Value]) -> frozenset[int]:
    return frozenset().union(*(value.loops for value in values))


def contracted(op: Op, tensors: Sequence[Any]) -> int:
    """Return how many terms a matrix product or an einsum adds up, or 0 for any other op."""
    if _is_matmul(op):
        transposed = op.attrs.get("transpose_a") or op.attrs.get("adj_x")
        return int(tensors[0].shape[-2 if transposed else -1])
    if op.type != "Einsum":
        return 0
    operands, _, result = op.attrs["equation"].decode().partition("->")
    sizes: dict[str, int] = {}
    for labels, tensor in zip(operands.split(","), tensors, strict=True):
        before, _, after = labels.partition("...")
        sizes.update(zip(before, tensor.shape, strict=False))
        sizes.update(zip(after[::-1], tensor.shape[::-1], strict=False))
    return math.prod(size for label, size in sizes.items() if label not in result)


def _is_matmul(op: Op) -> bool:
    return op.type == "MatMul" or op.type.startswith("BatchMatMul")


def _terms_of(op: Op, operands: Sequence[Value]) -> int:
    if op.type in ("Conv2D", "Conv3D"):
        return math.prod(operands[1].tensor.shape[:-1])
    if _is_matmul(op):
        return contracted(op, [each.tensor for each in operands])
    folds = op.type in _FOLDED_INTO_A_PRODUCT and not any(each.fed for each in operands[1:])
    return operands[0].terms if folds or op.type in _LAYOUTS else 0


def _product_of(op: Op, operands: Sequence[Value]) -> tuple[Op, Any, Any] | None:
    if len(operands) != 2 or operands[1].fed:
        return None
    if op.type in _PRODUCTS:
        return op, operands[0].tensor, operands[1].tensor
    return operands[0].product if op.type in ("AddV2", "BiasAdd") else None


def _truth(value: Value) -> bool:
    """Return a condition's value. To TensorFlow, one that is no scalar is true unless empty."""
    if value.tensor.shape.rank == 0:
        return bool(value.tensor)
    return 0 not in tuple(value.tensor.shape)


def _plan(fdef: Any) -> list[Op]:
    """Return the ops that the function's results and side effects need, in topological order."""
    nodes = {node.name: node for node in fdef.node_def}

    def producers(references: Iterable[str]) -> list[str]:
        names = (ref.lstrip("^").split(":")[0] for ref in references if ":" in ref or "^" in ref)
        return [name for name in names if name in nodes]

    needs: dict[str, list[str]] = {}
    waiting = [*producers(fdef.ret.values()), *fdef.control_ret.values()]
    while waiting:
        if (name := waiting.pop()) not in needs:
            needs[name] = producers(nodes[name].input)
            waiting += needs[name]
    order = graphlib.TopologicalSorter(dict(sorted(needs.items()))).static_order()
    return [_op(nodes[name]) for name in order if nodes[name].op != "NoOp"]


def _op(node: Any) -> Op:
    definition = op_def_registry.get(node.op)

    def count(arg: Any) -> int | None:
        """Return the length of an argument that is a list of tensors, or None for one tensor."""
        if arg.number_attr:
            return int(node.attr[arg.number_attr].i)
        return len(node.attr[arg.type_list_attr].list.type) if arg.type_list_attr else None

    results: list[str] = []
    for arg in definition.output_arg:
        length = count(arg)
        indices = range(1 if length is None else length)
        results += (f"{node.name}:{arg.name}:{index}" for index in indices)
    operands = [reference for reference in node.input if not reference.startswith("^")]
    if node.op == "Const":
        value = node.attr["value"].tensor
        constant = Value(tf.constant(tf.make_ndarray(value), dtype=value.dtype))
        return Op(node.op, node, operands, results, {"value": constant})
    if node.op in LOOPS | _IFS | _CASES | _CALLS:
        return Op(node.op, node, operands, results, {})
    parameters = _parameters(node.op)
    attrs = {
        parameters[attr.name]: _attribute(node.attr[attr.name], attr.type)
        for attr in definition.attr
        if attr.name in node.attr and attr.name in parameters
    }
    arguments = [(parameters[arg.name], count(arg)) for arg in definition.input_arg]
    return Op(node.op, node, operands, results, attrs, arguments)


def _function(op_type: str) -> Any:
    """Return the Python function of an op.

    Keras' `slice_update` uses an op of XLA's, and `tf.raw_ops` has none of those.
    """
    return getattr(gen_xla_ops if op_type.startswith("Xla") else tf.raw_ops, op_type)


@cache
def _parameters(op_type: str) -> dict[str, str]:
    """Map an op's input and attribute names to the `tf.raw_ops` parameters, by position."""
    definition = op_def_registry.get(op_type)
    inputs = definition.input_arg
    inferred = {name for a in inputs for name in (a.type_attr, a.number_attr, a.type_list_attr)}
    attrs = [attr for attr in definition.attr if attr.name not in inferred]
    attrs.sort(key=lambda attr: attr.HasField("default_value"))
    parameters = list(inspect.signature(_function(op_type)).parameters)[:-1]
    return dict(zip((item.name for item in (*inputs, *attrs)), parameters, strict=True))


_FIELDS = {"string": "s", "int": "i", "float": "f", "bool": "b", "type": "type", "shape": "shape"}


def _attribute(value: Any, attr_type: str) -> Any:
    item_type = attr_type.removeprefix("list(").removesuffix(")")
    converters: dict[str, Callable[[Any], Any]] = {"type": tf.as_dtype, "shape": tf.TensorShape}
    convert = converters.get(item_type, lambda item: item)
    if attr_type.startswith("list("):
        return [convert(item) for item in getattr(value.list, _FIELDS[item_type])]
    return convert(getattr(value, _FIELDS[item_type]))
