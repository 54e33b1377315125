"""Turns an ONNX model into float16, but for the ops whose values would overflow it."""

from __future__ import annotations

import graphlib
from collections.abc import Collection, Iterable
from typing import Any

import onnx
from onnx import helper, numpy_helper

from kconform.judge.evidence import Feed
from kconform.toolchains.onnx.exposing import with_every_tensor
from kconform.toolchains.onnx.graph import graphs_in
from kconform.toolchains.onnx.run import call, load_unoptimized
from kconform.worker.half_precision import near_overflow


def to_fp16(onnx_model: bytes, samples: Iterable[Feed]) -> bytes:
    from onnxruntime.transformers.float16 import convert_float_to_float16

    source = onnx.load_model_from_string(onnx_model)
    large = _large_tensors(onnx_model, source.graph, samples)
    # The body of a loop or a branch reads float16 tensors from outside, so it cannot stay behind.
    plain = (node for node in source.graph.node if not _bodies(node))
    kept = [node.name for node in plain if large.intersection([*node.input, *node.output])]
    own = {node.name for node in source.graph.node}
    model = convert_float_to_float16(source, keep_io_types=True, node_block_list=kept)
    _skip_round_trips(model.graph, own)
    _sort(model.graph)
    return bytes(model.SerializeToString())


def _large_tensors(onnx_model: bytes, graph: Any, samples: Iterable[Feed]) -> set[str]:
    large = near_overflow((each.name, numpy_helper.to_array(each)) for each in graph.initializer)
    exposed, made = with_every_tensor(onnx_model)
    session = load_unoptimized(exposed)
    for feed in samples:
        large |= near_overflow([*feed.items(), *zip(made, call(session, feed), strict=True)])
    return large


def _skip_round_trips(graph: Any, own: Collection[str]) -> None:
    """The converter casts to float16 and back between two ops that both stay in float32."""
    casts = [node for node in graph.node if node.op_type == "Cast" and node.name not in own]
    narrowed = {c.output[0]: c for c in casts if c.attribute[0].i == onnx.TensorProto.FLOAT16}
    for cast in casts:
        if first := narrowed.get(cast.input[0]):
            cast.CopyFrom(helper.make_node("Identity", first.input, cast.output, cast.name))
    read = {name for node in graph.node for name in _reads(node)}
    for name in narrowed.keys() - read:
        graph.node.remove(narrowed[name])


def _sort(graph: Any) -> None:
    """ONNX wants each node after those that it reads. The converter puts its casts at the end."""
    makers = {name: place for place, node in enumerate(graph.node) for name in node.output if name}
    needs = {
        place: [makers[name] for name in _reads(node) if name in makers]
        for place, node in enumerate(graph.node)
    }
    nodes = [graph.node[place] for place in graphlib.TopologicalSorter(needs).static_order()]
    ordered = onnx.GraphProto(node=nodes)
    del graph.node[:]
    graph.node.extend(ordered.node)


def _bodies(node: Any) -> list[Any]:
    return [g for each in node.attribute if each.HasField("g") for g in graphs_in(each.g)]


def _reads(node: Any) -> list[str]:
    inner = (name for body in _bodies(node) for each in body.node for name in each.input)
    return [*node.input, *inner]
