"""Reads the graph of a Keras model, for `kconform inspect`. Weights appear as constants."""

from __future__ import annotations

import math
import tempfile
from dataclasses import asdict
from pathlib import Path
from typing import Any

from kconform.core.case import Case
from kconform.core.model_graph import GraphOp, GraphTensor, ModelGraph
from kconform.worker.model import interface, loading
from kconform.worker.model.facts import op_name
from kconform.worker.model.network import Ref, network_of


def read(case: dict[str, Any]) -> dict[str, Any]:
    parsed = Case.from_json(case)
    with tempfile.TemporaryDirectory() as folder:
        module = loading.load_module(parsed, Path(folder))
        return asdict(_graph(loading.build_model(parsed, module)))


def _graph(model: Any) -> ModelGraph:
    graph = ModelGraph([], [], [], {})
    network = network_of(model)
    tensors = interface.symbolic(model)
    if network is None or tensors is None:
        # How a subclassed model connects its layers is only in its code.
        graph.operations += [_operation(graph, layer, [], []) for layer in model.layers]
        return graph
    sources = interface.input_slots(tensors[0])
    names = {
        ref: s.label for ref, s in zip(interface.flatten(network.inputs), sources, strict=True)
    }
    graph.inputs += names.values()
    keys = {ref: "/".join(map(str, path)) for path, ref in interface.leaves(network.outputs)}
    keyed = isinstance(network.outputs, dict)

    def name(ref: Ref, stem: str) -> str:
        wanted = keys[ref] if keyed and ref in keys else stem
        names.setdefault(ref, f"{wanted}#{len(names)}" if wanted in graph.tensors else wanted)
        graph.tensors[names[ref]] = GraphTensor([*ref.shape], ref.dtype)
        return names[ref]

    for ref in list(names):
        name(ref, "")
    for call in network.calls:
        outputs = [name(ref, call.operation.name) for ref in call.results]
        inputs = [names[ref] for ref in call.operands]
        graph.operations.append(_operation(graph, call.operation, inputs, outputs))
    graph.outputs += [names[ref] for ref in keys]
    return graph


def _operation(graph: ModelGraph, layer: Any, inputs: list[str], outputs: list[str]) -> GraphOp:
    op = op_name(layer).removeprefix("layers.")
    if isinstance(layer, loading.keras.Model):
        return GraphOp(layer.name, op, inputs, outputs, bodies={"model": _graph(layer)})
    weights = {f"weight {id(weight)}": weight for weight in getattr(layer, "weights", ())}
    for key, weight in weights.items():
        graph.tensors[key] = GraphTensor(
            [*weight.shape], constant=True, params=math.prod(weight.shape)
        )
    attrs: dict[str, Any] = {
        "channels_first": getattr(layer, "data_format", "") == "channels_first"
    }
    window = getattr(layer, "kernel_size", None) or getattr(layer, "pool_size", None)
    if isinstance(window, (tuple, list)):
        attrs |= {"kernel": window, "strides": getattr(layer, "strides", None)}
    activation = getattr(getattr(layer, "activation", None), "__name__", "linear")
    if activation != "linear":
        attrs["activation"] = activation
    return GraphOp(layer.name, op, [*inputs, *weights], outputs, attrs)
