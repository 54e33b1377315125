"""Keeps half of the given rows from calibration, so that a file is measured on unseen ones."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kconform.core.fitness import Limits
from kconform.judge.evidence import Array, Feed
from kconform.worker.model.batches import Batch

#: Fewer rows than this are not divided, since a half of them could not show anything.
LEAST_ROWS = 2 * (Limits().rows_needed or 0)
#: Rows are held out by the batch. With this many batches, both halves span a sorted file.
LEAST_BATCHES = 20


def rows_in(feed: Feed) -> int:
    return len(np.atleast_1d(feed[next(iter(feed))]))


def half_held_out(batches: Sequence[Batch], stream: bool) -> list[Batch]:
    """Return the given batches with half of their rows, or a few more, marked as held out.

    Of a stream that is the second half. Otherwise it is one batch of each pair, in the order of
    Thue and Morse, which no period in the rows falls in with.
    """
    count = len(batches)
    sizes = [rows_in(batch.feed) for batch in batches]
    if count < 2 or sum(sizes) < LEAST_ROWS:
        return list(batches)
    if stream:
        held = [n >= count // 2 for n in range(count)]
    else:
        held = [n.bit_count() % 2 == 1 for n in range(count)]
        if count % 2:
            held[-1] = True
        elif sizes[-1] < sizes[-2] and count > 2:
            # With the short last batch among them, the held-out rows would be under half.
            held[-2:] = True, False
    return [replace(batch, held_out=each) for batch, each in zip(batches, held, strict=True)]


def counted_rows(batches: Sequence[Batch], calibrated: bool, distinct: bool) -> dict[int, Array]:
    """Return, by batch number, a mask of the rows on which a file's fitness is measured.

    With `distinct`, a row of floats that came before is left out, since a copy says nothing new.
    Rows of integers are kept, since they repeat by nature.
    """
    given = {n: batch for n, batch in enumerate(batches) if batch.variation is None}
    held = [n for n, batch in given.items() if calibrated and batch.held_out]
    met: set[bytes] = set()

    def new_rows(feed: Feed) -> Array:
        count = rows_in(feed)
        arrays = [each for each in map(np.atleast_1d, feed.values()) if len(each) == count]
        new = np.ones(count, bool)
        if not distinct or all(each.dtype.kind != "f" for each in arrays):
            return new
        for row in range(count):
            parts = (
                repr(a[row]).encode() if a.dtype == object else a[row].tobytes() for a in arrays
            )
            digest = hashlib.sha1(b"".join(parts), usedforsecurity=False).digest()
            new[row] = digest not in met
            met.add(digest)
        return new

    if held:
        # A held-out copy of a calibration row is not unseen, so those rows are met first.
        for number in given.keys() - held:
            new_rows(given[number].feed)
    return {number: new_rows(given[number].feed) for number in held or given}
