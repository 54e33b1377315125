"""Rewrites a quantized ONNX model in floats. A tensor of integers holds its levels as floats."""

from __future__ import annotations

import contextlib
import io
from collections import ChainMap
from collections.abc import Callable, Iterator, MutableMapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from kconform.judge.evidence import Array, NotJudged, Port
from kconform.judge.quantized.twin import (
    Activation,
    Grid,
    Run,
    Twin,
    Weight,
    dequantized,
    levels_of,
)
from kconform.toolchains.onnx import qdq
from kconform.toolchains.onnx.graph import graphs_in
from kconform.toolchains.onnx.order import readers_in
from kconform.toolchains.onnx.qdq import DEQUANTIZE, DYNAMIC, QUANTIZE, array_of
from kconform.worker.job import Artifact

_FLOAT = TensorProto.FLOAT
_LEVELS = (TensorProto.INT8, TensorProto.UINT8, TensorProto.INT16, TensorProto.UINT16)
#: These only move the elements of their first operand.
_MOVES = frozenset({"Transpose", "Reshape", "Identity", "Squeeze", "Unsqueeze", "Flatten"})
#: Which operands are data, where that is not the first alone.
_DATA = {"Concat": slice(None), "Where": slice(1, None), "Pad": slice(0, 3, 2)}


def with_twin(
    artifact: Artifact, onnx_model: bytes | str, start: Callable[[bytes], Any]
) -> Artifact:
    """As it is, if nothing in it is quantized. `start` makes a session of a serialized model."""

    def read(external: bool) -> Any:
        file = onnx_model if isinstance(onnx_model, str) else io.BytesIO(onnx_model)
        return onnx.load_model(file, "protobuf", load_external_data=external)

    nodes = (node for graph in graphs_in(read(False).graph) for node in graph.node)
    if not any(map(qdq.is_quantized, nodes)):
        return artifact
    proto, scales = read(True), {}
    # The twin will say what it does not know.
    with contextlib.suppress(NotJudged, KeyError):
        scales = _with_float_ends(proto.graph)

    def scaled(ports: Sequence[Port] | None) -> list[Port]:
        return [replace(port, quantization=scales.get(port.names[0])) for port in ports or ()]

    # The rewriter changes the graph in place, and a float16 model is judged twice.
    @cache
    def twin() -> Twin:
        return _OnnxRewriter(proto).twin([port.names[0] for port in artifact.inputs], start)

    return replace(
        artifact,
        inputs=scaled(artifact.inputs),
        outputs=scaled(artifact.outputs),
        twin=twin,
    )


def _with_float_ends(graph: Any) -> dict[str, tuple[float, int]]:
    """Makes floats of the inputs and outputs that are quantized, and gives their scales."""
    constants = qdq.constants_of(graph)
    ends = [(p, True) for p in graph.input if p.name not in constants]
    ends += [(port, False) for port in graph.output]
    ends = [each for each in ends if each[0].type.tensor_type.elem_type in _LEVELS]
    nodes = [each for node in graph.node for each in qdq.expanded(node, constants)] if ends else []
    users = {node.input[0]: node for node in nodes if node.input and node.op_type != "Shape"}
    makers, scales = {name: node for node in nodes for name in node.output}, {}
    for port, is_input in ends:
        node = (users if is_input else makers).get(port.name)
        while node is not None and node.op_type in _MOVES:
            node = users.get(node.output[0]) if is_input else makers.get(node.input[0])
        if node is None or node.op_type != (DEQUANTIZE if is_input else QUANTIZE):
            continue
        if node.input[1] in constants and array_of(constants[node.input[1]]).size == 1:
            scale, zero_point = qdq.parameters(node, constants, ())
            scales[port.name] = float(scale), int(zero_point)
            _wrap(graph, port, node.input[1:], is_input)
    return scales


def _wrap(graph: Any, port: Any, parameters: Sequence[str], is_input: bool) -> None:
    inner, tensor = f"{port.name}/levels", port.type.tensor_type
    for names in (each for node in graph.node for each in (node.input, node.output)):
        names[:] = [inner if name == port.name else name for name in names]
    if is_input:
        given = {"output_dtype": tensor.elem_type}
        graph.node.insert(0, helper.make_node(QUANTIZE, [port.name, *parameters], [inner], **given))
    else:
        graph.node.append(helper.make_node(DEQUANTIZE, [inner, *parameters], [port.name]))
    tensor.elem_type = _FLOAT


class _OnnxRewriter:
    """The weights and the grids become inputs, so that one session serves every run."""

    def __init__(self, proto: Any) -> None:
        self._proto = proto
        self._weights: dict[str, Weight] = {}
        self._activations: list[Activation] = []
        self._grids: list[list[str]] = []
        #: The tensors of the main graph that hold activations before their rounding.
        self._taps: dict[int, str] = {}
        #: For a tensor of levels: the floats that it was made from, and the op that made it.
        self._quantized: dict[str, tuple[str, Any]] = {}
        self._count = 0
        #: For the graph that is being rewritten.
        self._constants: MutableMapping[str, Any] = {}
        self._makers: dict[str, Any] = {}
        self._readers: dict[str, list[Any]] = {}
        self._nodes: list[Any] = []
        self._in_main = True

    def twin(self, inputs: Sequence[str], start: Callable[[bytes], Any]) -> Twin:
        graph = self._proto.graph
        self._rewrite(graph, {}, True)
        fed = [*self._weights, *(name for names in self._grids for name in names)]
        graph.input.extend(helper.make_tensor_value_info(name, _FLOAT, None) for name in fed)
        outputs = [port.name for port in graph.output]

        @cache
        def session(tapped: bool) -> Any:
            del graph.output[:]
            names = dict.fromkeys(self._taps.values() if tapped else outputs)
            graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
            return start(self._proto.SerializeToString())

        def load(weights: Sequence[Array], grids: Sequence[Grid], tapped: bool) -> Run:
            given = dict(zip(fed, [*weights, *(part for g in grids for part in g)], strict=True))
            wanted = [self._taps.get(n, "") for n in range(len(grids))] if tapped else outputs
            names = list(dict.fromkeys(filter(None, wanted)))

            def run(arrays: Sequence[Array]) -> list[Array]:
                feed = given | dict(zip(inputs, arrays, strict=True))
                results = dict(zip(names, names and session(tapped).run(names, feed), strict=True))
                return [results.get(name, np.zeros(0)) for name in wanted]

            return run

        return Twin(list(self._weights.values()), self._activations, load)

    def _rewrite(self, graph: Any, outer: MutableMapping[str, Any], in_main: bool) -> None:
        constants = ChainMap(qdq.constants_of(graph), outer)
        nodes = [each for node in graph.node for each in qdq.expanded(node, constants)]
        constants.update(qdq.constants_of(helper.make_graph(nodes, "expanded", [], [])))
        readers = readers_in(nodes)
        makers, made = {name: node for node in nodes for name in node.output}, list[Any]()
        for node in nodes:
            for body in (each.g for each in node.attribute if each.HasField("g")):
                self._rewrite(body, constants, False)
            self._constants, self._makers, self._nodes = constants, makers, made
            self._readers, self._in_main = readers, in_main
            if node.op_type == QUANTIZE:
                self._quantize(node)
            elif node.op_type == DEQUANTIZE:
                user = next((each.name for each in readers[node.output[0]]), "")
                self._dequantize(node, user or node.input[0])
            elif node.op_type == DYNAMIC:
                self._dynamic(node)
            else:
                made.append(node)
        rewritten = helper.make_graph(made, graph.name, [], [])
        del graph.node[:], graph.value_info[:]
        graph.node.extend(rewritten.node)

    def _quantize(self, node: Any) -> None:
        x, constants = node.input[0], self._constants
        if not all(name in constants for name in node.input[1:] if name):
            raise NotJudged(f"no allowance: the scale of {node.output[0]} is computed")
        points = [constants[name].data_type for name in node.input[2:] if name]
        code = [*points, qdq.attributes(node).get("output_dtype") or TensorProto.UINT8][0]
        levels = levels_of(qdq.dtype_of(code))
        if x in constants:
            values = array_of(constants[x])
            scale, zero_point = qdq.parameters(node, constants, values.shape)
            rounded = np.clip(np.round(values / scale) + zero_point, *levels).astype(np.int32)
            constants[node.output[0]] = numpy_helper.from_array(rounded)
            return
        scale, zero_point = self._one_scale(node)
        source = x
        while source in self._makers and self._makers[source].op_type in _MOVES:
            source = self._makers[source].input[0]
        is_input = self._in_main and source not in self._makers
        name = qdq.name_of(self._makers[source]) if source in self._makers else source
        activation = Activation.of(name, scale, zero_point, levels, is_input)
        reals = [each.output[0] for each in self._readers.get(node.output[0], ())]
        readers = (each for real in reals for each in self._readers.get(real, ()))
        activation = replace(activation, readers=tuple(map(qdq.name_of, readers)))
        # The quantizer gives a softmax the range from 0 to 1, and its kernel uses a table.
        if source in self._makers and self._makers[source].op_type == "Softmax":
            activation = replace(activation, fixed=True)
        real = self._round(self._float(x), activation)
        self._quantized[self._to_levels(real, scale, zero_point, node.output[0])] = real, node

    def _dequantize(self, node: Any, name: str) -> None:
        x, constants, target = node.input[0], self._constants, node.output[0]
        dtype = constants[node.input[1]].data_type if node.input[1] in constants else _FLOAT
        if x in constants:
            # Refuses float8 and the like.
            levels_of(qdq.dtype_of(constants[x].data_type))
            levels = array_of(constants[x])
            weight = dequantized(name, levels, *qdq.parameters(node, constants, levels.shape))
            self._add("Cast", [self._fed(weight)], target, to=dtype)
            return
        if node.input[1] in constants and array_of(constants[node.input[1]]).size > 1:
            self._one_scale(node)
        if x in self._quantized and self._quantized[x][1].input[1:] == node.input[1:]:
            # Beside a zero point, a float would lose the digits of what is far less than a step.
            self._add("Cast", [self._quantized[x][0]], target, to=dtype)
            return
        for maker, place in self._tables(x):
            scale, zero_point = self._one_scale(node)
            table = array_of(constants[maker.input[place]])
            real = self._fed(dequantized(maker.name, table, scale, zero_point))
            # Its user is among the nodes already, so these go before them all.
            later, self._nodes[:] = list(self._nodes), []
            maker.input[place] = self._to_levels(real, scale, zero_point, self._name())
            self._nodes += later
        y = self._float(x)
        for zero_point_name in filter(None, node.input[2:]):
            y = self._add("Sub", [y, self._float(zero_point_name)])
        self._add("Cast", [self._add("Mul", [y, self._float(node.input[1])])], target, to=dtype)

    def _dynamic(self, node: Any) -> None:
        """The op stays, for the scale and the zero point that it chooses."""
        target, scale, zero_point = node.output
        self._nodes.append(helper.make_node(DYNAMIC, node.input, [self._name(), scale, zero_point]))
        readers = self._readers.get(target) or [node]
        name = self._makers.get(node.input[0], readers[0]).name
        activation = Activation(name, 1.0, readers=tuple(map(qdq.name_of, readers)))
        levels = self._round(self._add("Div", [node.input[0], scale]), activation)
        # Zeros, such as a first state, get a scale of 1 for want of a range, and are kept exactly.
        largest = self._add("ReduceMax", [self._add("Abs", [node.input[0]])], keepdims=0)
        levels = self._add("Mul", [levels, self._add("Sign", [largest])])
        self._add("Add", [levels, self._float(zero_point)], target)

    def _tables(self, name: str) -> Iterator[tuple[Any, int]]:
        """The operands that are integer constants, such as an embedding's, behind this tensor."""
        maker = self._makers.get(name)
        if maker is not None and maker.op_type not in (QUANTIZE, DYNAMIC, "Cast"):
            for place in range(len(maker.input))[_DATA.get(maker.op_type, slice(1))]:
                if (operand := maker.input[place]) not in self._constants:
                    yield from self._tables(operand)
                elif self._constants[operand].data_type in _LEVELS:
                    yield maker, place

    def _one_scale(self, node: Any) -> tuple[Array, Array]:
        if array_of(self._constants[node.input[1]]).size > 1:
            raise NotJudged(f"no allowance: the activation {node.input[0]} has several scales")
        scale, zero_point = qdq.parameters(node, self._constants, ())
        return scale.astype(np.float32), zero_point

    def _round(self, x: str, activation: Activation) -> str:
        if self._in_main:
            self._taps[len(self._activations)] = x
        self._activations.append(activation)
        self._grids.append([self._name() for _ in Grid._fields])
        step, offset, low, high = self._grids[-1]
        x = self._add("Round", [self._add("Div", [x, step])])
        for kind, operand in (("Mul", step), ("Add", offset), ("Max", low), ("Min", high)):
            x = self._add(kind, [x, operand])
        return x

    def _to_levels(self, real: str, scale: Array, zero_point: Array, target: str) -> str:
        values = (numpy_helper.from_array(np.array(v, np.float32)) for v in (scale, zero_point))
        step, middle = (self._add("Constant", [], value=value) for value in values)
        return self._add("Add", [self._add("Div", [real, step]), middle], target)

    def _fed(self, weight: Weight) -> str:
        self._weights[name := self._name()] = weight
        return name

    def _float(self, name: str) -> str:
        return self._add("Cast", [name], to=_FLOAT)

    def _name(self) -> str:
        self._count += 1
        return f"kconform_twin_{self._count}"

    def _add(self, kind: str, inputs: Sequence[str], target: str = "", **given: Any) -> str:
        self._nodes.append(helper.make_node(kind, inputs, [target or self._name()], **given))
        return str(self._nodes[-1].output[0])
