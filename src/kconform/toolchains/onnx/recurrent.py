"""Quantizes recurrent layers dynamically, as onnxruntime's guide advises.

Static quantization skips the LSTM op, and everything inside a loop.
"""

from __future__ import annotations

from pathlib import Path
from typing import Any

import onnx
from onnxruntime import quantization

from kconform.toolchains.onnx.graph import graphs_in

#: A Loop's first inputs are its count and its test. Its body's first output is the test.
_INPUTS_BEFORE, _OUTPUTS_BEFORE = 2, 1


def in_integers(content: bytes, left: list[str], folder: Path) -> bytes:
    """Return the model with its LSTM ops and the matrix products in its loops quantized.

    `left` names the nodes to leave in floats.
    """
    proto = onnx.load_model_from_string(content)
    main, *bodies = graphs_in(proto.graph)
    nodes = [node for node in main.node if node.op_type == "LSTM"]
    nodes += (n for body in bodies for n in body.node if n.op_type in ("LSTM", "MatMul", "Gemm"))
    nodes = [node for node in nodes if node.name not in left]
    if not nodes:
        return content
    # The quantizer first turns each Gemm into a MatMul, and adds this suffix to its name.
    names = [f"{node.name}_MatMul" if node.op_type == "Gemm" else node.name for node in nodes]
    for loop in (node for node in main.node if node.op_type == "Loop"):
        _read_weights_from_outside(main, loop)
    source, target = Path(folder, "float.onnx"), Path(folder, "recurrent.onnx")
    source.write_bytes(proto.SerializeToString())
    quantization.quantize_dynamic(
        source,
        target,
        op_types_to_quantize=["LSTM", "MatMul"],
        nodes_to_quantize=names,
        per_channel=True,
        reduce_range=True,
        extra_options={"EnableSubgraph": True},
    )
    return target.read_bytes()


def _read_weights_from_outside(graph: Any, loop: Any) -> None:
    """Make a loop's body read its weights from the outer graph, and not from loop variables.

    tf2onnx passes weights as loop variables, which the quantizer does not take for constants.
    """
    body = loop.attribute[0].g
    weights = {tensor.name for tensor in graph.initializer}
    read = {name for each in graphs_in(graph) for node in each.node for name in node.input}
    read.update(port.name for port in graph.output)
    copies = {node.output[0]: node.input[0] for node in body.node if node.op_type == "Identity"}
    for at in reversed(range(len(loop.input) - _INPUTS_BEFORE)):
        weight, taken = loop.input[_INPUTS_BEFORE + at], body.input[_INPUTS_BEFORE + at].name
        given = body.output[_OUTPUTS_BEFORE + at].name
        if weight in weights and copies.get(given, given) == taken and loop.output[at] not in read:
            del loop.input[_INPUTS_BEFORE + at], body.input[_INPUTS_BEFORE + at]
            del loop.output[at], body.output[_OUTPUTS_BEFORE + at]
            for copy in [node for node in body.node if given in node.output and given not in read]:
                body.node.remove(copy)
            for node in (node for each in graphs_in(body) for node in each.node):
                node.input[:] = [weight if name == taken else name for name in node.input]
