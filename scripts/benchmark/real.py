"""What an export of a real model costs, beside a plain conversion. It needs the `hub` stack."""

from __future__ import annotations

import argparse
import re
import sys
import tempfile
from pathlib import Path

from scripts.benchmark.cost import Cost, measure
from scripts.pretrained import MODELS

_PLAIN = str(Path(__file__).with_name("plain_export.py"))
_EXTENSIONS = (".tflite", ".onnx", ".xml")
#: tf2onnx alone takes some 50 times the weights, so the plain script stops at this many bytes.
_MOST_FOR_TF2ONNX = 10**8
_PRESET = """
import keras_hub

def build():
    return keras_hub.models.{kind}.from_preset({preset!r}, preprocessor=None)
"""
_LSTM = """
import keras

def build():
    x = keras.Input(({}, 16), name="x")
    h = keras.layers.LSTM(128)(keras.layers.LSTM(128, return_sequences=True)(x))
    return keras.Model(x, {{"y": keras.layers.Dense(4)(h)}})
"""
_DENSE = """
import keras

def build():
    h = x = keras.Input((256,), name="x")
    for _ in range({}):
        h = h + keras.layers.Dense(256)(keras.layers.Dense({}, "tanh")(h))
    return keras.Model(x, {{"y": h}})
"""
_TEN_TIMES = {
    "1,000 and 10,000 steps": (_LSTM.format(1000), _LSTM.format(10_000)),
    "20 and 200 layers": (_DENSE.format(10, 64), _DENSE.format(100, 64)),
    "5 and 50 million parameters": (_DENSE.format(1, 10_000), _DENSE.format(1, 100_000)),
}


def _export(model: str, out: Path) -> Cost:
    return measure([sys.executable, "-m", "kconform", "export", model, str(out)], memory=True)


def _compare(name: str, source: str, preset: str | None, folder: Path) -> None:
    (case := folder / "case.py").write_text(source, encoding="utf-8")
    weights = 0
    for extension in _EXTENSIONS:
        out, beside = folder / f"model{extension}", "no plain script"
        ours = _export(preset or str(case), out)
        if extension != ".onnx" or weights <= _MOST_FOR_TF2ONNX:
            plain = measure([sys.executable, _PLAIN, str(case), str(out)], memory=True)
            weights = int(re.findall(r"weights (\d+)", plain.output)[-1])
            beside = f"plain {plain.cpu:.1f} CPU-s, {plain.memory / 1e9:.2f} GB"
            beside += f", ratio {ours.cpu / plain.cpu:.2f}"
        print(
            f"  {name}{extension}: {ours.cpu:.1f} CPU-s, {ours.memory / 1e9:.2f} GB "
            f"of {1 + 12 * weights / 1e9:.2f}; {beside}",
            flush=True,
        )


def real(options: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as folder:
        for name in ("ResNet-18", "MiniLM", "DistilGPT2"):
            model = MODELS[name]
            _compare(name, _PRESET.format(**model._asdict()), model.preset, Path(folder))
        _compare("LSTM", _LSTM.format(1000), None, Path(folder))


def tenfold(options: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as folder:
        for name, sources in _TEN_TIMES.items():
            costs = []
            for source in sources:
                (case := Path(folder, "case.py")).write_text(source, encoding="utf-8")
                costs.append(_export(str(case), Path(folder, "model.tflite")))
            figures = (f"{cost.cpu:.1f} CPU-s, {cost.memory / 1e9:.2f} GB" for cost in costs)
            print(f"  {name}: {'; '.join(figures)}", flush=True)
