"""Keeps the means of normalization layers away from onnxruntime's int8 pooling.

tf2onnx writes a mean as a GlobalAveragePool. A normalization takes the mean of centred values,
which is about zero, and the int8 kernel refuses the tiny scale that this gets. It raises inside its
thread pool, which can crash the process. ReduceMean has no int8 kernel, and so stays in floats.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

#: From this opset on, ReduceMean takes its axes as an input.
_AXES_AS_INPUT = 18


def as_reductions(content: bytes, is_chosen: Callable[[Any], bool]) -> bytes:
    """Make a ReduceMean of each GlobalAveragePool that is chosen, and whose rank is known."""
    proto = onnx.load_model_from_string(content)
    graph = proto.graph
    pools = [n for n in graph.node if n.op_type == "GlobalAveragePool" and is_chosen(n)]
    if not pools:
        return content
    opset = next(each.version for each in proto.opset_import if not each.domain)
    ranks = {each.name: len(each.type.tensor_type.shape.dim) for each in graph.value_info}
    for node in pools:
        rank = ranks.get(node.input[0]) or ranks.get(node.output[0])
        if not rank:
            continue
        node.op_type, axes = "ReduceMean", list(range(2, rank))
        if opset < _AXES_AS_INPUT:
            node.attribute.append(helper.make_attribute("axes", axes))
        else:
            node.input.append(f"{node.output[0]}/axes")
            graph.initializer.append(numpy_helper.from_array(np.array(axes), node.input[1]))
    return bytes(proto.SerializeToString())
