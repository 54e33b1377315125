"""Gives each op of a flatbuffer a name that tells its Keras layer."""

from __future__ import annotations

from typing import Any

from kconform.toolchains.litert.flatbuffer import kind_of, numbers

_CONVERSIONS = ("QUANTIZE", "DEQUANTIZE")


def op_names(model: Any, subgraph: int) -> list[str]:
    """Return a name for each op: that of its result, or of the model's output that this becomes.

    A QUANTIZE or DEQUANTIZE op takes the name of the first op that reads its result.
    """
    graph = model.subgraphs[subgraph]
    ops = graph.operators or []
    converts = [kind_of(model, op) in _CONVERSIONS for op in ops]
    names = {n: (tensor.name or b"tensor").decode() for n, tensor in enumerate(graph.tensors or ())}
    signatures = (each for each in model.signatureDefs or () if each.subgraphIndex == subgraph)
    outputs = {p.tensorIndex: p.name.decode() for each in signatures for p in each.outputs or ()}
    for op, is_conversion in reversed(list(zip(ops, converts, strict=True))):
        if is_conversion and op.outputs[0] in outputs:
            outputs[int(op.inputs[0])] = outputs[op.outputs[0]]
    names |= outputs
    own = [next((names[n] for n in numbers(op.outputs)), "tensor") for op in ops]
    for at in reversed(range(len(ops))):
        if converts[at]:
            later = (
                n for n in range(at + 1, len(ops)) if ops[at].outputs[0] in numbers(ops[n].inputs)
            )
            own[at] = own[next(later, at)]
    return own
