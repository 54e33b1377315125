"""Draws graphs that mix the constructs of all families, in any form of model."""

from __future__ import annotations

from hypothesis import strategies as st

from kconform.generation.constructs import loops, plain, regularizers, slicing
from kconform.generation.constructs.record import Construct
from kconform.generation.families import RECURRENT
from kconform.generation.forms import dressed, is_chain
from kconform.generation.graph import Form, Graph
from kconform.generation.graph.builder import Builder
from kconform.generation.growth import grow, shared_outputs

_FAMILIES: tuple[tuple[Construct, ...], ...] = (
    (slicing.getitem, slicing.computed_bounds),
    regularizers.PENALTIES + regularizers.TRAINING_ONLY,
    loops.CONSTRUCTS + RECURRENT,
)


@st.composite
def graphs(draw: st.DrawFn) -> Graph:
    b = Builder(draw)
    grow(b, (plain.CONSTRUCTS, *_FAMILIES, *_FAMILIES, [plain.merge]), most=5, stop_one_in=12)
    if not b.nodes:
        plain.dense.extend(b)
    outputs = shared_outputs(b)
    forms = [form for form in Form if form is not Form.SEQUENTIAL or is_chain(b, outputs)]
    return dressed(b, "mixed", outputs, b.choose(Form.FUNCTIONAL, *forms))
