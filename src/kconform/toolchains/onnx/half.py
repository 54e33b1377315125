"""Turns an ONNX model into float16, except for the ops whose values would overflow it."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import Any

import onnx
from onnx import helper, numpy_helper

from kconform.judge.evidence import Feed
from kconform.toolchains.onnx.exposing import with_every_tensor
from kconform.toolchains.onnx.order import bodies, reads, sort_nodes
from kconform.toolchains.onnx.session import call, load_unoptimized
from kconform.worker.half_precision import near_overflow


def to_fp16(onnx_model: bytes, samples: Iterable[Feed]) -> bytes:
    from onnxruntime.transformers.float16 import convert_float_to_float16

    source = onnx.load_model_from_string(onnx_model)
    large = _large_tensors(onnx_model, source.graph, samples)
    # A loop or a branch cannot stay in float32, since its body reads float16 tensors from outside.
    plain = (node for node in source.graph.node if not bodies(node))
    kept = [node.name for node in plain if large.intersection([*node.input, *node.output])]
    own = {node.name for node in source.graph.node}
    model = convert_float_to_float16(source, keep_io_types=True, node_block_list=kept)
    _skip_round_trips(model.graph, own)
    sort_nodes(model.graph)
    return bytes(model.SerializeToString())


def _large_tensors(onnx_model: bytes, graph: Any, samples: Iterable[Feed]) -> set[str]:
    large = near_overflow((each.name, numpy_helper.to_array(each)) for each in graph.initializer)
    exposed, made = with_every_tensor(onnx_model)
    session = load_unoptimized(exposed)
    for feed in samples:
        large |= near_overflow([*feed.items(), *zip(made, call(session, feed), strict=True)])
    return large


def _skip_round_trips(graph: Any, own: Collection[str]) -> None:
    """Remove the casts to float16 and back that the converter puts between two float32 ops.

    `own` names the nodes that the model had before, whose casts must stay.
    """
    casts = [node for node in graph.node if node.op_type == "Cast" and node.name not in own]
    narrowed = {c.output[0]: c for c in casts if c.attribute[0].i == onnx.TensorProto.FLOAT16}
    for cast in casts:
        if first := narrowed.get(cast.input[0]):
            cast.CopyFrom(helper.make_node("Identity", first.input, cast.output, cast.name))
    read = {name for node in graph.node for name in reads(node)}
    for name in narrowed.keys() - read:
        graph.node.remove(narrowed[name])
