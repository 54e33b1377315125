"""Draws the statements in the body of a loop or a branch."""

from __future__ import annotations

from kconform.core.sites import slice_facts
from kconform.generation.graph import Step, Tensor
from kconform.generation.graph.builder import Builder


def steps(b: Builder, state: Tensor) -> list[Step]:
    """Draw statements that update the state `h`. They may use the trip `i` and the input `x`."""
    width = state.sizes[-1]
    backwards = slice_facts((..., slice(None, None, -1)), state.shape, state.sizes)
    options = [
        Step("ops.tanh", "h = ops.tanh(h)"),
        Step(
            "ops.matmul",
            "h = ops.matmul(h, self.kernel)",
            f'self.kernel = self.add_weight(shape=({width}, {width}), name="kernel")',
        ),
        Step(
            "ops.add", "h = h + self.bias", f'self.bias = self.add_weight(({width},), name="bias")'
        ),
        Step("ops.subtract", "h = h - x * 0.5"),
        Step("ops.cast", "h = h + ops.cast(i, h.dtype)"),
        Step("getitem", "h = h[..., ::-1]", facts=tuple(backwards.items())),
        Step("ops.sin", "h = ops.sin(h)"),
        Step(
            "layers.Dense",
            "h = self.dense(h)",
            f'self.dense = layers.Dense({width}, "tanh", dtype=self.dtype_policy)\n'
            f"self.dense.build((None, {width}))",
        ),
    ]
    return b.several(options, most=3)
