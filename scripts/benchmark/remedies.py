"""python -m scripts.benchmark.remedies

Times each remedy's ops with and without it, in each format that needs it, and stores the ratios.
Core ML files cannot be timed on Linux.
"""

from __future__ import annotations

import json
import os
import timeit
from collections.abc import Callable, Sequence
from typing import Any

os.environ.update(ORT_DISABLE_TELEMETRY="1", OPENVINO_TELEMETRY_OPTOUT="1")

import onnxruntime
import openvino
import tensorflow as tf
import tf2onnx
from ai_edge_litert.interpreter import Interpreter

from kconform.checking.known.files import load_known_issues
from kconform.checking.known.issue import KnownIssue
from kconform.remedies.prices import SLOWDOWNS
from kconform.remedies.rules import rule
from kconform.remedies.trace import walk
from kconform.worker.messages import summarize
from scripts.benchmark.workloads import WORKLOADS, Workload

_CALLS = 50
#: Converts a `tf.function`, and gives a call of the result on one thread.
Loader = Callable[[Any, dict[str, Any]], Callable[[], Any]]


def _litert(function: Any, feed: dict[str, Any]) -> Callable[[], Any]:
    traced = function.get_concrete_function()
    content = tf.lite.TFLiteConverter.from_concrete_functions([traced], tf.Module()).convert()
    runner = Interpreter(model_content=content, num_threads=1).get_signature_runner()
    return lambda: runner(**feed)


def _onnx(function: Any, feed: dict[str, Any]) -> Callable[[], Any]:
    proto, _ = tf2onnx.convert.from_function(function, function.input_signature)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(proto.SerializeToString(), options)
    return lambda: session.run(None, feed)


def _openvino(function: Any, feed: dict[str, Any]) -> Callable[[], Any]:
    hints = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1}
    model = openvino.compile_model(openvino.convert_model(function), "CPU", hints)
    return lambda: model([*feed.values()])


_FORMATS: dict[str, tuple[str, Loader]] = {
    "litert": (".tflite", _litert),
    "onnx": (".onnx", _onnx),
    "openvino": (".xml", _openvino),
}


def _slowdown(workload: Workload, issues: Sequence[KnownIssue], load: Loader) -> float | None:
    """Return None if the format lacks these ops without the remedy, or needs it only for others."""
    feed = {f"x{number}": value for number, value in enumerate(workload.operands)}
    specs = [tf.TensorSpec(value.shape, value.dtype, name) for name, value in feed.items()]
    plain = tf.function(lambda *given: workload.function(*given), specs, autograph=False)
    traced, patterns = plain.get_concrete_function(), [each.trace for each in issues if each.trace]
    chosen = {op for op, _ in walk(traced.graph) if any(p.names(op.type) for p in patterns)}
    assert issues[0].remedy is not None
    replay = rule(issues[0].remedy).replay(chosen)
    remedied = tf.function(lambda *given: replay.function(traced, given)[0], specs, autograph=False)
    try:
        before = load(plain, feed)
        before()
    except Exception as error:
        print(f"    not without the remedy: {summarize(error)[:80]}")
        return None
    after = load(remedied, feed)
    if not replay.rewritten:
        return None
    # In turn, so that a busy moment slows both.
    times = [[timeit.timeit(call, number=1) for call in (before, after)] for _ in range(_CALLS)]
    old, new = map(min, zip(*times, strict=True))
    return float(f"{new / old:.2g}")


def main() -> None:
    known, found = load_known_issues(), dict[str, dict[str, float]]()
    for remedy, workload in sorted(WORKLOADS.items()):
        for route, (extension, load) in _FORMATS.items():
            issues = [each for each in known if each.remedy == remedy and route in each.routes]
            if issues and (slowdown := _slowdown(workload, issues, load)):
                found.setdefault(remedy, {})[extension] = slowdown
        print(f"  {remedy}: {found.get(remedy, 'no file without it')}", flush=True)
    SLOWDOWNS.write_text(json.dumps(found, indent=1) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
