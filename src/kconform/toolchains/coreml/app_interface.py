"""Removes what coremltools puts around a model for an app: image inputs and class labels."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from kconform.toolchains.coreml.mil.program import Block

#: How coremltools ends the names of the ops that scale an image's pixels and add its bias.
_PREPROCESSING = ("__scaled__", "__biased__")


def has_app_interface(spec: Any) -> bool:
    description = spec.description
    images = any(each.type.HasField("imageType") for each in description.input)
    return images or bool(description.predictedFeatureName)


def bare(program: Block, spec: Any) -> Block:
    """Return the program without its image preprocessing and its class labels.

    It then takes and gives the same tensors as the Keras model.
    """
    images = {each.name for each in spec.description.input if each.type.HasField("imageType")}
    operations = []
    outputs = list(program.outputs)
    for op in program.operations:
        if op.outputs[0].name.endswith(_PREPROCESSING) and op.inputs["x"][0] in images:
            images.add(op.outputs[0].name)
            operations.append(replace(op, type="identity", inputs={"x": op.inputs["x"]}))
        elif op.type == "classify":
            [probabilities] = op.inputs["probabilities"]
            labels = [variable.name for variable in op.outputs]
            outputs = [name for name in outputs if name not in (*labels, probabilities)]
            outputs.insert(0, probabilities)
        else:
            operations.append(op)
    return replace(program, operations=tuple(operations), outputs=tuple(outputs))
