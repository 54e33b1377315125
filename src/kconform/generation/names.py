"""Draws simple models with many inputs and outputs, to test their names and order."""

from __future__ import annotations

from hypothesis import strategies as st

from kconform.generation.constructs import plain
from kconform.generation.forms import dressed
from kconform.generation.graph import Form, Graph, Tensor
from kconform.generation.graph.builder import Builder

MOST_OUTPUTS = 12


@st.composite
def graphs(draw: st.DrawFn) -> Graph:
    b = Builder(draw)
    form = b.choose(Form.FUNCTIONAL, *Form)
    sizes = b.sizes(3 if b.flexible else 2)
    dynamic = range(1, len(sizes))
    if form is Form.SEQUENTIAL:
        b.source(*sizes, dynamic=dynamic)
        for _ in range(b.choose(1, 2, 3)):
            plain.dense.add(b, b.tensors[-1])
        return dressed(b, "names", b.tensors[-1:], form)
    # The inputs share one shape, as do many outputs, so only their values show a mix-up.
    inputs = [b.source(*sizes, dynamic=dynamic) for _ in range(b.choose(1, 2, 3))]
    trunk = inputs[0]
    for other in inputs[1:]:
        trunk = b.layer("Subtract", [trunk, other], [trunk], call="{layer}([{0}, {1}])")
    outputs = [_head(b, trunk)]
    for _ in range(b.choose(1, 2, 3, 1, *range(2, MOST_OUTPUTS + 1), MOST_OUTPUTS) - 1):
        kind = b.choose(*["head"] * 10, "repeat", "input", "shared")
        if kind == "head":
            outputs.append(_head(b, trunk))
        elif kind == "shared":
            first = next(node for node in b.nodes if outputs[0] in node.results)
            outputs.append(b.again(first, inputs[-1]))
        else:
            outputs.append(b.choose(*(outputs if kind == "repeat" else inputs)))
    return dressed(b, "names", outputs, form)


def _head(b: Builder, trunk: Tensor) -> Tensor:
    units = b.size(3)
    return b.layer(
        "Dense", [trunk], [plain.with_features(trunk, units)], {"units": units}, weights=True
    )
