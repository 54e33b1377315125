"""The part of a reproduction's recipe that depends on the model and not on the route."""

from __future__ import annotations

import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from kconform.core.files import is_arrays
from kconform.core.source import Prelude
from kconform.core.text import quoted
from kconform.worker.backend import BACKEND
from kconform.worker.codegen.expressions import ExpressionWriter
from kconform.worker.model.network import Ref
from kconform.worker.model.stored import from_file
from kconform.worker.model.subject import Subject
from kconform.worker.model.variations import Variation


def recipe_for(subject: Subject) -> dict[str, Any]:
    """Return the source with which a script gets the steps' arguments from its case.

    The case gives it only `build()` and `inputs()`.
    """
    writer = ExpressionWriter(Prelude())
    refs = [Ref((), "") for _ in subject.inputs]

    def nest(expressions: list[str]) -> str:
        writer.variables = dict(zip(refs, expressions, strict=True))
        return writer.value(subject.pack(refs))

    labels = [writer.value(slot.label) for slot in subject.inputs]
    pairs = list(zip(subject.inputs, labels, strict=True))
    spec = BACKEND.script_spec.format
    own = (name for name, item in subject.custom_objects.items() if isinstance(item, type))
    return {
        "specs": nest([spec(shape=tuple(s.shape or ()), dtype=s.dtype, name=n) for s, n in pairs]),
        "argument": nest([f"data[{label}]" for label in labels]),
        "data": _inputs(subject, writer),
        "variations": {
            number: _source(batch.variation)
            for number, batch in enumerate(subject.batches)
            if batch.variation
        },
        "stateful": subject.eager.stateful,
        "custom_objects": [name for name in own if name in vars(subject.module)],
    }


def _source(variation: Variation) -> tuple[str, str]:
    """Return the definition of the variation's function, and the expression that calls it."""
    prelude, writer = Prelude(), ExpressionWriter(Prelude())
    prelude.define(variation.function)
    arguments = ", ".join(map(writer.value, variation.arguments))
    return "\n".join(prelude.definitions), f"{variation.function.__name__}(data, {arguments})"


def _inputs(subject: Subject, writer: ExpressionWriter) -> str:
    """Return an expression that gives the first batch."""
    if hasattr(subject.module, "stand_ins"):
        return "stand_ins(inputs())"
    path, first = subject.case.setup.inputs, subject.feeds[0]
    chosen = subject.case.setup.inputs_key
    if path:
        given = from_file(path, chosen) if is_arrays(Path(path)) else {}
    else:
        given = getattr(subject.module, "inputs", dict)()
    origin = f"np.load({writer.value(path)})" if path else "inputs()"

    def one(name: str) -> str:
        value = first[name]
        key = name if name in given else "arr_0"
        if key not in given:
            low, high = (-2, 2) if value.dtype.kind == "f" else (0, 2)
            made = f"np.random.default_rng(0).uniform({low}, {high}, {value.shape})"
            return f'{made}.astype("{"str" if value.dtype == object else value.dtype}")'
        whole = path and not zipfile.is_zipfile(path)
        source = origin if whole else f"{origin}[{quoted(chosen or key)}]"
        if np.size(given[key]) == value.size:
            return f'np.reshape({source}, {value.shape}).astype("{value.dtype}")'
        rows = f"{subject.first_row}:{subject.first_row + len(value)}"
        return f'np.array({source}[{rows}], "{value.dtype}")'

    def is_as_given(name: str) -> bool:
        value = given.get(name)
        if not isinstance(value, np.ndarray):
            return False
        return bool(value.dtype == first[name].dtype and value.shape == first[name].shape)

    if not path and all(map(is_as_given, first)):
        return origin
    return "{" + ", ".join(f"{quoted(name)}: {one(name)}" for name in first) + "}"
