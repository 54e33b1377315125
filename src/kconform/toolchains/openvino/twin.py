"""Rewrites a quantized OpenVINO model in floats: its compressed weights, and its FakeQuantize."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import openvino as ov
import openvino.opset13 as ops

from kconform.judge.evidence import Array, NotJudged
from kconform.judge.quantized.twin import Activation, Grid, Run, Twin, Weight

_LEVELS = frozenset({"i8", "u8", "i4", "u4", "i16", "u16", "u2", "u3", "u6"})
#: Compressed too, but not to evenly spaced levels.
_UNEVEN = frozenset({"nf4", "f8e4m3", "f8e5m2", "f4e2m1"})


def is_quantized(model: Any) -> bool:
    nodes = (node for graph in _graphs(model) for node in graph.get_ops())
    return any(node.get_type_name() == "FakeQuantize" or _is_compressed(node) for node in nodes)


def _graphs(model: Any) -> Iterator[Any]:
    yield model
    for node in model.get_ops():
        is_branch = node.get_type_name() == "If"
        getters = ["get_then_body", "get_else_body"] if is_branch else ["get_function"]
        for getter in getters:
            if hasattr(node, getter):
                yield from _graphs(getattr(node, getter)())


def _users(node: Any) -> list[Any]:
    return list(node.output(0).get_target_inputs())


def _is_compressed(node: Any) -> bool:
    """Return whether a node begins the decompression of a weight.

    That is a Convert of a narrow constant, followed by a Multiply or by a Subtract and a Multiply.
    """
    if node.get_type_name() != "Convert":
        return False
    source = node.input_value(0).get_node()
    narrow = source.get_output_element_type(0).to_string() in _LEVELS | _UNEVEN
    if source.get_type_name() != "Constant" or not narrow:
        return False
    users = [user.get_node() for user in _users(node) if user.get_index() == 0]
    users += [u.get_node() for n in users if n.get_type_name() == "Subtract" for u in _users(n)]
    return any(user.get_type_name() == "Multiply" for user in users)


def _value(port: Any) -> Array | None:
    """Return a tensor's values as float32 if they follow from constants, and otherwise None."""
    waiting = [port.get_node()]
    while waiting:
        node = waiting.pop()
        if node.get_type_name() in ("Parameter", "ReadValue", "ShapeOf"):
            return None
        waiting += [each.get_node() for each in node.input_values()]
    result = ov.Tensor(ov.Type.f32, [0])
    alone = ov.Model([ov.op.Result(ops.convert(port, "f32").output(0))], [])
    return np.array(result.data) if alone.evaluate([result], []) else None


class Rewriter:
    """Builds the twin of an OpenVINO model.

    The constants that it adds share their memory with arrays, so each load only has to fill those.
    """

    def __init__(self, model: Any) -> None:
        self._model = model.clone()
        self._weights: list[Weight] = []
        self._activations: list[Activation] = []
        self._weight_arrays: list[Array] = []
        self._grid_arrays: list[Array] = []
        #: The tensors of the main graph that hold activations before their rounding.
        self._taps: dict[int, Any] = {}

    def twin(self, start: Callable[[Any], Run]) -> Twin:
        """Rewrite the model, and return its twin. `start` compiles a model and gives its run."""
        model = self._model
        for graph in list(_graphs(model)):
            for node in graph.get_ordered_ops():
                if _is_compressed(node):
                    self._compressed(node)
                elif node.get_type_name() == "FakeQuantize":
                    self._fake_quantize(node, graph is model)

        def load(weights: Sequence[Array], grids: Sequence[Grid], tapped: bool) -> Run:
            values = [*weights, *(part for grid in grids for part in grid)]
            for array, value in zip(
                [*self._weight_arrays, *self._grid_arrays], values, strict=True
            ):
                array[...] = value
            if not tapped:
                return start(model)
            ends = [ov.op.Result(port) for port in self._taps.values()] or model.get_results()
            run = start(ov.Model(ends, model.get_sinks(), model.get_parameters()))

            def taps(arrays: Sequence[Array]) -> list[Array]:
                results = dict(zip(self._taps, run(arrays), strict=False))
                return [results.get(number, np.zeros(0)) for number in range(len(grids))]

            return taps

        return Twin(self._weights, self._activations, load)

    def _compressed(self, node: Any) -> None:
        """Replace the levels of a compressed weight by a float constant with a step of 1.

        The twin sees the levels less their mean, which stands in for the zero point.
        """
        if (dtype := node.get_input_element_type(0).to_string()) in _UNEVEN:
            raise NotJudged(
                f"no allowance: a weight is stored as {dtype}, which is no integer type"
            )
        levels = _value(node.output(0))
        assert levels is not None
        middle = np.float32(np.round(levels.mean()))
        weight = Weight(node.get_friendly_name(), levels - middle, np.array(1, np.float32))
        self._replace(node, ops.add(self._weight(weight), middle))

    def _fake_quantize(self, node: Any, in_main: bool) -> None:
        x = node.input_value(0)
        ends = [_value(port) for port in node.input_values()[1:]]
        low, high, first, last = (end for end in ends if end is not None)
        steps = node.get_attributes()["levels"] - 1
        name = x.get_node().get_friendly_name()
        if (values := _value(node.output(0))) is not None:
            self._replace(node, self._weight(Weight(name, values, np.abs(last - first) / steps)))
            return
        is_input = in_main and x.get_node().get_type_name() == "Parameter"
        activation = Activation(name, (high - low) / steps, low, high, is_input)
        y = ops.convert(x, "f32")
        if in_main:
            self._taps[len(self._activations)] = y.output(0)
        self._activations.append(activation)
        arrays = [np.ones(np.shape(activation.step), np.float32) for _ in Grid._fields]
        self._grid_arrays += arrays
        step, offset, lower, upper = map(_shared, arrays)
        y = ops.add(ops.multiply(ops.round(ops.divide(y, step), "half_to_even"), step), offset)
        y = ops.minimum(ops.maximum(y, lower), upper)
        gain = np.asarray((last - first) / np.where(high == low, 1, high - low), np.float32)
        self._replace(node, ops.add(ops.multiply(y, gain), np.asarray(first - low * gain)))

    def _weight(self, weight: Weight) -> Any:
        self._weights.append(weight)
        self._weight_arrays.append(np.array(weight.values, np.float32))
        return _shared(self._weight_arrays[-1])

    @staticmethod
    def _replace(node: Any, made: Any) -> None:
        result = ops.convert(made, node.get_output_element_type(0))
        result.set_friendly_name(node.get_friendly_name())
        for user in _users(node):
            user.replace_source_output(result.output(0))


def _shared(array: Array) -> Any:
    return ov.op.Constant(array, shared_memory=True)
