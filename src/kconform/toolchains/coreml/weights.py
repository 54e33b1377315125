"""Converts a model without its large matrices, and then puts them into the ML Program.

coremltools' TensorFlow front end holds about twenty copies of every constant.
"""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import coremltools as ct
from coremltools.converters.mil import Builder

from kconform.toolchains.coreml.convert import Axis, bounded_and_typed
from kconform.worker.export.weights import large_weights, with_weights_as_inputs

#: The ops that multiply by a matrix, or look up its rows.
_PRODUCTS = ("MatMul", "BatchMatMulV2", "Einsum", "GatherV2", "ResourceGather")
_HANDING_ON = ("ReadVariableOp", "Identity", "Transpose")


def large_matrices(traced: Any) -> dict[str, Any]:
    """Return the large weights that are only multiplied or looked up in.

    A convolution's kernel is not among them: the front end needs it as a constant to choose its op.
    """
    return large_weights(traced, _is_only_multiplied)


def _is_only_multiplied(tensor: Any) -> bool:
    return all(
        op.type in _PRODUCTS or (op.type in _HANDING_ON and _is_only_multiplied(op.outputs[0]))
        for op in tensor.consumers()
    )


def convert(
    function: Any, matrices: dict[str, Any], shapes: Sequence[Sequence[Axis]], folder: Path
) -> tuple[str, Any]:
    """Return the path of the fp32 package, and the trace whose tensors name its ports."""
    traced = with_weights_as_inputs(function, matrices).get_concrete_function()
    types = bounded_and_typed(traced, "FLOAT32", [*shapes, *(m.shape for m in matrices.values())])
    program = ct.convert(
        [traced], "tensorflow", types, convert_to="milinternal", pass_pipeline=ct.PassPipeline.EMPTY
    )
    main = program.functions["main"]
    with main:
        for name, variable in matrices.items():
            constant = Builder.const(val=variable.numpy(), before_op=main.operations[0])
            main.replace_uses_of_var_after_op(None, main.inputs[name], constant)
            del main.inputs[name], main.placeholder_inputs[name]
    own = tuple(types[: len(shapes)])
    main.set_input_types(own)
    options = {"compute_precision": ct.precision.FLOAT32, "skip_model_load": True}
    converted = ct.convert(program, "milinternal", list(own), convert_to="mlprogram", **options)
    package = f"{folder}/FLOAT32.mlpackage"
    converted.save(package)
    return package, traced
