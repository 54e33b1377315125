"""Grows a branching graph from a family's constructs."""

from __future__ import annotations

from collections.abc import Sequence

from hypothesis import strategies as st

from kconform.generation.constructs.record import Construct
from kconform.generation.graph import Graph, Node, Tensor
from kconform.generation.graph.assembly import keyed
from kconform.generation.graph.builder import Builder


def grow(
    b: Builder, groups: Sequence[Sequence[Construct]], most: int, stop_one_in: int = 2
) -> None:
    """Add up to `most` constructs, each from one of the groups."""

    # One draw for each construct, its flag included, lets the shrinker delete any one of them.
    @st.composite
    def another(draw: st.DrawFn) -> bool:
        if not draw(st.sampled_from([False, *[True] * (stop_one_in - 1)])):
            return False
        b.choose(*b.choose(*groups)).extend(b)
        return True

    for _ in range(most):
        if not b.draw(another()):
            return


def shared_outputs(b: Builder) -> list[Tensor]:
    """Return the graph's outputs, after sometimes calling one of its layers a second time.

    Sometimes a tensor that a node consumes is made an output too.
    """
    layers = [node for node in b.nodes if _can_be_shared(node)]
    if b.flag(one_in=4) and layers:
        node = b.choose(*layers)
        [x] = node.operands
        y = node.results[0]
        b.again(node, y if y.dims == x.dims else b.expression("ops.multiply", "{0} * 1.5", [x], x))
    outputs = b.sinks()
    inner = [t for node in b.nodes for t in node.results if t not in outputs]
    return [*outputs, b.choose(*inner)] if b.flag(one_in=4) and inner else outputs


def _can_be_shared(node: Node) -> bool:
    plain = len(node.operands) == 1 and not (node.methods or dict(node.facts).get("stateful"))
    floats = all(t.dtype == "float32" and not t.masked for t in (*node.operands, *node.results))
    return node.weights is not None and plain and floats


def finished(b: Builder, family: str) -> Graph:
    """Return the graph as a Functional model with dict outputs.

    Converters lose least of that form, so a fault stands out.
    """
    outputs = keyed(shared_outputs(b))
    return Graph(family, tuple(b.inputs), tuple(b.nodes), outputs, policy=b.policy())


@st.composite
def graphs_of(
    draw: st.DrawFn,
    family: str,
    own: Sequence[Construct],
    others: Sequence[Construct],
    most: int = 3,
) -> Graph:
    b = Builder(draw)
    grow(b, (others, own), most // 2)
    b.choose(*own).extend(b)
    grow(b, (others, own), most - most // 2)
    return finished(b, family)
