"""Finds the reasons why equal values would prove nothing about a conversion."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from kconform.core.domain import spelled
from kconform.core.patterns import Action
from kconform.core.reason import Reason, Why
from kconform.judge.evidence import Array, Feed, Sample
from kconform.worker.model.images import pixel_range
from kconform.worker.model.loading import tables_of
from kconform.worker.model.preprocessing import image_converter_of, left_to_the_caller
from kconform.worker.model.ranges import given_ranges
from kconform.worker.model.subject import Subject
from kconform.worker.reference.sensitivity import Sensitivity

#: Outputs that other inputs move by no more than this share have not responded.
_RESPONSE = 2e-6


def doubt_about(
    subject: Subject, samples: Sequence[Sample], sensitivity: Sensitivity
) -> Reason | None:
    """Return why agreeing with these samples would prove nothing, or None if it would count."""
    if any(change.action is Action.PREDICT for change in subject.case.changes):
        # The fault that is predicted may well leave only NaN, or ignore the inputs.
        return None
    values = [each.value for sample in samples for each in sample.outputs if each.value.size]
    if values and all(value.dtype.kind == "f" and np.isnan(value).all() for value in values):
        cause = "".join(f", and {each}" for each in _with_nan(subject))
        return Reason(Why.OTHER, f"every output is NaN in Keras itself{cause}")
    if tables_of(subject.model) and sensitivity.misses_a_table():
        return Reason.of(
            Why.BLIND, "none of them is in the vocabulary of one of the model's lookups"
        )
    varied = (s for s, b in zip(samples, subject.batches, strict=False) if b.variation)
    ignored = (_ignores_input(subject, sample) for sample in (samples[0], *varied))
    if subject.model.weights and not _differ_by_batch(subject, samples) and all(ignored):
        return Reason.of(Why.IGNORES_INPUTS)
    return Reason.of(Why.BLIND, subject.unreached) if subject.unreached else None


def notes_on(subject: Subject) -> Iterator[str]:
    """Yield what the user should know about the inputs and the limits of the check."""
    if limit := subject.case.setup.limit:
        yield f"floats were held to your own limit, atol={limit[0]:g} and rtol={limit[1]:g}"
    sizes = [f"{s.label} {list(s.shape or ())}" for s in subject.inputs if s.label in subject.fixed]
    if sizes:
        yield f"the device takes only fixed sizes, so it was converted at {', '.join(sizes)}"
    if preprocessing := left_to_the_caller(subject.whole):
        yield preprocessing
    if path := subject.case.setup.inputs:
        as_pixels = Path(path).is_dir() and not image_converter_of(subject.whole)
        if as_pixels and not (subject.case.cuts or subject.case.changes):
            low, high = map(spelled, pixel_range(given_ranges(subject.case, subject.inputs)))
            yield f"the images' pixels run from {low} to {high}; --range sets other values"
        yield from _with_nan(subject)
    for slot in subject.inputs:
        lengths = {feed[slot.label].shape[1:] for feed in subject.feeds}
        own = not (subject.case.generated or subject.case.convert_only)
        if own and None in (slot.shape or ())[1:] and len(lengths) == 1:
            yield f"Keras itself takes {slot.label!r} at no other size that was tried"


def _with_nan(subject: Subject) -> Iterator[str]:
    for slot in subject.inputs:
        values = (feed[slot.label] for feed in subject.feeds)
        if any(value.dtype.kind == "f" and np.isnan(value).any() for value in values):
            yield f"the input {slot.label!r} holds NaN, which runtimes need not treat alike"


def _differ_by_batch(subject: Subject, samples: Sequence[Sample]) -> bool:
    """Return whether another given batch of the same shape has other outputs than the first."""
    if subject.eager.changes:
        return False
    given = (each for each, batch in zip(samples, subject.batches, strict=False) if batch.number)
    pairs = (zip(samples[0].outputs, sample.outputs, strict=True) for sample in given)
    return any(
        old.value.shape == new.value.shape and _responds(old.value, new.value)
        for pair in pairs
        for old, new in pair
    )


def _ignores_input(subject: Subject, sample: Sample) -> bool:
    before = subject.eager.outputs(sample.feed) or []
    if not any(value.size for value in before):
        return False
    for scale in (0.75, -1.0):
        other: Feed = {name: _other(value, scale) for name, value in sample.feed.items()}
        after = subject.eager.outputs(other, keep=False)
        if after is None or any(map(_responds, before, after)):
            return False
    return True


def _other(value: Array, scale: float) -> Array:
    """Return different values that are likely to be valid too."""
    rolled = np.roll(value, 1) if value.ndim else value
    if value.dtype.kind == "f":
        return np.asarray(rolled * scale + 0.125, value.dtype)
    if value.dtype == object and np.array_equal(rolled, value):
        return np.full(value.shape, "other", object)
    if value.dtype.kind in "biu" and np.array_equal(rolled, value):
        return np.asarray(value == 0, value.dtype)
    if value.dtype.kind in "biu" and scale < 0:
        # A bag of words is the same in any order, so each id becomes the next that occurs.
        ids, places = np.unique(value, return_inverse=True)
        return np.asarray(np.roll(ids, -1)[places].reshape(value.shape))
    return rolled


def _responds(before: Array, after: Array) -> bool:
    if before.shape != after.shape or before.dtype.kind != "f":
        return not np.array_equal(before, after)
    return not np.allclose(after, before, rtol=_RESPONSE, atol=0, equal_nan=True)
