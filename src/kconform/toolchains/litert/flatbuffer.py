"""Facts about a LiteRT flatbuffer, read through its schema."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import flatbuffers
from ai_edge_litert import schema_py_generated as schema

from kconform.core.precision import FP16, FP32, Precision


def count_loops(flatbuffer: bytes) -> int:
    ops = schema.BuiltinOperator
    # How many of the model's loops each op stands for.
    weights = {ops.WHILE: 1, ops.STABLEHLO_WHILE: 1}
    weights |= {ops.UNIDIRECTIONAL_SEQUENCE_LSTM: 1, ops.UNIDIRECTIONAL_SEQUENCE_RNN: 1}
    weights |= {ops.BIDIRECTIONAL_SEQUENCE_LSTM: 2, ops.BIDIRECTIONAL_SEQUENCE_RNN: 2}
    model = schema.Model.GetRootAs(flatbuffer)
    count = 0
    for graph in map(model.Subgraphs, range(model.SubgraphsLength())):
        for op in map(graph.Operators, range(graph.OperatorsLength())):
            code = model.OperatorCodes(op.OpcodeIndex())
            count += weights.get(max(code.BuiltinCode(), code.DeprecatedBuiltinCode()), 0)
    return count


def main_outputs(flatbuffer: bytes) -> dict[str, int]:
    """The tensors by name, for the signature whose subgraph the interpreter itself runs."""
    model = schema.Model.GetRootAs(flatbuffer)
    signatures = map(model.SignatureDefs, range(model.SignatureDefsLength()))
    return {
        port.Name().decode(): port.TensorIndex()
        for signature in signatures
        if signature.SubgraphIndex() == 0
        for port in map(signature.Outputs, range(signature.OutputsLength()))
    }


def _tensors(flatbuffer: bytes) -> Iterator[Any]:
    graph = schema.Model.GetRootAs(flatbuffer).Subgraphs(0)
    return map(graph.Tensors, range(graph.TensorsLength()))


def precision_of(flatbuffer: bytes) -> Precision:
    half = any(tensor.Type() == schema.TensorType.FLOAT16 for tensor in _tensors(flatbuffer))
    return FP16 if half else FP32


def is_quantized(flatbuffer: bytes) -> bool:
    return any(t.Quantization() and t.Quantization().ScaleLength() for t in _tensors(flatbuffer))


def has_dynamic_input(flatbuffer: bytes) -> bool:
    graph = schema.Model.GetRootAs(flatbuffer).Subgraphs(0)
    inputs = (graph.Tensors(graph.Inputs(i)) for i in range(graph.InputsLength()))
    return any(t.ShapeSignature(i) < 0 for t in inputs for i in range(t.ShapeSignatureLength()))


def smallest_model() -> bytes:
    """y = a + b, for asking an accelerator whether it works without importing a converter."""

    def table(kind: type, **fields: Any) -> Any:
        made = kind()
        vars(made).update(fields)
        return made

    tensors = [table(schema.TensorT, name=name, shape=[1, 4]) for name in "aby"]
    add = table(
        schema.OperatorT,
        inputs=[0, 1],
        outputs=[2],
        builtinOptionsType=schema.BuiltinOptions.AddOptions,
        builtinOptions=schema.AddOptionsT(),
    )
    model = table(
        schema.ModelT,
        version=3,
        buffers=[schema.BufferT()],
        operatorCodes=[table(schema.OperatorCodeT, builtinCode=schema.BuiltinOperator.ADD)],
        subgraphs=[
            table(schema.SubGraphT, tensors=tensors, inputs=[0, 1], outputs=[2], operators=[add])
        ],
    )
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())
