"""Runs files as an application would, without kconform or Keras: raw_runtimes.py NPZ... FILE...

It asserts that each takes and gives the arrays of each NPZ by name, and prints the outputs'
order.
"""

import itertools
import json
import os
import sys

os.environ |= {"ORT_DISABLE_TELEMETRY": "1", "OPENVINO_TELEMETRY_OPTOUT": "1"}

import numpy as np
import onnxruntime
import openvino
from ai_edge_litert.interpreter import Interpreter


def tflite(path, feed):
    return Interpreter(path).get_signature_runner()(**feed)


def onnx(path, feed):
    session = onnxruntime.InferenceSession(path)
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, feed), strict=True))


def xml(path, feed):
    model = openvino.Core().compile_model(path, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    results = model(feed)
    return {output.any_name: results[output] for output in model.outputs}


def side(arrays, prefix):
    return {name.removeprefix(prefix): arrays[name] for name in arrays if name.startswith(prefix)}


calls = [np.load(path) for path in sys.argv[1:] if path.endswith(".npz")]
order = {}
for data, path in itertools.product(calls, sys.argv[1 + len(calls) :]):
    expected = side(data, "out/")
    suffix = path.rpartition(".")[2]
    got = {"tflite": tflite, "onnx": onnx, "xml": xml}[suffix](path, side(data, "in/"))
    assert set(got) == set(expected), (path, list(got))
    for name, value in expected.items():
        limits = (1e-4, 1e-5) if value.dtype.kind == "f" else (0, 0)
        np.testing.assert_allclose(got[name], value, *limits, err_msg=path, strict=True)
    order[suffix] = list(got)
assert not {"kconform", "keras"} & set(sys.modules)
print(json.dumps(order))
