"""Puts inputs and nodes together into a graph, naming each tensor and seeding each layer."""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from kconform.core.sites import Fact
from kconform.generation.graph import Dim, Graph, Input, Keyed, Node, Step, Tensor, input_dims
from kconform.generation.graph.render import literal


@dataclass(frozen=True)
class Code:
    """An argument that is source text, with the fact that known issues see for it."""

    source: str
    fact: Fact


class Assembly:
    def __init__(self, batch: Dim, seed: int = 0) -> None:
        self.batch = batch
        self.inputs: list[Input] = []
        self.nodes: list[Node] = []
        #: Every tensor that an operator may take, the newest last.
        self.tensors: list[Tensor] = []
        #: Whether some node runs only in float32, for lack of other kernels in TensorFlow.
        self.float32_only = False
        self._seed = seed

    def input(
        self,
        *sizes: int,
        dtype: str = "float32",
        values: str = "{uniform}",
        dynamic: Container[int] = (),
    ) -> Tensor:
        """Add an input, and return its tensor.

        `values` is a NumPy expression, in which {uniform} stands for random numbers of the input's
        shape, and {rng} for a seeded generator.
        """
        number = len(self.inputs)
        tensor = Tensor(input_dims(self.batch, sizes, dynamic), dtype, var=f"x{number}")
        rng = f"np.random.default_rng({100 * self._seed + 50 + number})"
        values = values.format(uniform=f"{rng}.uniform(-2, 2, {tensor.sizes})", rng=rng)
        self.inputs.append(Input(tensor, tensor.var, values))
        self.tensors.append(tensor)
        return tensor

    def expression(
        self, op: str, call: str, operands: Sequence[Tensor], result: Tensor, **facts: Fact
    ) -> Tensor:
        """Add a call that is not a layer, and return its result. Such a call drops a mask."""
        return self.function(op, call, operands, [result], facts)

    def function(
        self,
        op: str,
        call: str,
        operands: Sequence[Tensor],
        results: Sequence[Tensor],
        facts: Mapping[str, Fact],
    ) -> Tensor:
        """Add a call that is not a layer and may give several tensors. Return the first."""
        named = self._named([replace(result, masked=False) for result in results])
        return self._add(Node(op, tuple(operands), named, call, tuple(facts.items())))

    def layer(
        self,
        name: str,
        operands: Sequence[Tensor],
        results: Sequence[Tensor],
        config: Mapping[str, Any] | None = None,
        *,
        call: str = "{layer}({0})",
        weights: bool = False,
        facts: Mapping[str, Fact] | None = None,
        definitions: str = "",
    ) -> Tensor:
        """Add one of `keras.layers`. Its `config` also becomes facts that known issues match."""
        config = config or {}
        node = Node(
            op=f"layers.{name}",
            operands=tuple(operands),
            results=self._named(results),
            call=call,
            facts=tuple({**config_facts(config), **(facts or {})}.items()),
            layer=f"layers.{name}",
            arguments=arguments(config),
            weights=self._weights_seed() if weights else None,
            definitions=definitions,
        )
        return self._add(node)

    def custom(
        self,
        op: str,
        kind: str,
        operands: Sequence[Tensor],
        results: Sequence[Tensor],
        methods: str,
        steps: Sequence[Step] | None = None,
        **facts: Fact,
    ) -> Tensor:
        """Add a layer of its own class, for what Keras 3 can only do inside a layer."""
        weighted = "add_weight" in methods or any(step.setup for step in steps or ())
        node = Node(
            op=op,
            operands=tuple(operands),
            results=self._named([replace(result, masked=False) for result in results]),
            call="{layer}(" + ", ".join(f"{{{i}}}" for i in range(len(operands))) + ")",
            facts=tuple(facts.items()),
            layer=f"{kind}{len(self.nodes) + 1}",
            weights=self._weights_seed() if weighted else None,
            methods=methods,
            steps=None if steps is None else tuple(steps),
        )
        return self._add(node)

    def users_layer(self, node: Node, results: Sequence[Tensor]) -> Tensor:
        """Add the node of a user's layer, filling in its results and the seed of its weights."""
        return self._add(replace(node, results=self._named(results), weights=self._weights_seed()))

    def again(self, node: Node, operand: Tensor) -> Tensor:
        """Call a node's layer, with its weights, on another tensor like its operand."""
        shares = node.shares or node.results[0].var
        results = self._named(node.results)
        return self._add(replace(node, operands=(operand,), results=results, shares=shares))

    def in_keras_2(self, **fields: Any) -> None:
        """Record the fields of the last node that have other values in Keras 2."""
        self.nodes[-1] = replace(self.nodes[-1], in_keras_2=tuple(fields.items()))

    def name_last(self, name: str) -> None:
        """Give the last node's layer a name."""
        self.nodes[-1] = replace(self.nodes[-1], name=name)

    def sinks(self) -> list[Tensor]:
        """Return the results that no node consumes."""
        consumed = {tensor for node in self.nodes for tensor in node.operands}
        return [t for node in self.nodes for t in node.results if t not in consumed]

    def finished(self, family: str) -> Graph:
        """Return a Functional model, with the results that nothing consumes in a dict."""
        return Graph(family, tuple(self.inputs), tuple(self.nodes), keyed(self.sinks()))

    def _weights_seed(self) -> int:
        """Return the seed for the next node's weights."""
        return 100 * self._seed + len(self.nodes)

    def _named(self, results: Sequence[Tensor]) -> tuple[Tensor, ...]:
        """Give the next node's results their variable names."""
        stem = f"t{len(self.nodes) + 1}"
        return tuple(replace(t, var=f"{stem}_{i}" if i else stem) for i, t in enumerate(results))

    def _add(self, node: Node) -> Tensor:
        self.nodes.append(node)
        self.tensors += reversed(node.results)
        return node.results[0]


def keyed(outputs: Sequence[Tensor]) -> Keyed:
    return Keyed(tuple((f"y{i}", tensor) for i, tensor in enumerate(outputs)))


def arguments(config: Mapping[str, Any]) -> tuple[str, ...]:
    return tuple(
        f"{name}={value.source if isinstance(value, Code) else literal(value)}"
        for name, value in config.items()
    )


def config_facts(config: Mapping[str, Any]) -> dict[str, Fact]:
    """Return a layer's plain arguments as facts that known issues can match."""
    values = {name: v.fact if isinstance(v, Code) else v for name, v in config.items()}
    return {name: value for name, value in values.items() if isinstance(value, (str, int, float))}


def changed(config: Mapping[str, Any], **defaults: Any) -> dict[str, Any]:
    """Return the arguments that differ from their defaults, as a person would write them."""
    return {key: value for key, value in config.items() if (key, value) not in defaults.items()}
