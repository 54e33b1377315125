"""Runs an artifact on probes until one shows a fault, and finds the ranges that rule it out."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from kconform.core.domain import Probe, Ranges, Search
from kconform.core.finding import WRONG_ANSWERS, Finding, Kind
from kconform.core.precision import FP16
from kconform.core.result import Status, Verdict
from kconform.judge.evidence import Expected, NotJudged, Reference, Sample
from kconform.worker.job import Artifact, Job
from kconform.worker.judging import judged
from kconform.worker.model.ranges import Domain, Range, overlap
from kconform.worker.model.subject import Subject
from kconform.worker.reference import outputs
from kconform.worker.reference.borrowed import sensitivity_of
from kconform.worker.reference.sensitivity import Sensitivity
from kconform.worker.search.domain import domain_of
from kconform.worker.search.later import later
from kconform.worker.search.probes import Prober
from kconform.worker.search.screen import Screen
from kconform.worker.search.trials import ProbeTrial, Trials, is_finite
from kconform.worker.steps import once

_NOTHING_FOUND = Verdict(aspects={Kind.VALUES: Status.PASS})
#: The ends of the ranges that are offered, the widest first.
_FLOAT_ENDS = (1e5, 1e3, 100.0, 10.0, 1.0)
_INTEGER_ENDS = (2**31 - 1, 2**24, 2**15, 255, 100, 9)
#: A model is large if its ops give this many elements in a call.
_LARGE = 2**21
#: A range that starts here leaves out the floats near zero.
_CLEAR_OF_ZERO = 1e-3


class Searcher:
    def __init__(
        self, job: Job, reference: Reference, load: Callable[[], Artifact], calibrated: bool
    ) -> None:
        """`load` gives the artifact anew, in its initial state."""
        self._job = job
        self._subject = subject = job.subject
        self._reference = reference
        self._load = load
        self._artifact = artifact = load()
        job.emit("judging")
        self._trials = once(subject.shared, Trials, partial(Trials, subject))
        # Nothing says how a file that a user brings was quantized, so it may be calibrated.
        calibrated = calibrated or bool(artifact.twin and subject.case.setup.brought)
        self._domain = {} if calibrated else domain_of(subject, artifact.precision is FP16)
        self._screen = Screen(artifact, reference, self._trials.work.elements > _LARGE)
        self._skipped: Sequence[Probe] = ()
        self._narrowing = False
        self._faults: dict[tuple[Probe, ...], tuple[Finding, ...]] = {}

    def answer(self, search: Search) -> Verdict:
        """Tell the controller the probes that show a fault, or the ranges that it asks for."""
        self._skipped = search.skipped
        self._narrowing = search.narrow is not None
        if not self._subject.eager.stateful:
            # This binds the outputs that have lost their names.
            self._screen.passes(self._reference.samples[:1])
        if search.narrow:
            self._job.emit("ranges", ranges=self._ranges_without(search.narrow))
            return _NOTHING_FOUND
        probes = self._first_wrong(self._domain, search.seed)
        if len(probes) == 1:
            probes = (self._fewest_inputs(probes[0]),)
        self._job.emit("probes", probes=probes)
        return Verdict(self._faults[probes]) if probes else _NOTHING_FOUND

    def _attempt(self, probe: Probe) -> ProbeTrial | None:
        if probe in self._skipped or (probe.is_empty and self._narrowing):
            return None
        # If the worker dies now, the controller knows what to leave out.
        self._job.emit("probes", probes=[probe])
        self._job.emit("judging")
        return self._trials.of(probe)

    def _first_wrong(self, domain: Domain, seed: int | None = None) -> tuple[Probe, ...]:
        """Return the probes that show the first fault within the domain, or none."""
        prober = Prober(self._subject, self._trials, domain, self._attempt)
        trials = prober.usual() if seed is None else later(prober, self._attempt, seed)
        if self._subject.eager.stateful:
            return self._wrong_stream(tuple(trial.probe for trial in trials))
        for trial in trials:
            if self._is_wrong(trial):
                return (trial.probe,)
        return ()

    def _is_wrong(self, trial: ProbeTrial) -> bool:
        probes = (trial.probe,)
        if probes not in self._faults:
            self._job.emit("probes", probes=probes)
            limit = self._subject.case.setup.limit
            values = [Expected(value, lambda _: None, limit=limit) for value in trial.outputs]
            passes = self._screen.passes([Sample(trial.feed, values)])
            self._faults[probes] = () if passes else self._judged(probes, self._artifact)
        return bool(self._faults[probes])

    def _wrong_stream(self, probes: tuple[Probe, ...]) -> tuple[Probe, ...]:
        """Run the probes on a stateful model, and return them up to the first that shows a fault.

        They are calls that follow the samples. If none shows a fault, none is returned.
        """
        probes += probes[:1]
        self._job.emit("probes", probes=probes)
        findings = self._judged(probes, self._load())
        if not findings:
            return ()
        probes = probes[: 1 + min(f.locus.sample for f in findings) - len(self._subject.batches)]
        self._faults[probes] = findings
        return probes

    def _judged(self, probes: tuple[Probe, ...], artifact: Artifact) -> tuple[Finding, ...]:
        """Return the faults that the judge finds with these probes, by the full allowance."""
        self._job.emit("judging")
        slots = self._reference.outputs
        # Outputs without names are bound by value, and a quantized file needs a given batch.
        alone = not artifact.twin and (len(slots) == 1 or all(slot.exact for slot in slots))
        try:
            work = partial(_with_reference, self._subject, probes, alone)
            subject, sensitivity, samples = once(self._subject.shared, (probes, alone), work)
            before = len(subject.batches) - len(probes)
            # What follows a result that is not finite is outside the domain, if there is state.
            ends = (n for n in range(before, len(samples)) if not _is_in_domain(samples[n]))
            reference = replace(self._reference, samples=samples[: next(ends, None)], doubt=None)
            job = replace(self._job, subject=subject, probing=True)
            verdict = judged(reference, sensitivity, artifact, job)
        except (NotJudged, MemoryError):
            return ()
        faults = (finding for finding in verdict.findings if finding.kind in WRONG_ANSWERS)
        return tuple(finding for finding in faults if finding.locus.sample >= before)

    def _fewest_inputs(self, probe: Probe) -> Probe:
        """Return the probe with only one input drawn, if one is enough."""
        if len(probe.ranges) < 2:
            return probe
        for part in probe.ranges:
            trial = self._attempt(probe._replace(ranges=(part,)))
            if trial and self._is_wrong(trial):
                return trial.probe
        return probe

    def _ranges_without(self, wrong: Probe) -> Ranges:
        """Return the widest ranges for the probe's inputs with which no probe shows a fault."""
        drawn = {name: (low, high) for name, low, high in wrong.ranges if name in self._domain}
        offers = [list(_narrower(self._domain[name])) for name in drawn]
        # The last offer lies within all the others, so a fault there is in each of them.
        last = {name: end for name, each in zip(drawn, offers, strict=True) if (end := each[-1])}
        if len(last) == len(drawn) and self._first_wrong({**self._domain, **last}):
            return ()
        for choice in zip(*offers, strict=False):
            ranges = {name: each for name, each in zip(drawn, choice, strict=True) if each}
            if all(overlap(drawn[name], each) == drawn[name] for name, each in ranges.items()):
                continue
            if not self._first_wrong({**self._domain, **ranges}):
                return tuple((name, low, high) for name, (low, high) in ranges.items())
        return ()


def _with_reference(
    whole: Subject, probes: Sequence[Probe], alone: bool
) -> tuple[Subject, Sensitivity, list[Sample]]:
    subject = whole.briefly_with(probes, alone)
    sensitivity = sensitivity_of(subject)
    return subject, sensitivity, outputs.samples_of(subject, sensitivity)[0]


def _is_in_domain(sample: Sample) -> bool:
    return all(is_finite(expected.value) for expected in sample.outputs)


def _narrower(whole: Range) -> Iterator[Range | None]:
    """Yield parts of a range, the widest first. A part that lies outside it is None."""
    floats = isinstance(whole[0], float)
    ends = (max(map(abs, whole)), *(_FLOAT_ENDS if floats else _INTEGER_ENDS))
    for least in (None, 0.0, _CLEAR_OF_ZERO) if floats else (None, 0, 1):
        for end in ends:
            yield overlap(whole, (-end if least is None else least, end))
