"""A remedy that slows a file says by how much."""

import pytest

from kconform.checking.known.files import load_known_issues
from kconform.remedies import prices
from scripts.benchmark.workloads import WORKLOADS

pytestmark = [pytest.mark.toolchains, pytest.mark.xdist_group("tensorflow")]

#: These change how a model is traced, and rewrite no op that could be timed alone.
UNTIMED = {"inference_mode", "drop_unused_ops", "embedded_constants"}
UNTIMED |= {"steps_as_rows", "enlarge_small_images", "own_outputs"}


def test_every_remedy_for_a_file_that_would_run_without_it_has_a_workload():
    timed = {"litert", "onnx", "openvino"}
    silent = [i for i in load_known_issues() if i.silent and timed.intersection(i.routes)]
    remedies = {i.remedy for i in silent if not {"gpu", "webgpu"} & set(i.devices)} - {None}
    assert remedies - UNTIMED <= set(WORKLOADS)
    assert set(prices.slowdowns()) <= set(WORKLOADS), "run the benchmark's part `remedies`"


def test_only_a_slowdown_past_one_and_a_half_is_a_price(monkeypatch):
    measured = {"guarded_log": {".tflite": 8.0, ".onnx": 1.5}}
    monkeypatch.setattr(prices, "slowdowns", lambda: measured)
    assert prices.price_of("guarded_log", [".tflite"]).endswith(" 8 times as long in .tflite.")
    assert prices.price_of("guarded_log", [".onnx", ".xml"]) == ""
