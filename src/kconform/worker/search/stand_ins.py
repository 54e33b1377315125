"""Makes up calls in place of the user's rows, of which only sizes and rounded ranges are kept."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from kconform.core.domain import Probe
from kconform.judge.evidence import Feed
from kconform.worker.model.batches import Batch, as_stream, other_sizes, revealing, with_probes
from kconform.worker.model.made_up import suitable
from kconform.worker.model.network import network_of
from kconform.worker.model.ranges import Domain, given_ranges, moved_into, overlap, span_of
from kconform.worker.model.subject import Subject
from kconform.worker.model.variations import probing
from kconform.worker.search.probes import rounded
from kconform.worker.search.trials import is_finite

#: How many made-up batches are kept, and how often each span is drawn from to find them.
_KEPT, _DRAWS = 2, 4


def on_stand_ins(whole: Subject) -> Subject:
    """Return the subject with made-up calls. If Keras takes none of them, it has a refused one."""
    case, eager, slots = whole.case, whole.eager, whole.inputs
    ranges = given_ranges(case, slots)
    feeds = list(_candidates(whole, ranges))

    def gives_finite_results(feed: Feed) -> bool:
        results = eager.outputs(feed)
        if not results:
            return False
        return all(map(is_finite, results))

    taken = filter(gives_finite_results, feeds)
    calls = list(map(Batch, itertools.islice(taken, _KEPT))) or [Batch(feeds[0])]
    calls += other_sizes(eager, calls[0], slots, case.setup.rows)
    calls += revealing(eager, calls, slots, ranges, thorough=True)
    if eager.stateful:
        calls = as_stream(calls)
    probes = [probe._replace(batch=None) for probe in case.setup.probes]
    return whole.with_batches(with_probes(calls, probes, eager.stateful))


def _candidates(whole: Subject, ranges: Domain) -> Iterator[Feed]:
    """Yield inputs that suit the layers, then even draws, and last some without zeros."""
    first = whole.feeds[0]
    spans = {name: rounded(span) for name, value in first.items() if (span := span_of(value))}
    for name in spans.keys() & ranges.keys():
        spans[name] = overlap(spans[name], ranges[name]) or ranges[name]
    slots = [replace(slot, shape=first[slot.label].shape) for slot in whole.inputs]
    made_up = suitable(whole.case, slots, network_of(whole.model))
    # Rows that go through a vocabulary may make several batches.
    made_up = {name: np.resize(value, first[name].shape) for name, value in made_up.items()}
    yield moved_into(made_up, spans)
    parts = tuple((name, *span) for name, span in sorted(spans.items()))
    for seed in range(_DRAWS):
        yield probing(Probe(ranges=parts, seed=seed))(made_up)
    positive = {
        name: overlap(span, (type(span[1])(1), span[1])) or span for name, span in spans.items()
    }
    yield moved_into(made_up, positive)
