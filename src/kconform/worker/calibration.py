"""The samples on which a quantizer measures the ranges of a model's activations."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from kconform.judge.binding import bind_inputs
from kconform.judge.evidence import Feed, Port
from kconform.worker.job import Job
from kconform.worker.model.subject import Subject
from kconform.worker.server import progress


@dataclass(frozen=True)
class Samples:
    """The given batches that are not held out, and those on which an earlier file was wrong."""

    subject: Subject
    #: For each input of the converted model: its name, and the model's input that it takes.
    names: tuple[tuple[str, str], ...]
    #: Whether to take only every other one, so that the rest show what the ranges clip.
    halved: bool = False

    def __iter__(self) -> Iterator[Feed]:
        for feed in self._feeds():
            progress()
            yield {port: feed[label].copy() for port, label in self.names}

    def _feeds(self) -> list[Feed]:
        own = [b for b in self.subject.batches if b.variation is None or b.searched]
        return [batch.feed for batch in own if not batch.held_out][:: 2 if self.halved else 1]

    def output_ranges(self) -> dict[int, tuple[float, float]]:
        """Return a range for each float output, by its number, with room for rows to come.

        Later rows go past the extremes of these, and an output that is clipped is wrong by all of
        that. Of n normal values the extreme varies by about 1 / (4 ln n) of the range, so each end
        gets four times that. An end at zero stays.
        """
        results = filter(None, map(self.subject.eager.outputs, self._feeds()))
        ranges = {}
        for number, values in enumerate(zip(*results, strict=True)):
            finite = [each[np.isfinite(each)] for each in values if each.dtype.kind == "f"]
            if (count := sum(each.size for each in finite)) > 2:
                low = min(float(each.min(initial=0)) for each in finite)
                high = max(float(each.max(initial=0)) for each in finite)
                room = (high - low) / math.log(count)
                ranges[number] = (low and low - room, high and high + room)
        return ranges


def samples_for(job: Job, ports: Sequence[Port]) -> Samples:
    slots = job.subject.inputs
    names = [(ports[p].names[0], slots[s].label) for s, p in bind_inputs(slots, ports).items()]
    job.emit("recipe", samples=names)
    return Samples(job.subject, tuple(names))
