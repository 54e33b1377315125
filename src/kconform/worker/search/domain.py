"""Works out the values that an artifact promises to be right on."""

from __future__ import annotations

from dataclasses import replace

from kconform.core.domain import LARGEST_FLOAT, LARGEST_HALF
from kconform.core.route import Route
from kconform.worker.backend import BACKEND
from kconform.worker.model.ranges import Domain, Range, given_ranges, limits_of, span_of
from kconform.worker.model.subject import Subject


def domain_of(subject: Subject, in_half: bool) -> Domain:
    """Return a range for each input of numbers. `in_half` is for a file that computes in fp16."""
    layers = subject.owner._flatten_layers()
    in_half = in_half or any(layer.compute_dtype == "float16" for layer in layers)
    domain: dict[str, Range] = {}
    for slot in subject.inputs:
        limits = limits_of(replace(slot, dtype=BACKEND.narrows.get(str(slot.dtype), slot.dtype)))
        if limits and isinstance(limits[0], float):
            largest = LARGEST_HALF if in_half or slot.dtype == "float16" else LARGEST_FLOAT
            limits = -largest, largest
        if limits:
            domain[slot.label] = limits
    return {**domain, **given_ranges(subject.case, subject.inputs)}


def promised_domain(subject: Subject, export: Route) -> Domain:
    """Return the domain of an exported file. A calibrated one has the range of its samples."""
    if not export.calibrated:
        return domain_of(subject, export.quantize == "fp16")
    domain: dict[str, Range] = {}
    for batch in (batch for batch in subject.batches if batch.variation is None):
        for name, value in batch.feed.items():
            if span := span_of(value):
                low, high = domain.get(name, span)
                domain[name] = min(low, span[0]), max(high, span[1])
    return domain
