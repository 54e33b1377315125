"""python -m scripts.pretrained.int8.plain MODEL ROWS.npz OUT int8|dynamic

Quantizes as each vendor's guide does, with its defaults, and runs the file once over the rows.
"""

from __future__ import annotations

import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import tensorflow as tf

from scripts.pretrained import MODELS
from scripts.runtimes import LOADERS, Arrays


def _litert(model: Any, rows: list[Arrays] | None, out: str, folder: str) -> None:
    archive, function = tf.Module(), _function(model).get_concrete_function()
    archive.weights = list(function.variables)
    tf.saved_model.save(archive, folder, function)
    converter = tf.lite.TFLiteConverter.from_saved_model(folder)
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    if rows:
        converter.representative_dataset = lambda: rows
    Path(out).write_bytes(converter.convert())


def _onnx(model: Any, rows: list[Arrays] | None, out: str, folder: str) -> None:
    import tf2onnx
    from onnxruntime import quantization

    function, source, prepared = _function(model), f"{folder}/float.onnx", f"{folder}/pre.onnx"
    tf2onnx.convert.from_function(function, function.input_signature, output_path=source)
    quantization.quant_pre_process(source, prepared, skip_symbolic_shape=True)
    if not rows:
        quantization.quantize_dynamic(prepared, out)
        return
    feeds = iter(rows)
    quantization.quantize_static(prepared, out, SimpleNamespace(get_next=lambda: next(feeds, None)))


def _function(model: Any) -> Any:
    names = [port.name for port in model.inputs] if model.inputs[1:] else [model.layers[0].name]
    specs = [tf.TensorSpec(p.shape, p.dtype, n) for p, n in zip(model.inputs, names, strict=True)]

    def call(*inputs: Any) -> Any:
        named = {spec.name: tensor for spec, tensor in zip(specs, inputs, strict=True)}
        return model(named if inputs[1:] else inputs[0], training=False)

    return tf.function(call, input_signature=specs)


def main() -> None:
    name, given, out, mode = sys.argv[1:]
    model, arrays = MODELS[name].load(preprocessor=None), dict(np.load(given))
    count = len(next(iter(arrays.values())))
    rows = [{key: value[n : n + 1] for key, value in arrays.items()} for n in range(count)]
    with tempfile.TemporaryDirectory() as folder:
        quantize = _litert if out.endswith(".tflite") else _onnx
        quantize(model, rows if mode == "int8" else None, out, folder)
    run = LOADERS[Path(out).suffix](out)
    for row in rows:
        run(row)


if __name__ == "__main__":
    main()
