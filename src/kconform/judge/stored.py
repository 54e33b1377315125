"""Keeps a reference in an .npz file, with each allowance measured ahead for every precision."""

from __future__ import annotations

import io
import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from kconform.core.options import frozen
from kconform.core.reason import Reason, Why
from kconform.judge.allowance import Unmeasurable
from kconform.judge.evidence import Array, Expected, NotJudged, Reference, Sample, Slot

#: The name of the array that holds the JSON about all the others.
_ABOUT = "about"


def stored(references: Mapping[str, Reference], given: Sequence[bool]) -> bytes:
    """Return the bytes of the .npz file.

    `references` has the same reference for each precision, keyed by the precision's name. `given`
    says for each sample whether it is one of the given inputs, and not derived from them.
    """
    first = next(iter(references.values()))
    arrays: dict[str, Any] = {}
    unmeasurable: dict[str, str] = {}
    for n, sample in enumerate(first.samples):
        for i, slot in enumerate(first.inputs):
            arrays[f"input/{n}/{i}"] = _plain(sample.feed[slot.label])
        for s, expected in enumerate(sample.outputs):
            arrays[f"output/{n}/{s}"] = _plain(expected.value)
            if expected.shift is not None:
                arrays[f"shift/{n}/{s}"] = _narrowed(expected.shift, expected.value)
            if expected.limit and expected.value.dtype.kind in "fc":
                continue
            for precision, reference in references.items():
                key = f"{precision}/{n}/{s}"
                try:
                    bound = reference.samples[n].outputs[s].allowance(True)
                except Unmeasurable as why:
                    unmeasurable[key] = str(why)
                    continue
                if bound is not None:
                    arrays[key] = _narrowed(bound, expected.value)
    about = {
        "inputs": [asdict(slot) for slot in first.inputs],
        "outputs": [asdict(slot) for slot in first.outputs],
        "ordered": first.ordered,
        "written_order": first.written_order,
        "doubt": first.doubt and asdict(first.doubt),
        "notes": first.notes,
        "samples": [
            {"where": sample.where, "limits": [each.limit for each in sample.outputs]}
            for sample in first.samples
        ],
        "given": given,
        "unmeasurable": unmeasurable,
    }
    arrays[_ABOUT] = np.frombuffer(json.dumps(about).encode(), np.uint8)
    file = io.BytesIO()
    np.savez_compressed(file, **arrays)
    return file.getvalue()


def restored(path: Path, precision: str) -> tuple[Reference, list[bool]]:
    """Return the reference with the bounds of this precision, and which samples were given."""
    with np.load(path) as file:
        arrays = dict(file)
    about = json.loads(arrays[_ABOUT].tobytes())
    inputs, outputs = (
        [Slot(**dict(frozen(slot))) for slot in about[side]] for side in ("inputs", "outputs")
    )

    def expected(n: int, s: int, limit: Any) -> Expected:
        key = f"{precision}/{n}/{s}"

        def allowance(confirm: bool) -> Array | None:
            if key in about["unmeasurable"]:
                raise Unmeasurable(about["unmeasurable"][key])
            return arrays[key].astype(np.float64) if key in arrays else None

        value = _as_it_was(arrays[f"output/{n}/{s}"])
        shift = arrays.get(f"shift/{n}/{s}")
        return Expected(value, allowance, shift=shift, limit=frozen(limit))

    samples = [
        Sample(
            {slot.label: _as_it_was(arrays[f"input/{n}/{i}"]) for i, slot in enumerate(inputs)},
            [expected(n, s, limit) for s, limit in enumerate(sample["limits"])],
            where=sample["where"],
        )
        for n, sample in enumerate(about["samples"])
    ]
    doubt = about["doubt"] and Reason(Why(about["doubt"]["code"]), about["doubt"]["text"])
    reference = Reference(
        inputs, outputs, about["ordered"], samples, doubt, about["written_order"], about["notes"]
    )
    return reference, about["given"]


def _plain(value: Array) -> Array:
    """Return the array in a dtype that NumPy saves without pickling."""
    if value.dtype == object:
        return value.astype("U" if all(isinstance(each, str) for each in value.flat) else "S")
    if value.dtype.kind not in "biufcSU":
        raise NotJudged(f"NumPy alone has no {value.dtype}")
    return value


def _as_it_was(value: Array) -> Array:
    """Undo `_plain`: return strings as objects again."""
    return value.astype(object) if value.dtype.kind in "SU" else value


def _narrowed(bound: Array, value: Array) -> Array:
    """Return a bound rounded up to float32, to save space. A bound for doubles stays as it is."""
    if value.dtype in (np.float64, np.complex128):
        return bound
    with np.errstate(over="ignore"):
        narrow = np.asarray(bound, np.float32)
    return np.asarray(np.where(narrow < bound, np.nextafter(narrow, np.float32(np.inf)), narrow))
