"""Reads the graph of a saved ML Program, for `kconform inspect`."""

from __future__ import annotations

import math
from collections import ChainMap
from collections.abc import Mapping, MutableMapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import coremltools as ct
import numpy as np

from kconform.core.errors import InputError
from kconform.core.model_graph import GraphOp, GraphTensor, ModelGraph, Scales, side_by_side
from kconform.toolchains.coreml.mil.program import Block, main_function, read_program
from kconform.worker.messages import reading

_BODIES = {"while_loop": ("cond", "body"), "cond": ("then", "else")}
_ATTRIBUTES = {"perm": "perm", "kernel_sizes": "kernel", "strides": "strides", "groups": "groups"}


def coreml_functions(path: str) -> dict[str, Block]:
    """Return the functions of a package's program by name, the main one first."""
    with reading(path):
        saved = ct.models.MLModel(path, skip_model_load=True)
        spec = saved.get_spec()
        if (kind := spec.WhichOneof("Type")) != "mlProgram":
            raise InputError(
                f"{Path(path).resolve()} holds a {kind}; convert it with convert_to='mlprogram'"
            )
        names = dict.fromkeys([main_function(spec), *sorted(spec.mlProgram.functions)])
        return {name: read_program(spec, saved.weights_dir, name) for name in names}


def read(path: str) -> dict[str, Any]:
    return asdict(side_by_side({n: _graph(b, {}) for n, b in coreml_functions(path).items()}))


def _graph(block: Block, outer: MutableMapping[str, Any]) -> ModelGraph:
    values = ChainMap({}, outer)
    tensors = {
        name: GraphTensor(None if each.shape is None else [*each.shape], each.dtype or "list")
        for name, each in block.variables().items()
    }
    operations = []
    for op in block.operations:
        outputs = [variable.name for variable in op.outputs]
        if op.type == "const":
            values[outputs[0]] = op.value
            tensor = tensors[outputs[0]]
            tensor.constant = True
            if op.value is not None and op.value.ndim and op.value.dtype.kind == "f":
                tensor.params = op.value.size
            continue
        # The main operand, `x`, comes first, as in the other formats.
        given = sorted(op.inputs.items(), key=lambda item: item[0] != "x")
        inputs = [item for _, items in given for item in items if isinstance(item, str)]
        constants: dict[str, Any] = {
            name: values.get(items[0]) for name, items in given if isinstance(items[0], str)
        }
        if op.type.startswith("constexpr") or op.type == "quantize":
            stored = {n: v[0] for n, v in given if not isinstance(v[0], str)} | constants
            if _compressed(op.type, stored, tensors[outputs[0]]):
                continue
        attrs = {
            key: constants[name].tolist()
            for name, key in _ATTRIBUTES.items()
            if constants.get(name) is not None
        }
        if op.type.startswith("conv") and constants.get("weight") is not None:
            attrs |= {"channels_first": True, "kernel": constants["weight"].shape[2:]}
        labels = _BODIES.get(op.type) or [f"block{i}" for i in range(len(op.blocks))]
        bodies = {name: _graph(each, values) for name, each in zip(labels, op.blocks, strict=True)}
        operations.append(GraphOp(outputs[0], op.type, inputs, outputs, attrs, bodies))
    return ModelGraph(
        [variable.name for variable in block.inputs], [*block.outputs], operations, tensors
    )


def _compressed(kind: str, given: Mapping[str, Any], result: GraphTensor) -> bool:
    """Record on `result` the scales of a `quantize` or `constexpr` op.

    Return whether the result is a constant, in which case the op is not shown as a node.
    """
    if given.get("scale") is not None:
        points = [given[name] for name in ("zero_point", "offset") if name in given]
        axis = None if given.get("axis") is None else int(given["axis"])
        result.scales = Scales.of(np.ravel(given["scale"]), np.ravel(points), axis)
    if kind != "quantize":
        result.constant = True
        result.params = math.prod(size for size in result.shape or () if isinstance(size, int))
    return result.constant
