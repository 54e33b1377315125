"""python -m scripts.exports [MODEL...]

Exports ordinary models to every format, and prints the rows of the tables in reports/exports.md.
"""

from __future__ import annotations

import tempfile
from pathlib import Path

from kconform.core.route import Conditions
from kconform.own_model.export_model import Exported, export_model
from kconform.own_model.files.outs import FORMATS
from kconform.own_model.forms import FileForm
from kconform.own_model.progress import Watcher
from kconform.own_model.request import Request
from scripts import exports
from scripts.model_names import named_models

#: The largest models keep a converter busy for minutes on one core.
_TIMEOUT = 900


def _cell(file: Exported) -> str:
    if not (right := file.result.file):
        return "**blocked**" if file.blocked else "**not judged**"
    names = dict.fromkeys(mend.remedy for mend in right.mends)
    way = [f"by way of `{right.way}`"] if right.avoided else []
    return ", ".join([*(f"`{name}`" for name in names), *way]) or "as is"


def main() -> None:
    models = exports.models()
    names = named_models("Export ordinary models to every format.", models)
    print("| Model |", " | ".join(f"`{extension}`" for extension in FORMATS), "|")
    print("|---" * (len(FORMATS) + 1) + "|")
    for name in names:
        request = Request(f"{models[name]}:{name}", Conditions(_TIMEOUT), random_weights=True)
        with tempfile.TemporaryDirectory() as folder:
            done = export_model(
                request, [Path(folder, f"model{e}") for e in FORMATS], Watcher(), FileForm()
            )
        print(f"| `{name}` |", " | ".join(map(_cell, done.files)), "|", flush=True)


if __name__ == "__main__":
    main()
