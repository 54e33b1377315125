"""Runs the model in Keras, to get the outputs that every route is held to."""

from __future__ import annotations

import traceback
from dataclasses import replace

import numpy as np

from kconform.core.errors import InputError
from kconform.core.precision import FP32, Precision
from kconform.core.result import IGNORES_INPUTS
from kconform.judge.evidence import Array, Feed, Reference, Sample
from kconform.worker.messages import summarize
from kconform.worker.model import interface, loading
from kconform.worker.model.subject import Subject
from kconform.worker.reference import eager
from kconform.worker.reference.sensitivity import Sensitivity

#: Outputs that other inputs move by no more than this share have not responded.
_RESPONSE = 2e-6


def compute(subject: Subject, sensitivity: Sensitivity) -> tuple[Reference, str]:
    """The reference, and the layout of the model's outputs."""
    tensors = subject.symbolic[1] if subject.symbolic else None
    tree, doubt = tensors, None
    samples: list[Sample] = []
    if tensors is None and subject.case.convert_only:
        with loading.blamed_on(subject.case, "tracing the model"):
            tree = subject.model.compute_output_spec(subject.pack(_placeholders(subject)))
    for number, feed in enumerate([] if subject.case.convert_only else subject.feeds):
        try:
            outputs, losses = eager.call(subject.model, subject.pack(subject.arrays(feed)))
        except Exception as error:
            traceback.print_exc()
            # A model may need the very batch size that its case gives.
            doubt = None if samples else f"no reference: Keras raised {summarize(error)}"
            break
        finally:
            subject.reset()
        expected = sensitivity.expected(number, interface.flatten(outputs) + losses, FP32)
        count, sensitivity.has_losses = len(expected) - len(losses), bool(losses)
        where = f" in batch {number + 1}" if subject.chunked else " at the second batch size"
        samples.append(Sample(feed, expected[:count], expected[count:], where * bool(number)))
        tree = tree if number else outputs
    if tree is None:
        raise InputError(f"{loading.label(subject.case)}: {doubt or 'the model has no outputs'}")
    if samples and subject.model.weights and _ignores_input(subject, samples[0]):
        doubt = IGNORES_INPUTS
    layout = interface.layout(tree)
    slots = interface.output_slots(tree, tensors)
    return Reference(subject.inputs, slots, layout == "list", samples, doubt), layout


def in_precision(reference: Reference, sensitivity: Sensitivity, precision: Precision) -> Reference:
    """The same values, with the allowances for an artifact that computes in this precision."""

    def changed(number: int, sample: Sample) -> Sample:
        values = [expected.value for expected in sample.outputs]
        return replace(sample, outputs=sensitivity.expected(number, values, precision))

    return replace(reference, samples=[changed(*each) for each in enumerate(reference.samples)])


def _placeholders(subject: Subject) -> list[object]:
    return [loading.keras.KerasTensor(slot.shape, slot.dtype) for slot in subject.inputs]


def _ignores_input(subject: Subject, sample: Sample) -> bool:
    before = [expected.value for expected in sample.outputs]
    if not any(value.size for value in before):
        return False
    for scale in (0.75, -1.0):
        other: Feed = {name: _other(value, scale) for name, value in sample.feed.items()}
        try:
            outputs, _ = eager.call(subject.model, subject.pack(subject.arrays(other)))
        except Exception:
            return False
        finally:
            subject.reset()
        if any(map(_responds, before, interface.flatten(outputs))):
            return False
    return True


def _other(value: Array, scale: float) -> Array:
    """Different values that are likely to be valid too."""
    rolled = np.roll(value, 1) if value.ndim else value
    if value.dtype.kind == "f":
        return np.asarray(rolled * scale + 0.125, value.dtype)
    if value.dtype.kind in "biu" and np.array_equal(rolled, value):
        return np.asarray(value == 0, value.dtype)
    return rolled


def _responds(before: Array, after: Array) -> bool:
    if before.shape != after.shape or before.dtype.kind != "f":
        return not np.array_equal(before, after)
    return not np.allclose(after, before, rtol=_RESPONSE, atol=0, equal_nan=True)
