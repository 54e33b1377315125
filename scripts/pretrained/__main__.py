"""python -m scripts.pretrained [MODEL...]

Exports pretrained models to every format, runs each file on real photographs or sentences, and
prints the table of docs/pretrained.md. It exits 1 if a file is missing or wrong.
"""

from __future__ import annotations

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from kconform.core.paths import ROOT
from kconform.own_model.files.outs import FORMATS
from scripts.model_names import named_models
from scripts.pretrained import MODELS
from scripts.runtimes import LOADERS

#: As a share of the output's largest element. kconform's own allowance plays no part here.
MOST_ERROR = 1e-4


class Cell(NamedTuple):
    text: str
    right: bool


def judged(file: Path, calls: list[Path]) -> Cell:
    """Each call holds a file's inputs, and under `expected` its one output."""
    if not file.exists():
        return Cell("**not written**", False)
    if file.suffix not in LOADERS:
        return Cell("written", True)
    errors = []
    for call in calls:
        feed = dict(np.load(call))
        expected = feed.pop("expected")
        [actual] = LOADERS[file.suffix](str(file))(feed).values()
        if actual.shape != expected.shape:
            return Cell(f"**wrong shape** {actual.shape}", False)
        errors.append(np.abs(actual - expected).max() / np.abs(expected).max())
    worst = np.max(errors)
    return Cell(f"{worst:.1e}", True) if worst <= MOST_ERROR else Cell(f"**{worst:.1e}**", False)


def _cells(name: str) -> Iterator[Cell]:
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, f"model{extension}") for extension in FORMATS]
        export = [sys.executable, "-m", "kconform", "export", MODELS[name].preset, *map(str, files)]
        subprocess.run(export, stdout=sys.stderr)
        reference = [sys.executable, "-m", "scripts.pretrained.reference", name, folder]
        subprocess.run(reference, cwd=ROOT, stdout=sys.stderr, check=True)
        for file in files:
            yield judged(file, sorted(Path(folder).glob("call*.npz")))


def main() -> None:
    names = named_models("Export pretrained models to every format.", MODELS)
    print("| Model | Preset |", " | ".join(f"`{extension}`" for extension in FORMATS), "|")
    print("|---" * (len(FORMATS) + 2) + "|", flush=True)
    right = True
    for name in names:
        cells = list(_cells(name))
        right &= all(cell.right for cell in cells)
        texts = [name, f"`{MODELS[name].preset}`", *(cell.text for cell in cells)]
        print("|", " | ".join(texts), "|", flush=True)
    sys.exit(0 if right else 1)


if __name__ == "__main__":
    main()
