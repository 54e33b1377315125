"""Measures how near an artifact is to Keras on the given rows that its calibration never saw."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from kconform.core.fitness import Fitness, OutputFitness
from kconform.core.options import IN_FLOATS, QUANTIZE
from kconform.core.result import Verdict
from kconform.judge.evidence import Answer, Array, Reference
from kconform.judge.quantized.fitness import fitness_of
from kconform.judge.verdict import Observation
from kconform.worker.job import Artifact, Job
from kconform.worker.model.explicit_state import state_pairs
from kconform.worker.model.holdout import counted_rows, rows_in
from kconform.worker.model.subject import Subject
from kconform.worker.observation import observe


def with_fitness(
    verdict: Verdict, job: Job, artifact: Artifact, reference: Reference, seen: Observation
) -> Verdict:
    """Add the figures, if the case asks for them and every given batch has an answer."""
    subject = job.subject
    if subject.case.setup.fitness is None:
        return verdict
    batches = subject.batches[: len(reference.samples)]
    given = [n for n, batch in enumerate(batches) if batch.variation is None]
    distinct = QUANTIZE in job.options and not subject.eager.stateful
    counted = counted_rows(batches, job.calibrates or IN_FLOATS in job.options, distinct)
    answers = seen.answers
    if given and given[-1] < len(answers) and subject.case.setup.explicit_state:
        answers = streamed(subject, artifact, reference, given)
    if not given or given[-1] >= len(answers):
        return verdict
    others = sum(rows_in(batches[n].feed) for n in given if n not in counted)
    fitness = Fitness(
        sum(int(rows.sum()) for rows in counted.values()),
        subject.made_up,
        figures(subject, reference, dict(enumerate(answers)), counted, verdict.outputs),
        calibration_rows=others if job.calibrates else 0,
        search_rows=0 if job.calibrates else others,
        seen=job.calibrates and not others,
    )
    return replace(verdict, fitness=fitness)


def figures(
    subject: Subject,
    reference: Reference,
    answers: Mapping[int, Answer],
    counted: Mapping[int, Array],
    names: Sequence[str | None],
) -> tuple[OutputFitness, ...]:
    """`names` are the artifact's for Keras' outputs. State counts only through the others."""

    def pair(number: int, s: int, name: str) -> tuple[Array, Array]:
        [port] = (port for port in answers[number].outputs if min(port.names, default=None) == name)
        keras, actual, rows = (
            reference.samples[number].outputs[s].value,
            port.value,
            counted[number],
        )
        actual = np.asarray(actual)
        by_row = keras.shape == actual.shape and keras.shape[:1] == rows.shape and not rows.all()
        return (keras[rows], actual[rows]) if by_row else (keras, actual)

    state = _state_of(subject, reference).values()
    outputs = {
        slot.label: [pair(number, s, name) for number in counted if counted[number].any()]
        for s, (slot, name) in enumerate(zip(reference.outputs, names, strict=True))
        if name is not None and slot.label not in state
    }
    alike = {label: p for label, p in outputs.items() if all(a.shape == b.shape for a, b in p)}
    return tuple(fitness_of(alike))


def streamed(
    subject: Subject, artifact: Artifact, reference: Reference, numbers: Sequence[int]
) -> list[Answer]:
    """Return the answers to these calls, each with the explicit state that the last one gave.

    So the file's errors add up, as they do for its callers. The list ends where a call fails.
    """
    state, answers = _state_of(subject, reference), list[Answer]()
    for number in numbers:
        sample = reference.samples[number]
        if state and answers:
            last = {port.names[0]: np.asarray(port.value) for port in answers[-1].outputs}
            own = {name: last[output] for name, output in state.items()}
            sample = replace(sample, feed={**sample.feed, **own})
        if not (answer := observe(artifact, replace(reference, samples=[sample])).answers):
            break
        answers += answer
    return answers


def _state_of(subject: Subject, reference: Reference) -> dict[str, str]:
    inputs = [slot.label for slot in reference.inputs]
    return state_pairs(subject.case, inputs, {slot.label for slot in reference.outputs})
