"""A model's outward form: its class, how its outputs are nested, and what things are called."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from kconform.generation.graph import Form, Graph, Keyed, Outputs, Tensor
from kconform.generation.graph.builder import Builder

#: Output names, in neither alphabetical order nor order of length. There are more than ten, since
#: `output_10` sorts before `output_2`.
PLAIN = (
    *("score", "box", "zeta", "alpha", "mask", "label", "depth", "heat"),
    *("y2", "y10", "y1", "embedding_norm", "count", "aux"),
)
#: Keras accepts all of these. Some are what converters call things themselves.
AWKWARD = (
    *("Score", "class-id", "box.xy", "two words", "3d", "größe", "lambda", "_hidden"),
    *("output_0", "Identity", "a:0", "n" * 120),
)
#: A dict key can also hold what a layer's name cannot.
AWKWARD_KEYS = (*AWKWARD, "head/score", "x0")
PLAIN_INPUTS = ("image", "tokens", "features", "bias_in", "state", "extra", "context", "hint")
AWKWARD_INPUTS = ("Image", "input-a", "in.x", "2d", "in put", "entrée")


class _Names:
    """Hands out each name of a pool once."""

    def __init__(self, b: Builder, plain: Sequence[str], awkward: Sequence[str]) -> None:
        self._b = b
        self._plain = list(plain)
        self._awkward = list(awkward)
        self._last = plain[-1]
        self._count = 0

    def take(self) -> str:
        self._count += 1
        pool = self._awkward if self._awkward and self._b.flag() else self._plain
        if not pool:
            return f"{self._last}_{self._count}"
        return pool.pop(self._b.choose(*range(len(pool))))


def is_chain(b: Builder, outputs: Sequence[Tensor]) -> bool:
    """Return whether a Sequential model can hold the graph."""
    flow = [b.inputs[0].tensor, *(node.results[0] for node in b.nodes)]
    return (
        len(b.inputs) == 1
        and list(outputs) == flow[-1:]
        and all(
            node.layer and node.operands == (source,) and len(node.results) == 1
            for node, source in zip(b.nodes, flow, strict=False)
        )
    )


def dressed(b: Builder, family: str, outputs: Sequence[Tensor], form: Form) -> Graph:
    """Return the finished graph, with drawn names for its inputs and outputs, and their nesting."""
    awkward = b.choose("", "", "", "", "keys", "keys", "layers", "inputs")
    input_names = _Names(b, PLAIN_INPUTS, AWKWARD_INPUTS if awkward == "inputs" else ())
    layer_names = _Names(b, PLAIN, AWKWARD if awkward == "layers" else ())
    keys = _Names(b, PLAIN, AWKWARD_KEYS if awkward == "keys" else ())
    inputs = tuple(
        replace(item, name=input_names.take()) if awkward == "inputs" or b.flag() else item
        for item in b.inputs
    )
    nodes = []
    for node in b.nodes:
        is_output_layer = node.layer and not node.shares and set(node.results) & set(outputs)
        if is_output_layer and not b.flag(one_in=4):
            node = replace(node, name=layer_names.take())
        nodes.append(node)
    layout = "single" if form is Form.SEQUENTIAL else b.choose("dict", "list", "nested", "single")
    tree = _arranged(b, outputs, layout, keys)
    keyed_inputs = len(inputs) > 1 and b.flag()
    return Graph(family, inputs, tuple(nodes), tree, form, keyed_inputs, b.policy())


def _arranged(b: Builder, outputs: Sequence[Outputs], layout: str, keys: _Names) -> Outputs:
    """Return the outputs in this layout: "single", "dict", "list" or "nested"."""
    if layout == "single" and len(outputs) == 1:
        return outputs[0]
    if layout == "dict":
        return Keyed(tuple((keys.take(), output) for output in outputs))
    if layout != "nested":
        return tuple(outputs)
    split = b.choose(*range(len(outputs)))
    inner = _arranged(b, outputs[split:], b.choose("dict", "list"), keys)
    return _arranged(b, [*outputs[:split], inner], b.choose("dict", "list"), keys)
