"""Rewrites a quantized flatbuffer in floats, with ops that round where it had integers."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from kconform.judge.evidence import Array, NotJudged, Port
from kconform.judge.quantized.faithfulness import mean_error
from kconform.judge.quantized.twin import (
    Activation,
    Grid,
    Run,
    Twin,
    Weight,
    along,
    dequantized,
    is_large,
    levels_of,
    unpacked,
)
from kconform.toolchains.litert import flatbuffer as flat
from kconform.toolchains.litert.flatbuffer import has_scale, is_constant, numbers, table
from kconform.toolchains.litert.op_names import op_names
from kconform.worker.job import Artifact

_TYPES = flat.names_in(schema.TensorType)
_FLOAT = schema.TensorType.FLOAT32
#: A hybrid op rounds its float operand to this share of the largest magnitude, or more finely.
_HYBRID_STEP = 1 / 127
#: An 8-bit comparison first brings its operands to multiples of this, whatever their scales.
_COMPARISON_STEP = 2**-8
_COMPARISONS = ("EQUAL", "NOT_EQUAL", "GREATER", "GREATER_EQUAL", "LESS", "LESS_EQUAL")
#: LiteRT's quantization specification gives their results a range of their own.
_FIXED_RANGE = ("SOFTMAX", "LOG_SOFTMAX", "LOGISTIC", "TANH", "L2_NORMALIZATION")
#: Their 16-bit kernels interpolate in a table of 512 segments or fewer, or at 10-bit positions.
_NINE_BITS = ("EXP", "GELU", "LOG", "RSQRT", "SOFTMAX", "LOGISTIC", "TANH", "RESIZE_BILINEAR")
#: XNNPACK agrees with the plain kernels if the mean error of each output is below this.
_AGREEMENT = 1e-4


def with_twin(artifact: Artifact, flatbuffer: bytes) -> Artifact:
    """Return the artifact with its twin and its ports' scales, or as it is if it has no scales."""
    if artifact.outputs is None or not flat.is_quantized(flatbuffer):
        return artifact
    model = schema.ModelT.InitFromPackedBuf(flatbuffer, 0)
    main, inputs, outputs = _interface(model, artifact.inputs, artifact.outputs)

    def scaled(ports: Sequence[Port], places: Sequence[int]) -> Iterator[Port]:
        for port, place in zip(ports, places, strict=True):
            tensor = model.subgraphs[main].tensors[place]
            if has_scale(tensor):
                scale, zero_point = _parameters(tensor)
                port = replace(port, quantization=(float(scale), int(zero_point)))
            yield port

    return replace(
        artifact,
        inputs=list(scaled(artifact.inputs, inputs)),
        outputs=list(scaled(artifact.outputs, outputs)),
        twin=lambda: _LitertRewriter(flatbuffer, main, artifact.inputs, inputs, outputs).twin(),
    )


def _interface(
    model: Any, inputs: Sequence[Port], outputs: Sequence[Port]
) -> tuple[int, list[int], list[int]]:
    """Return the index of the subgraph that is run, and the tensor indices of these ports in it."""
    signatures = sorted(
        model.signatureDefs or (), key=lambda s: s.signatureKey != b"serving_default"
    )
    if signatures:
        main = signatures[0].subgraphIndex
        ends = signatures[0].inputs, signatures[0].outputs
        places = [{each.name.decode(): each.tensorIndex for each in end or ()} for end in ends]
    else:
        main, graph = 0, model.subgraphs[0]
        ends = graph.inputs, graph.outputs
        places = [{graph.tensors[n].name.decode(): n for n in numbers(end)} for end in ends]
    return main, [places[0][p.names[0]] for p in inputs], [places[1][p.names[0]] for p in outputs]


def _runner(content: bytes, outputs: int, xnnpack: bool) -> Run:
    kernels = OpResolverType.AUTO if xnnpack else OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    interpreter = Interpreter(model_content=content, experimental_op_resolver_type=kernels)
    runner = interpreter.get_signature_runner()

    def run(arrays: Sequence[Array]) -> list[Array]:
        results = runner(**{str(n): array for n, array in enumerate(arrays)})
        return [results.get(str(n), np.zeros(0)) for n in range(outputs)]

    return run


def _agree(plain: Sequence[Array], load: Callable[[], Run], arrays: Sequence[Array]) -> bool:
    """Return whether the model that `load` gives runs, and comes close to the `plain` results."""
    try:
        pairs = list(zip(plain, load()(arrays), strict=True))
    except (RuntimeError, ValueError):
        return False
    return all(mean_error(*pair) < _AGREEMENT for pair in pairs)


def _is_int8(tensor: Any) -> bool:
    return has_scale(tensor) and tensor.type in (schema.TensorType.INT8, schema.TensorType.UINT8)


def _parameters(tensor: Any) -> tuple[Array, Array]:
    """Return a tensor's scales and zero points, shaped to broadcast against it."""
    given, shape = tensor.quantization, numbers(tensor.shape)
    # In old files, a bias has the quantized axis of its kernel, although it has only one axis.
    axis = given.quantizedDimension if len(shape) > 1 else 0
    zero_point = np.array(numbers(given.zeroPoint) or [0])
    return along(np.array(given.scale), axis, shape), along(zero_point, axis, shape)


class _LitertRewriter:
    """Builds a flatbuffer's twin. A `place` is a tensor's index in the graph being rewritten."""

    def __init__(
        self,
        flatbuffer: bytes,
        main: int,
        ports: Sequence[Port],
        inputs: Sequence[int],
        outputs: Sequence[int],
    ) -> None:
        self._model = schema.ModelT.InitFromPackedBuf(flatbuffer, 0)
        self._main, self._inputs, self._outputs = main, list(inputs), list(outputs)
        self._names = {place: port.names[0] for place, port in zip(inputs, ports, strict=True)}
        self._weights: list[Weight] = []
        self._activations: list[Activation] = []
        #: The buffer of each weight, and those of each activation's grid.
        self._weight_buffers: list[int] = []
        self._grid_buffers: list[list[int]] = []
        #: The tensors of the main graph that hold activations before their rounding.
        self._taps: dict[int, int] = {}
        #: For the graph that is being rewritten: the names of the ops around each tensor.
        self._makers: dict[int, str] = {}
        self._readers: dict[int, list[str]] = {}
        for buffer in self._model.buffers:
            if buffer.offset > 1:
                buffer.data = np.frombuffer(flatbuffer, np.uint8, buffer.size, buffer.offset)
                buffer.offset = buffer.size = 0

    def twin(self) -> Twin:
        names = [op_names(self._model, number) for number in range(len(self._model.subgraphs))]
        for number, graph in enumerate(self._model.subgraphs):
            self._graph = graph
            self._in_main = number == self._main
            self._makers, self._readers = {}, defaultdict(list)
            for op, name in zip(graph.operators or (), names[number], strict=True):
                self._makers |= dict.fromkeys(numbers(op.outputs), name)
                for place in numbers(op.inputs):
                    self._readers[place].append(name)
            self._rewrite(graph)
        packed = cache(self._packed)

        # XNNPACK is several times as fast, but has faults of its own. So only a large twin uses it,
        # and only if it agrees with the plain kernels on the first call. None means undecided.
        xnnpack: bool | None = None if is_large(self._weights) else False

        def load(weights: Sequence[Array], grids: Sequence[Grid], tapped: bool) -> Run:
            if tapped and not self._taps:
                return lambda arrays: [np.zeros(0)] * len(grids)
            content = packed(tapped)
            view = schema.Model.GetRootAs(content)
            buffers = [*self._weight_buffers, *(n for each in self._grid_buffers for n in each)]
            values = [*weights, *(part for grid in grids for part in grid)]
            for number, value in zip(buffers, values, strict=True):
                view.Buffers(number).DataAsNumpy().view(np.float32)[:] = value.ravel()
            count = len(grids if tapped else self._outputs)
            loaded = cache(partial(_runner, bytes(content), count))

            def run(arrays: Sequence[Array]) -> Sequence[Array]:
                nonlocal xnnpack
                if xnnpack is not None:
                    return loaded(xnnpack)(arrays)
                results = loaded(False)(arrays)
                xnnpack = _agree(results, partial(loaded, True), arrays)
                return results

            return run

        return Twin(self._weights, self._activations, load)

    def _packed(self, tapped: bool) -> bytearray:
        """Serialize the twin. With `tapped`, it outputs the activations before their rounding."""

        def ports(places: dict[int, int]) -> list[Any]:
            return [table(schema.TensorMapT, name=str(n), tensorIndex=t) for n, t in places.items()]

        outputs = self._taps if tapped else dict(enumerate(self._outputs))
        self._model.subgraphs[self._main].outputs = list(dict.fromkeys(outputs.values()))
        signature = table(schema.SignatureDefT, signatureKey="twin", subgraphIndex=self._main)
        signature.inputs, signature.outputs = ports(dict(enumerate(self._inputs))), ports(outputs)
        self._model.signatureDefs = [signature]
        return flat.packed(self._model, sum(weight.values.nbytes for weight in self._weights))

    def _rewrite(self, graph: Any) -> None:
        tensors = graph.tensors = graph.tensors or []
        quantized = {n for n, tensor in enumerate(tensors) if has_scale(tensor)}
        constants = {n for n, tensor in enumerate(tensors) if is_constant(self._model, tensor)}
        operators, graph.operators = graph.operators or [], []
        for place in sorted(quantized.intersection(self._inputs) if self._in_main else ()):
            raw = self._rounded(place, is_input=True)
            graph.inputs = [raw if n == place else n for n in numbers(graph.inputs)]
            self._inputs = [raw if n == place else n for n in self._inputs]
        for op in operators:
            kind, operands = flat.kind_of(self._model, op), numbers(op.inputs)
            if kind in ("QUANTIZE", "DEQUANTIZE") and quantized & {*operands, *numbers(op.outputs)}:
                op.opcodeIndex = flat.code_of(self._model, "CAST")
                op.builtinOptionsType, op.builtinOptions = 0, None
            elif kind in ("MINIMUM", "MAXIMUM") and (
                kept := self._unless_saturated(kind, operands)
            ):
                op.inputs = kept
            elif quantized & constants & set(operands):
                fixed = {-1, *constants, *quantized}
                op.inputs = [n if n in fixed else self._hybrid(n) for n in operands]
            if kind in _COMPARISONS and all(_is_int8(tensors[n]) for n in operands):
                op.inputs = list(map(self._compared, operands))
            if hasattr(op.builtinOptions, "quantizedBiasType"):
                op.builtinOptions.quantizedBiasType = _FLOAT
            op.intermediates = None
            graph.operators.append(op)
            fed = kind == "QUANTIZE" and self._in_main and operands[0] in self._names
            if fed:
                self._names[int(op.outputs[0])] = self._names[operands[0]]
            op.outputs = [
                self._rounded(n, fed) if n in quantized else n for n in numbers(op.outputs)
            ]
        for place in sorted(quantized):
            if place in constants:
                self._dequantize(place)
            tensors[place].type, tensors[place].quantization = _FLOAT, None

    def _unless_saturated(self, kind: str, operands: Sequence[int]) -> list[int]:
        """Return operands that make a MINIMUM or MAXIMUM do nothing, if its limit was lost, or [].

        The constant limit gets the other operand's scale. If calibration never reached the limit,
        it saturates at the last level, and its true value is no longer in the file.
        """
        for limit, other in (operands, operands[::-1]):
            tensor = self._graph.tensors[limit]
            if has_scale(tensor) and is_constant(self._model, tensor):
                levels = self._levels(tensor)
                lowest, highest = levels_of(_TYPES[tensor.type].lower())
                end = highest if kind == "MINIMUM" else lowest
                if not levels.ndim and levels == end:
                    return [other, other]
        return []

    def _levels(self, tensor: Any) -> Array:
        if tensor.sparsity is not None:
            raise NotJudged("no allowance: a quantized weight is stored as a sparse tensor")
        data, shape = self._model.buffers[tensor.buffer].data, numbers(tensor.shape)
        return unpacked(data.tobytes(), _TYPES[tensor.type].lower(), shape)

    def _dequantize(self, place: int) -> None:
        tensor = self._graph.tensors[place]
        levels = self._levels(tensor)
        self._weights.append(dequantized(self._name(place), levels, *_parameters(tensor)))
        tensor.buffer = self._buffer(self._weights[-1].values)
        self._weight_buffers.append(tensor.buffer)

    def _rounded(self, place: int, is_input: bool) -> int:
        """Return a new tensor for the unrounded values, and add ops that round it into `place`."""
        tensor = self._graph.tensors[place]
        raw = self._like(place)
        name = self._names[place] if is_input else self._name(place)
        kind = "" if is_input else flat.kind_of(self._model, self._graph.operators[-1])
        levels = levels_of(_TYPES[tensor.type].lower())
        activation = Activation.of(name, *_parameters(tensor), levels, is_input)
        coarse = kind in _NINE_BITS and tensor.type == schema.TensorType.INT16
        step = activation.step * (2 ** (16 - 9) if coarse else 1)
        activation = replace(activation, step=step, fixed=kind in _FIXED_RANGE)
        self._round(raw, place, replace(activation, readers=tuple(self._readers[place])))
        return raw

    def _compared(self, place: int) -> int:
        """Return a copy of an operand, rounded as an 8-bit comparison rounds it internally."""
        rounded = self._like(place)
        self._round(place, rounded, Activation(self._name(place), _COMPARISON_STEP))
        return rounded

    def _hybrid(self, place: int) -> int:
        """Return a copy of a float operand, rounded as a hybrid op rounds it internally.

        A hybrid op has integer weights, and quantizes its float operand anew in each call.
        """
        tensor = self._graph.tensors[place]
        if tensor.type != _FLOAT or tensor.isVariable:
            return place
        one_axis, whole = (self._constant(np.array([n], np.int32)) for n in (-1, 0))
        magnitudes = self._op("RESHAPE", [self._op("ABS", [place], place), one_axis], None)
        largest = self._op("REDUCE_MAX", [magnitudes, whole], None)
        largest = self._op("MAXIMUM", [largest, self._constant(np.float32(1e-30))], None)
        rounded = self._like(place)
        activation = Activation(self._name(place), _HYBRID_STEP)
        self._round(self._op("DIV", [place, largest], place), rounded, activation)
        return self._op("MUL", [rounded, largest], place)

    def _round(self, source: int, target: int, activation: Activation) -> None:
        """Add ops that round `source` into `target`, on a grid that each load fills in."""
        if self._in_main:
            self._taps[len(self._activations)] = source
        self._activations.append(activation)
        grid = [self._constant(np.float32(activation.step)) for _ in Grid._fields]
        self._grid_buffers.append([self._graph.tensors[place].buffer for place in grid])
        step, offset, low, high = grid
        x = self._op("ROUND", [self._op("DIV", [source, step], target)], target)
        # With x second, MAXIMUM and MINIMUM keep a NaN, for which a quantizer may give any level.
        for kind, operand in (("MUL", step), ("ADD", offset), ("MAXIMUM", low), ("MINIMUM", high)):
            x = self._op(kind, [operand, x], target)
        self._graph.operators[-1].outputs = [target]

    def _op(self, kind: str, inputs: list[int], like: int | None) -> int:
        """Append an op, and return its result, which has the shape of the tensor `like`."""
        result = self._like(like)
        code = flat.code_of(self._model, kind)
        op = table(schema.OperatorT, opcodeIndex=code, inputs=inputs, outputs=[result])
        self._graph.operators.append(op)
        return result

    def _like(self, place: int | None) -> int:
        """Add a float tensor with the shape of the one at `place`, and return its index.

        For None it is a scalar, until the runtime resizes it.
        """
        made = table(schema.TensorT, type=_FLOAT, name="twin", shape=[])
        if place is not None:
            other = self._graph.tensors[place]
            made.shape, made.shapeSignature = other.shape, other.shapeSignature
        self._graph.tensors.append(made)
        return len(self._graph.tensors) - 1

    def _constant(self, value: Any) -> int:
        place = self._like(None)
        tensor = self._graph.tensors[place]
        tensor.type = getattr(schema.TensorType, value.dtype.name.upper())
        tensor.shape, tensor.buffer = list(value.shape), self._buffer(value)
        return place

    def _buffer(self, value: Array) -> int:
        self._model.buffers.append(table(schema.BufferT, data=np.ravel(value).view(np.uint8)))
        return len(self._model.buffers) - 1

    def _name(self, place: int) -> str:
        """Return the name of the op that makes a tensor. A weight goes by the op that reads it."""
        return self._makers.get(place) or next(iter(self._readers[place]), "tensor")
