"""Runs the model in Keras, to get the outputs that every route is held to."""

from __future__ import annotations

import traceback
from dataclasses import replace
from typing import Any

from kconform.core.errors import InputError
from kconform.core.precision import FP32, Precision
from kconform.core.reason import Reason, Why
from kconform.judge.evidence import Reference, Sample
from kconform.worker.messages import out_of_memory, summarize
from kconform.worker.model import interface, loading
from kconform.worker.model.subject import Subject
from kconform.worker.reference.doubts import doubt_about, notes_on
from kconform.worker.reference.sensitivity import Sensitivity


def compute(subject: Subject, sensitivity: Sensitivity) -> tuple[Reference, str]:
    """Return the reference, and the layout of the model's outputs."""
    tensors = subject.symbolic[1] if subject.symbolic else None
    samples, tree, doubt = samples_of(subject, sensitivity)
    tree = tensors if tree is None else tree
    if tree is None and subject.case.convert_only:
        with loading.blamed_on(subject.case, "tracing the model"):
            tree = subject.model.compute_output_spec(subject.pack(_placeholders(subject)))
    if tree is None:
        raise InputError(f"{loading.label(subject.case)}: {doubt or 'the model has no outputs'}")
    doubt = doubt or (doubt_about(subject, samples, sensitivity) if samples else None)
    layout, slots = interface.layout(tree), interface.output_slots(tree, tensors)
    slots = [replace(s, label=subject.former_labels.get(s.label, s.label)) for s in slots]
    keys = [*(tree if tensors is None else tensors)] if layout == "dict" else []
    written = [sorted(keys).index(key) for key in keys]
    notes = list(notes_on(subject))
    reference = Reference(subject.inputs, slots, layout == "list", samples, doubt, written, notes)
    return reference, layout


def samples_of(
    subject: Subject, sensitivity: Sensitivity
) -> tuple[list[Sample], Any, Reason | None]:
    """Return Keras' results for the batches, its first outputs as a nest, and why it stopped."""
    tree = doubt = None
    eager = subject.eager
    call = eager.call if eager.changes else eager.first_call
    samples: list[Sample] = []
    for number, batch in enumerate([] if subject.case.convert_only else subject.batches):
        try:
            outputs, losses = call(batch.feed)
        except Exception as error:
            if out_of_memory(error):
                raise MemoryError from None
            traceback.print_exc()
            # A model may need the very batch size that its case gives, but must take all the rows.
            if not batch.variation:
                text = f"no reference: Keras raised {summarize(error)}{batch.where}"
                doubt = Reason(Why.KERAS_RAISED, text)
            break
        values = interface.flatten(outputs)
        expected = sensitivity.expected(number, values + losses, FP32, batch.shifts)
        sensitivity.has_losses = bool(losses)
        count = len(values)
        samples.append(
            Sample(batch.feed, expected[:count], expected[count:], batch.where, batch.number)
        )
        if number == 0:
            tree = outputs
    subject.reset()
    return samples, tree, doubt


def in_precision(reference: Reference, sensitivity: Sensitivity, precision: Precision) -> Reference:
    """Return the reference with the allowances for an artifact that computes in this precision."""

    def changed(number: int, sample: Sample) -> Sample:
        values = [expected.value for expected in sample.outputs]
        shifts = {index: expected.shift for index, expected in enumerate(sample.outputs)}
        return replace(sample, outputs=sensitivity.expected(number, values, precision, shifts))

    return replace(reference, samples=[changed(*each) for each in enumerate(reference.samples)])


def _placeholders(subject: Subject) -> list[object]:
    return [loading.keras.KerasTensor(slot.shape, slot.dtype) for slot in subject.inputs]
