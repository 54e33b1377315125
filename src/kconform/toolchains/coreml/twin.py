"""Builds the twin of a quantized ML Program: the same program in floats, with adjustable rounding.

The twin runs on the evaluator, with the ops that quantize replaced.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from kconform.judge.evidence import Array, NotJudged
from kconform.judge.quantized.twin import Activation, Grid, Run, Twin, Weight, along, levels_of
from kconform.toolchains.coreml.mil.compression import blocks
from kconform.toolchains.coreml.mil.evaluator import evaluate
from kconform.toolchains.coreml.mil.program import Block, MilOp, Variable
from kconform.toolchains.coreml.mil.semantics import OPS

#: Each op that stands for rounded weights, and the parameter that holds their levels.
_ROUNDED = {
    "constexpr_affine_dequantize": "quantized_data",
    "constexpr_blockwise_shift_scale": "data",
    "constexpr_lut_to_dense": "lut",
}


def is_quantized(program: Block) -> bool:
    return any(op.type in (*_ROUNDED, "quantize") for op in program.walk())


def twin_of(program: Block, inputs: Sequence[str], outputs: Sequence[str]) -> Twin:
    values: dict[str, Any] = {}
    weights: dict[str, Weight] = {}
    activations: dict[str, Activation] = {}
    for op in program.walk():
        name, given = op.outputs[0].name, _constants(op, values)
        if op.type == "const":
            values[name] = op.value
        elif op.type in _ROUNDED:
            values[name] = OPS[op.type](**given)
            # The levels may be rounded weights themselves, as those of a table of integers are.
            inner = weights.pop(str(op.inputs[_ROUNDED[op.type]][0]), None)
            step = _step(op.type, given) * (1 if inner is None else 1 + inner.step.max())
            weights[name] = Weight(name, values[name].astype(np.float32), np.abs(step))
        elif op.type.startswith("constexpr") and op.type in OPS:
            values[name] = OPS[op.type](**given)
        elif op.type == "quantize":
            source = op.inputs["input"][0]
            scales = _one_scale(given, source)
            levels = levels_of(str(given["output_dtype"]))
            activations[name] = Activation.of(source, *scales, levels, source in inputs)
    sources = {
        op.outputs[0].name: op.inputs["input"][0]
        for op in program.operations
        if op.type == "quantize"
    }

    def load(changed: Sequence[Array], grids: Sequence[Grid], tapped: bool) -> Run:
        wanted = [sources.get(name, "") for name in activations] if tapped else outputs
        given = dict(zip([*weights, *activations], [*changed, *grids], strict=True))
        floats = replace(_in_floats(program, given, values), outputs=tuple(filter(None, wanted)))

        def run(arrays: Sequence[Array]) -> list[Array]:
            results = evaluate(floats, dict(zip(inputs, arrays, strict=True)))
            return [results.get(name, np.zeros(0)) for name in wanted]

        return run

    return Twin(list(weights.values()), list(activations.values()), load)


def _constants(op: MilOp, values: Mapping[str, Any]) -> dict[str, Any]:
    """Return an op's constant arguments by parameter name. `values` has the constants so far."""
    given = {name: items[0] for name, items in op.inputs.items() if items}
    found = {n: values.get(v) if isinstance(v, str) else v for n, v in given.items()}
    # These become floats, since levels less a zero point may not fit into the levels' dtype.
    wide = ("data", "offset", "zero_point")
    return {n: v.astype(float) if n in wide else v for n, v in found.items() if v is not None}


def _one_scale(given: Mapping[str, Any], source: str) -> tuple[float, float]:
    if given["scale"].size > 1:
        raise NotJudged(f"no allowance: the activation {source} has several scales")
    return float(given["scale"].item()), float(np.ravel(given.get("zero_point", 0))[0])


def _step(kind: str, given: Mapping[str, Any]) -> Any:
    """Return the distance between the levels of a compressed weight."""
    if kind == "constexpr_affine_dequantize":
        return along(given["scale"], int(given["axis"]), given["quantized_data"].shape)
    if kind == "constexpr_blockwise_shift_scale":
        return blocks(given["scale"], given["data"].shape)
    return OPS[kind](**{**given, "lut": _gaps(given["lut"].astype(float))})


def _gaps(lut: Array) -> Array:
    """Return how far each entry of a table is from the farther of its two neighbours in value."""
    if lut.ndim > 1 and lut.shape[-1] > 1:
        raise NotJudged("no allowance: a table of vectors does not say how far its entries reach")
    entries = lut.reshape(1 if lut.ndim == 1 else -1, lut.shape[-min(lut.ndim, 2)])
    order = np.argsort(entries, axis=1)
    gaps = np.pad(np.diff(np.take_along_axis(entries, order, 1)), [(0, 0), (1, 1)])
    wider = np.maximum(gaps[:, :-1], gaps[:, 1:])
    return np.take_along_axis(wider, np.argsort(order, axis=1), 1).reshape(lut.shape)


def _in_floats(block: Block, given: Mapping[str, Any], values: Mapping[str, Any]) -> Block:
    """Return the block with the weights in `given` as constants, and with its grids as rounding."""
    operations: list[MilOp] = []
    for op in block.operations:
        result = op.outputs[0]
        if result.name not in given:
            inner = tuple(_in_floats(each, given, values) for each in op.blocks)
            operations.append(replace(op, blocks=inner))
        elif op.type in _ROUNDED:
            operations.append(MilOp("const", {}, op.outputs, value=given[result.name]))
        else:
            operations += _rounding(op, given[result.name], values)
    return replace(block, operations=tuple(operations))


def _rounding(op: MilOp, grid: Grid, values: Mapping[str, Any]) -> list[MilOp]:
    """Return the float ops that replace a `quantize` op, and give its levels on this grid.

    They round with `floor`, since what `round` does with a tie is not documented.
    """
    name, x = op.outputs[0].name, op.inputs["input"][0]
    scale, zero_point = map(np.array, _one_scale(_constants(op, values), x))
    steps = [
        ("real_div", grid.step),
        ("add", np.array(0.5)),
        ("floor", None),
        ("mul", grid.step),
        ("add", grid.offset),
        ("maximum", grid.low),
        ("minimum", grid.high),
        ("real_div", scale),
        ("add", zero_point),
    ]
    made = []
    for number, (kind, y) in enumerate(steps, 1):
        result = Variable(name if number == len(steps) else f"{name}/{number}", "float64", None)
        inputs = {"x": (x,)} if y is None else {"x": (x,), "y": (y,)}
        made.append(MilOp(kind, inputs, (result,)))
        x = result.name
    return made
