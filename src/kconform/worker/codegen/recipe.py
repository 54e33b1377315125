"""The part of a reproduction's recipe that depends on the model and not on the route."""

from __future__ import annotations

from typing import Any

import numpy as np

from kconform.core.source import Prelude
from kconform.judge.evidence import Array
from kconform.worker.codegen.expressions import ExpressionWriter
from kconform.worker.model.network import Ref
from kconform.worker.model.subject import Subject


def recipe_for(subject: Subject) -> dict[str, Any]:
    """How a script gets from `build()` and `inputs()` to what the routes' steps take."""
    writer = ExpressionWriter(Prelude())
    refs = [Ref((), "") for _ in subject.inputs]

    def nest(expressions: list[str]) -> str:
        writer.variables = dict(zip(refs, expressions, strict=True))
        return writer.value(subject.pack(refs))

    labels = [writer.value(slot.label) for slot in subject.inputs]
    pairs = list(zip(subject.inputs, labels, strict=True))
    given: Any = getattr(subject.module, "inputs", dict)()
    data = "stand_ins(inputs())" if hasattr(subject.module, "stand_ins") else "inputs()"
    first = subject.feeds[0]
    if data == "inputs()" and not all(
        isinstance(value := given.get(name), np.ndarray)
        and (value.dtype, value.shape) == (first[name].dtype, first[name].shape)
        for name in first
    ):
        data = ", ".join(
            f"{label}: {_data(first[s.label], s.label in given, label)}" for s, label in pairs
        )
        data = f"{{{data}}}"
    own = (name for name, item in subject.custom_objects.items() if isinstance(item, type))
    return {
        "specs": nest(
            [f'tf.TensorSpec({tuple(s.shape or ())}, "{s.dtype}", {n})' for s, n in pairs]
        ),
        "argument": nest([f"data[{label}]" for label in labels]),
        "data": data,
        "dynamic": list(getattr(subject.module, "DYNAMIC", subject.dynamic)),
        "custom_objects": [name for name in own if name in vars(subject.module)],
    }


def _data(value: Array, given: bool, label: str) -> str:
    """An input that the case gives in another form, or does not give."""
    if given:
        return f'np.reshape(inputs()[{label}], {value.shape}).astype("{value.dtype}")'
    low, high = (-2, 2) if value.dtype.kind == "f" else (0, 2)
    return f'np.random.default_rng(0).uniform({low}, {high}, {value.shape}).astype("{value.dtype}")'
