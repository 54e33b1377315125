"""Which release of onnxruntime first loads a model. Each number is the N of a version 1.N."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import onnx

from kconform.toolchains.onnx.graph import graphs_in

#: From onnxruntime's table of compatibility.
_BY_OPSET = {12: 3, 13: 6, 14: 8, 15: 9, 16: 11, 17: 12, 18: 14, 19: 15, 20: 17, 21: 18}
_BY_IR_VERSION = {7: 3, 8: 9, 9: 15, 10: 18}
#: Before this release, ConvInteger has a kernel only for unsigned weights.
_SIGNED_CONVOLUTION = 24


def oldest_runtime(proto: Any) -> str:
    opset = max((each.version for each in proto.opset_import if not each.domain), default=0)
    needs = [_release(_BY_OPSET, opset), _release(_BY_IR_VERSION, proto.ir_version)]
    graphs = list(graphs_in(proto.graph))
    signed = {t.name for g in graphs for t in g.initializer if t.data_type == onnx.TensorProto.INT8}
    if any(n.op_type == "ConvInteger" and n.input[1] in signed for g in graphs for n in g.node):
        needs.append(_SIGNED_CONVOLUTION)
    return f"1.{max(needs)}"


def _release(table: Mapping[int, int], version: int) -> int:
    return max((release for since, release in table.items() if since <= version), default=0)
