"""Judges a quantized artifact on a few batches, and measures its fitness on all of them."""

from __future__ import annotations

import traceback
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from kconform.core.finding import Kind, Stage
from kconform.core.fitness import PUT_OFF, missed
from kconform.core.precision import FP16
from kconform.core.reason import Reason
from kconform.core.result import Status, Verdict
from kconform.judge.binding import bind_outputs, in_port_order
from kconform.judge.evidence import Array, Expected, NotJudged, Reference, Rounding, Sample
from kconform.judge.quantized.faithfulness import Faithfulness, mean_error
from kconform.judge.quantized.layers import with_layers
from kconform.judge.quantized.simulation import Simulation
from kconform.judge.quantized.twin import Grid, Run, Twin
from kconform.judge.verdict import Observation, judge
from kconform.worker.fitness import with_fitness
from kconform.worker.job import Artifact, Job
from kconform.worker.layer_names import layer_namer
from kconform.worker.messages import out_of_memory, summarize
from kconform.worker.model.holdout import LEAST_BATCHES
from kconform.worker.observation import observe
from kconform.worker.reference.sensitivity import Sensitivity
from kconform.worker.server import progress

#: Of many given batches, faithfulness is judged on this many of the first, and of the worst.
_JUDGED, _JUDGED_IF_LARGE = 4, 2

T = TypeVar("T")


def judge_quantized(
    job: Job, sensitivity: Sensitivity, artifact: Artifact, reference: Reference, seen: Observation
) -> Verdict:
    subject, twin, doubt = job.subject, None, None
    try:
        twin = twin_of(artifact) if artifact.twin else None
    except NotJudged as error:
        doubt = error.reason
    large = twin is not None and twin.is_large and not subject.eager.stateful
    numbers = _judged(job, reference, seen, large)
    few = replace(reference, samples=[reference.samples[n] for n in numbers])
    observed = replace(seen, answers=[seen.answers[n] for n in numbers])
    if large and job.put_off_past:
        verdict = judge(_unjudged(few, PUT_OFF), observed)
        verdict = with_fitness(verdict, job, artifact, reference, seen)
        outputs = verdict.fitness.outputs if verdict.fitness else ()
        if not verdict.findings and missed(outputs, job.put_off_past):
            return verdict.in_doubt(PUT_OFF)
    batches = [subject.batches[n] for n in numbers]
    given = [at for at, batch in enumerate(batches) if batch.variation is None]
    slots = in_port_order(reference.inputs, artifact.inputs)
    feeds = [[each.feed[slot.label] for slot in slots] for each in few.samples]
    own = frozenset[Any]()
    try:
        if twin is None or subject.case.setup.limit:
            verdict = judge(_unjudged(few, doubt) if doubt else few, observed)
        else:
            # A stateful model may start its calls from other states than in calibration.
            calibrated = given if job.calibrates and not subject.eager.stateful else []
            calibrated = [at for at in calibrated if not batches[at].held_out]
            # A wrong weight shows in every batch that depends on the weights at all.
            telling = [at for at, batch in enumerate(batches) if batch.shifts or not numbers[at]]
            arguments = Simulation(twin, feeds), calibrated, sensitivity.quantizes()
            of = partial(
                Faithfulness, clips=sensitivity.clips, in_floats=telling if large else None
            )
            faithfulness = of(few, observed, *arguments)
            verdict, own = faithfulness.verdict(), faithfulness.own
            job.rounding.append(partial(_rounding, faithfulness, numbers, len(few.outputs)))
            if artifact.exact and any(f.locus.in_kernels for f in verdict.findings):
                again = observe(replace(artifact, run=artifact.exact.run), few)
                if not again.breakdown:
                    other = of(few, again, *arguments).verdict()
                    if other.aspects.get(Kind.VALUES) is Status.PASS:
                        verdict = replace(other, notes=(*other.notes, artifact.exact.note))
            if verdict.aspects.get(Kind.VALUES) is Status.FAIL:
                _require_finite(
                    s for s, b in zip(few.samples, batches, strict=True) if not b.searched
                )
    except NotJudged as error:
        twin, verdict = None, judge(_unjudged(few, error.reason), observed)
    findings = (
        replace(f, locus=replace(f.locus, sample=numbers[f.locus.sample]))
        if f.stage is Stage.COMPARE
        else f
        for f in verdict.findings
    )
    verdict = replace(verdict, findings=tuple(findings))
    verdict = with_fitness(verdict, job, artifact, reference, seen)
    if artifact.twin is None and artifact.precision is not FP16:
        verdict = verdict.with_notes("the quantizer left every tensor as it was")
        verdict = replace(verdict, nothing_quantized=True)
    if verdict.fitness is None or twin is None or subject.case.setup.limit:
        return verdict
    simulation = Simulation(twin, [feeds[at] for at in given])
    fitness = with_layers(verdict.fitness, simulation, own, layer_namer(subject, verdict.outputs))
    return replace(verdict, fitness=fitness)


def _require_finite(samples: Iterable[Sample]) -> None:
    """Raise NotJudged if Keras takes or gives NaN or an infinity in these samples.

    No integer stands for such a value. It also spoils the range that a quantizer measures, and so
    the tensor's other values.
    """
    for sample in samples:
        arrays = [*sample.feed.values(), *(each.value for each in sample.outputs)]
        if not all(np.isfinite(each).all() for each in arrays if each.dtype.kind == "f"):
            raise NotJudged("Keras takes or gives NaN or an infinity, which integers cannot hold")


def _rounding(faithfulness: Faithfulness, numbers: Sequence[int], outputs: int) -> Rounding:
    return {
        number: [faithfulness.allowance_from_keras(at, s) for s in range(outputs)]
        for at, number in enumerate(numbers)
    }


def _judged(job: Job, reference: Reference, seen: Observation, large: bool) -> list[int]:
    """A stateful model's calls build on each other, so none of them can be left out."""
    subject, numbers = job.subject, range(len(seen.answers))
    probes = [n for n in numbers if subject.batches[n].searched]
    if large and job.probing and probes:
        return probes
    given = [n for n in numbers if subject.batches[n].variation is None]
    most = _JUDGED
    if large:
        most = _JUDGED_IF_LARGE
    elif subject.case.setup.holds_out and len(given) < 2 * LEAST_BATCHES:
        # These would be one batch, or a few, if none were held out.
        most = LEAST_BATCHES // 2
    if subject.eager.stateful or len(given) <= 2 * most:
        return list(numbers)
    binding = bind_outputs(reference.outputs, seen.answers[0].outputs)

    def error(n: int) -> float:
        expected, ports = reference.samples[n].outputs, seen.answers[n].outputs
        pairs = ((expected[s].value, np.asarray(ports[p].value)) for s, p in binding.items())
        return sum(mean_error(*pair) for pair in pairs)

    others = sorted(given[most:], key=error)[:-most]
    return sorted(set(numbers).difference(others))


def _unjudged(reference: Reference, reason: Reason) -> Reference:
    """Names, shapes and dtypes are still judged."""

    def anything(expected: Expected) -> Expected:
        return Expected(expected.value, lambda _: np.full(expected.value.shape, np.inf))

    samples = [replace(s, outputs=list(map(anything, s.outputs))) for s in reference.samples]
    return replace(reference, samples=samples, doubt=reason)


def _unless_it_fails(function: Callable[..., T], *args: Any) -> T:
    progress()
    try:
        return function(*args)
    except NotJudged:
        raise
    except Exception as error:
        if out_of_memory(error):
            raise MemoryError from None
        traceback.print_exc()
        raise NotJudged(
            f"no allowance: the file does not run in floats: {summarize(error)}"
        ) from None


def twin_of(artifact: Artifact) -> Twin:
    """The twin is kconform's own work, so what goes wrong in it is never a finding."""
    if artifact.twin is None:
        raise NotJudged("the quantizer left every tensor as it was")
    twin = _unless_it_fails(artifact.twin)

    def load(weights: Sequence[Array], grids: Sequence[Grid], tapped: bool) -> Run:
        run = _unless_it_fails(twin.load, weights, grids, tapped)
        return lambda arrays: _unless_it_fails(run, [array.copy() for array in arrays])

    return replace(twin, load=load)
