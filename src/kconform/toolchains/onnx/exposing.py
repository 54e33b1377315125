"""Copies of an ONNX model in which a runtime cannot keep the inner results to itself."""

from __future__ import annotations

import io
from typing import Any

import onnx
from onnx import helper

from kconform.toolchains.onnx.graph import graphs_in


def with_every_tensor(onnx_model: bytes | str) -> tuple[bytes, dict[str, str]]:
    """Return a model that gives all the main graph's results, and the node of each, in order."""
    proto = _whole(onnx_model)
    made = {name: node.name for node in proto.graph.node for name in node.output if name}
    del proto.graph.output[:]
    proto.graph.output.extend(onnx.ValueInfoProto(name=name) for name in made)
    return proto.SerializeToString(), made


def with_results_rounded(onnx_model: bytes | str) -> bytes:
    """The CPU provider computes a run of float16 ops in float32, and rounds only at its end."""
    proto = _whole(onnx_model)
    for graph in list(graphs_in(proto.graph)):
        _hold_each_result(graph)
    return bytes(proto.SerializeToString())


def _whole(onnx_model: bytes | str) -> Any:
    file = onnx_model if isinstance(onnx_model, str) else io.BytesIO(onnx_model)
    return onnx.load_model(file, "protobuf")


def _hold_each_result(graph: Any) -> None:
    """Pass each result through two Identity nodes. Those have a kernel for float16.

    One alone would be moved to float32 with its neighbours.
    """
    for position, node in reversed(list(enumerate(graph.node, 1))):
        for place, name in enumerate(node.output):
            if name:
                computed, held = f"{name}__computed", f"{name}__held"
                node.output[place] = computed
                graph.node.insert(position, helper.make_node("Identity", [held], [name]))
                graph.node.insert(position, helper.make_node("Identity", [computed], [held]))
