"""The samples on which a quantizer measures the ranges of a model's activations."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from kconform.judge.binding import bind_inputs
from kconform.judge.evidence import Feed, Port
from kconform.worker.job import Job
from kconform.worker.model.subject import Subject
from kconform.worker.server import progress


@dataclass(frozen=True)
class Samples:
    """The given batches, and those on which an earlier file was wrong. It can be read often."""

    subject: Subject
    #: For each input of the converted model: its name, and the model's input that it takes.
    names: tuple[tuple[str, str], ...]

    def __iter__(self) -> Iterator[Feed]:
        for batch in self.subject.batches:
            if batch.variation is None or batch.searched:
                progress()
                yield {port: batch.feed[label].copy() for port, label in self.names}


def samples_for(job: Job, ports: Sequence[Port]) -> Samples:
    slots = job.subject.inputs
    names = [(ports[p].names[0], slots[s].label) for s, p in bind_inputs(slots, ports).items()]
    job.emit("recipe", samples=names)
    return Samples(job.subject, tuple(names))
