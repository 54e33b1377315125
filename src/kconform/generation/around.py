"""Draws models that have other layers before and after a layer of the user's."""

from __future__ import annotations

import inspect
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from hypothesis import reject
from hypothesis import strategies as st
from hypothesis.errors import FailedHealthCheck, InvalidArgument

from kconform.generation.constructs import loops, plain, regularizers, slicing
from kconform.generation.constructs.record import Construct
from kconform.generation.graph import Dim, Form, Graph, Keyed, Node, Tensor
from kconform.generation.graph.assembly import config_facts
from kconform.generation.graph.builder import WORDS, Builder
from kconform.generation.graph.render import literal
from kconform.generation.layer_outputs import Answer, Output, Question, outputs_of
from kconform.generation.spelling import Speller

FAMILY = "own_layer"
_MOST_RANK = 6
_FLOATS = ("float32", "float16", "float64")
_INTEGERS = ("int32", "int64", "int16", "int8", "uint8")
_DTYPES = (*_FLOATS, *_INTEGERS, "bool", "string")
#: The lowest integer, and the one after the highest. A layer refuses those that it cannot take.
_INTEGER_RANGES = ((0, 2), (0, 5), (0, 11), (0, 120), (-9, 10))
#: If Keras refuses this many draws and takes none, the strategy is at fault.
_MOST_REFUSALS = 200

#: These leave a tensor's shape as it is.
_SAME_SHAPE = (
    *(plain.activation, plain.arithmetic, plain.batch_norm),
    *(regularizers.dropout, regularizers.activity, loops.counted, loops.cond),
)
#: Ordinary layers are listed more than once, since converters fuse those with a neighbour.
_ANY_SHAPE = (*plain.CONSTRUCTS, *_SAME_SHAPE, plain.dense, regularizers.dense, slicing.getitem)
_FORMS = (*[Form.FUNCTIONAL] * 4, Form.NESTED, Form.SUBCLASSED)


@dataclass
class Surroundings:
    """The arguments of `strategies.around`, and what Keras has said about their draws."""

    layer: type
    rank: int
    dtype: str
    input_shape: Any
    arguments: Mapping[str, Any]
    _answers: dict[Question, Answer] = field(default_factory=dict)
    _refusals: int = 0

    def __post_init__(self) -> None:
        ancestors = self.layer.__mro__ if inspect.isclass(self.layer) else ()
        if not any(each.__name__ == "Layer" for each in ancestors):
            raise InvalidArgument(
                f"around takes a Keras layer's class and then its arguments, not {self.layer!r}"
            )
        Speller().name_of(self.layer)
        if type(self.rank) is not int or not 1 <= self.rank <= _MOST_RANK:
            raise InvalidArgument(
                f"rank counts the batch, and must be from 1 to {_MOST_RANK}, not {self.rank!r}"
            )
        if self.dtype not in _DTYPES:
            raise InvalidArgument(f"dtype must be one of {', '.join(_DTYPES)}, not {self.dtype!r}")

    def graphs(self) -> st.SearchStrategy[Graph]:
        @st.composite
        def around(draw: st.DrawFn) -> Graph:
            return self._graph(Builder(draw))

        return around()

    def _count_refusal(self) -> None:
        """Count a draw that Keras refused. End the test if it has refused many and taken none."""
        answers = list(self._answers.values())
        self._refusals += 1
        if self._refusals >= _MOST_REFUSALS and all(isinstance(each, str) for each in answers):
            # Hypothesis would try to shrink any other exception.
            raise FailedHealthCheck(
                f"Keras refused all of {self._refusals} draws of {self.layer.__name__}, the "
                f"plainest with {answers[0]}; check the arguments, rank and dtype, and give "
                "input_shape if the layer needs certain sizes"
            )

    def _graph(self, b: Builder) -> Graph:
        arguments = {name: _drawn(b, value) for name, value in self.arguments.items()}
        wanted = self._wanted_sizes(b)
        x = self._input(b, wanted)
        before = _SAME_SHAPE if any(wanted) else _ANY_SHAPE
        for _ in range(b.choose(0, 1, 1, 2)):
            result = _add_one(b, before, x)
            # Any other result stays an output of the model.
            if result.rank == x.rank and not result.empty:
                x = result
        own = self._add_layer(b, x, arguments)
        for tensor in own:
            for _ in range(b.choose(0, 0, 1, 1, 2)):
                tensor = _add_one(b, _ANY_SHAPE, tensor)
        # An output that the layer has named keeps its name.
        keys = {f"y{number}": tensor for number, tensor in enumerate(b.sinks())}
        outputs = Keyed(tuple((own.get(tensor) or key, tensor) for key, tensor in keys.items()))
        return Graph(FAMILY, tuple(b.inputs), tuple(b.nodes), outputs, b.choose(*_FORMS))

    def _wanted_sizes(self, b: Builder) -> Sequence[int | None]:
        """Return the input sizes after the batch that the user asks for, with None for any size."""
        shape = _drawn(b, self.input_shape)
        if shape is None:
            return [None] * (self.rank - 1)
        fits = isinstance(shape, (tuple, list)) and len(shape) == self.rank - 1
        if not fits or not all(n is None or (type(n) is int and n > 0) for n in shape):
            raise InvalidArgument(
                f"input_shape needs a size or None for each of the {self.rank - 1} axes after "
                f"the batch, not {shape!r}"
            )
        return list(shape)

    def _input(self, b: Builder, wanted: Sequence[int | None]) -> Tensor:
        sizes = [given or drawn for given, drawn in zip(wanted, b.sizes(self.rank), strict=True)]
        # Few layers take a dynamic last axis, which sizes their weights.
        dynamic = b.dynamic([axis for axis, size in enumerate(wanted[:-1], 1) if size is None])
        span = b.choose(*_INTEGER_RANGES) if self.dtype in _INTEGERS else _INTEGER_RANGES[0]
        values = _values(self.dtype, (b.batch.first, *sizes), span)
        return b.input(*sizes, dtype=self.dtype, values=values, dynamic=dynamic)

    def _add_layer(self, b: Builder, x: Tensor, arguments: Mapping[str, Any]) -> dict[Tensor, str]:
        """Add the user's layer. Return its results, each with the name that the layer gave it."""
        speller = Speller()
        name = speller.name_of(self.layer)
        node = Node(
            op=name if name.startswith("layers.") else self.layer.__name__,
            operands=(x,),
            results=(),
            call="{layer}({0})",
            facts=tuple(config_facts(arguments).items()),
            layer=name,
            arguments=tuple(f"{key}={speller.value(value)}" for key, value in arguments.items()),
            definitions=speller.imports,
            users_layer=True,
        )
        outputs = self._outputs(b, node)
        results = [_result(output, x) for output in outputs]
        b.users_layer(replace(node, call=_call(outputs)), results)
        names = ["_".join(map(str, each.path)) if _is_named(each) else "" for each in outputs]
        clash = len(set(names)) < len(names) or any(re.fullmatch(r"[xy]\d+", n) for n in names)
        if clash:
            names = [""] * len(names)
        return dict(zip(b.nodes[-1].results, names, strict=True))

    def _outputs(self, b: Builder, node: Node) -> Sequence[Output]:
        """Ask Keras about the layer alone, on an input like its operand."""
        [x] = node.operands
        # Other layers precede it only if it takes floats. Otherwise its operand is the input.
        floats = f"np.random.default_rng(0).uniform(-2, 2, {x.sizes})"
        question = Question.about(node, floats if x.dtype in _FLOATS else b.inputs[0].values)
        if question not in self._answers:
            self._answers[question] = outputs_of(question)
        answer = self._answers[question]
        if isinstance(answer, str):
            self._count_refusal()
            reject()
        return answer


def _drawn(b: Builder, value: Any) -> Any:
    return b.draw(value) if isinstance(value, st.SearchStrategy) else value


def _values(dtype: str, shape: tuple[int, ...], span: tuple[int, int]) -> str:
    """Return the template of a NumPy expression for an input's values."""
    if dtype in _FLOATS:
        return "{uniform}"
    if dtype == "string":
        return f"np.resize({[*WORDS, 'unseen', '']}, {shape})"
    low, high = span
    return f"{{rng}}.integers({0 if dtype == 'uint8' else low}, {high}, {shape})"


def _add_one(b: Builder, constructs: Sequence[Construct], x: Tensor) -> Tensor:
    """Add one of the constructs that take the tensor, if any does. Return its result."""
    fitting = [construct for construct in constructs if construct.accepts(x)]
    if not fitting:
        return x
    b.choose(*fitting).add(b, x)
    return b.nodes[-1].results[0]


def _result(output: Output, operand: Tensor) -> Tensor:
    """Return the tensor for a layer's output, untracked if its sizes may depend on the values."""
    if not len(output.declared) == len(output.first) == len(output.second):
        return Tensor((), output.dtype, tracked=False)
    sizes = zip(output.declared, output.first, output.second, strict=True)
    dims = tuple(Dim(first, second, declared is None) for declared, first, second in sizes)
    pairs = zip(dims, output.declared, strict=True)
    if all(dim in operand.dims if n is None else dim == Dim(n, n) for dim, n in pairs):
        return Tensor(dims, output.dtype)
    return Tensor((), output.dtype, tracked=False)


def _is_named(output: Output) -> bool:
    return any(isinstance(step, str) for step in output.path)


def _call(outputs: Sequence[Output]) -> str:
    """Return the template of the layer's call, which gives its output tensors as a flat tuple."""
    picks = ["".join(f"[{literal(step)}]" for step in output.path) for output in outputs]
    picks = [pick.replace("{", "{{").replace("}", "}}") for pick in picks]
    first, *others = picks
    if not others:
        return "{layer}({0})" + first
    return ", ".join(["(result := {layer}({0}))" + first, *(f"result{pick}" for pick in others)])
