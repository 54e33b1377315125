"""python -m scripts.pretrained.int8 [MODEL...]

Prints the table of docs/quantization-reference.md. It needs the `hub` stack.
"""

from __future__ import annotations

import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

from kconform.core.paths import ROOT
from scripts.benchmark.cost import measure
from scripts.model_names import named_models
from scripts.pretrained import MODELS
from scripts.runtimes import LOADERS

#: Both vendors advise dynamic quantization for a transformer.
_MODES = {"ResNet-18": ["int8"], "MiniLM": ["dynamic", "int8"]}


def _choices(outputs: Any, expected: Any, name: str) -> Any:
    """Return each row's top class, or for embeddings the nearest other sentence."""
    if MODELS[name].takes_images:
        return outputs.argmax(-1)
    similar = outputs @ (expected / np.linalg.norm(expected, axis=-1, keepdims=True)).T
    np.fill_diagonal(similar, -np.inf)
    return similar.argmax(-1)


def figures(file: Path, name: str, unseen: Path) -> list[str]:
    """Return the file's size, its least time for one row, and its agreement with Keras."""
    if not file.exists():
        return ["refused", "", ""]
    feed = dict(np.load(unseen))
    expected, run = feed.pop("expected"), LOADERS[file.suffix](str(file))
    size, outputs, seconds = f"{file.stat().st_size / 1e6:.1f} MB", [], []
    for n in range(len(expected)):
        row, start = {key: value[n : n + 1] for key, value in feed.items()}, time.perf_counter()
        try:
            [output] = run(row).values()
        except Exception:
            return [size, "it raises", ""]
        seconds.append(time.perf_counter() - start)
        outputs.append(output[0])
    same = _choices(np.array(outputs), expected, name) == _choices(expected, expected, name)
    return [size, f"{1000 * min(seconds):.1f} ms", f"{same.mean():.1%}"]


def _rows_of(name: str, folder: Path) -> None:
    python, given = [sys.executable, "-m"], str(folder / "given.npz")
    saving = [*python, "scripts.pretrained.int8.rows", name, str(folder)]
    subprocess.run(saving, cwd=ROOT, stdout=sys.stderr, check=True)
    for extension in (".tflite", ".onnx"):
        out = folder / f"model{extension}"
        export = [*python, "kconform", "export", MODELS[name].preset, str(out)]
        plain = [*python, "scripts.pretrained.int8.plain", name, given, str(out)]
        commands = {"float": export}
        for mode in _MODES[name]:
            commands[f"plain {mode}"] = [*plain, mode]
            commands[f"kconform {mode}"] = [*export, f"--quantize={mode}", "--inputs", given]
        for way, command in commands.items():
            out.unlink(missing_ok=True)
            cost = measure(command, may_refuse=True)
            print(cost.output if command[2] == "kconform" else "", file=sys.stderr)
            cells = [name, f"`{extension}`", way, *figures(out, name, folder / "unseen.npz")]
            print("|", " | ".join([*cells, f"{cost.cpu:.0f}"]), "|", flush=True)


def main() -> None:
    names = named_models("Compare int8 exports with the plain ones.", _MODES)
    print("| Model | Format | File | Size | One row | Agreement | CPU-s to make |")
    print("|---" * 7 + "|", flush=True)
    for name in names:
        with tempfile.TemporaryDirectory() as folder:
            _rows_of(name, Path(folder))


if __name__ == "__main__":
    main()
