"""Writes one converted file into a bundle, with its inputs, Keras' answers and the bounds."""

from __future__ import annotations

import hashlib
import inspect
import json
import math
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from kconform.core.bundle import WRITTEN, BundledFile
from kconform.core.domain import Probe
from kconform.core.errors import InputError
from kconform.core.precision import PRECISIONS
from kconform.core.result import Verdict
from kconform.core.route import Check
from kconform.judge.allowance import Unmeasurable
from kconform.judge.binding import in_port_order
from kconform.judge.evidence import Array, Example, Expected, NotJudged, Reference, Rounding, Sample
from kconform.judge.stored import stored
from kconform.worker.against import as_fed, taken_by
from kconform.worker.half_precision import precision_of
from kconform.worker.job import Artifact, DeviceJob, Job
from kconform.worker.judging import judged
from kconform.worker.model import batches
from kconform.worker.model.subject import Subject
from kconform.worker.observation import observe
from kconform.worker.reference import outputs
from kconform.worker.reference.borrowed import sensitivity_of
from kconform.worker.reference.sensitivity import Sensitivity
from kconform.worker.search.domain import domain_of
from kconform.worker.search.probes import Prober
from kconform.worker.search.stand_ins import on_stand_ins
from kconform.worker.search.trials import Trials
from kconform.worker.server import imported
from kconform.worker.steps import VARIABLES, once
from kconform.worker.work import Work

#: Of many given batches, a bundle takes the first ones.
_MOST_BATCHES = 8
_MOST_PROBES = 8
#: Each probe needs all the noisy runs, so their work is limited too.
_PROBE_WORK = Work(400, 2**20)


def written(
    asked: Check, reference: Reference, sensitivity: Sensitivity, artifact: Artifact, job: Job
) -> Verdict:
    """Write the artifact and its calls into the bundle, and return its verdict on those calls."""
    assert asked.bundle is not None and artifact.save is not None
    hidden = asked.bundle.private and not job.subject.made_up
    probed = asked.bundle.probed and not artifact.twin
    if hidden or probed:
        key = written, hidden, probed
        work = partial(_with_other_calls, job.subject, hidden, probed)
        subject, sensitivity, other = once(job.subject.shared, key, work)
        reference = replace(reference, samples=other.samples, doubt=other.doubt, notes=other.notes)
        job = replace(job, subject=subject, calibrates=job.calibrates and not hidden)
    if not reference.samples:
        raise NotJudged(_why_no_samples(reference, hidden))
    # A delegate's share of the work is for the machine that runs the bundle to tell.
    here = replace(artifact, precision=precision_of(artifact, reference, job), placement=None)
    verdict = judged(reference, sensitivity, here, job)
    if artifact.twin and not (job.rounding or job.subject.case.setup.limit):
        raise NotJudged("its quantization could not be bounded, since it does not run here")
    rounding = job.rounding[0]() if job.rounding else None
    numbers = list(_kept(job.subject) if rounding is None else rounding)
    # Keras may have refused a later batch.
    numbers = [n for n in numbers if n < len(reference.samples)]
    numbers = [n for n in numbers if _is_defined(job.subject, n, reference, artifact)]
    references = {}
    for each in PRECISIONS:
        precision = precision_of(replace(artifact, precision=each), reference, job)
        samples = outputs.in_precision(reference, sensitivity, precision).samples
        kept = [_with_rounding(samples[n], n, rounding) for n in numbers]
        references[each.name] = replace(reference, samples=kept)
    data = stored(references, [job.subject.batches[n].variation is None for n in numbers])
    loops = None
    if artifact.loops is not None:
        loops = sensitivity.loops(len(reference.outputs)), artifact.loops
    _write(asked, artifact, data, loops, _examples(references["fp32"], artifact, verdict), job)
    return verdict


def _why_no_samples(reference: Reference, hidden: bool) -> str:
    why = str(reference.doubt or "the case sets CONVERT_ONLY")
    if hidden:
        return f"{why}, on inputs made up in place of yours; --include-data takes yours"
    return why


def _write(
    asked: Check,
    artifact: Artifact,
    data: bytes,
    loops: tuple[int, int] | None,
    examples: Sequence[Example],
    job: Job,
) -> None:
    assert asked.bundle is not None and artifact.save is not None
    bundle = Path(asked.bundle.folder)
    folder = bundle / "models" / asked.bundle.name
    # A worker that died may have left a part.
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    path = artifact.save(folder).relative_to(bundle).as_posix()
    if asked.bundle.examples:
        imported(asked.bundle.examples)(folder, examples)
    # The routes of one model share it.
    name = f"data/{hashlib.sha256(data).hexdigest()[:16]}.npz"
    (bundle / "data").mkdir(exist_ok=True)
    (bundle / name).write_bytes(data)
    ports = [*artifact.inputs, *(artifact.outputs or ())]
    scales = tuple((port.names[0], *port.quantization) for port in ports if port.quantization)
    dynamic = any(None in (slot.shape or ()) for slot in job.subject.inputs)
    file = BundledFile(path, name, asked.route.toolchain, loops, artifact.adapts, scales, dynamic)
    (folder / WRITTEN).write_text(json.dumps(asdict(file)), "utf-8")


def _with_other_calls(
    whole: Subject, hidden: bool, probed: bool
) -> tuple[Subject, Sensitivity, Reference]:
    """Return the subject, its sensitivity and its reference, for the calls that a bundle gets.

    With `hidden`, made-up inputs replace the user's. With `probed`, some probes are added.
    """
    subject = on_stand_ins(whole) if hidden else whole.with_batches(whole.batches)
    if probed and not subject.eager.stateful and subject.eager.outputs(subject.feeds[0]):
        subject.batches = batches.with_probes(subject.batches, _probes(subject), stateful=False)
    sensitivity = sensitivity_of(subject)
    return subject, sensitivity, outputs.compute(subject, sensitivity)[0]


def _probes(subject: Subject) -> list[Probe]:
    """Return a spread of the probes that a search tries, within what float16 can hold."""
    trials = Trials(subject)
    work = trials.work
    shares = _PROBE_WORK.ops / (work.ops + 1), _PROBE_WORK.elements / (work.elements + 1)
    if not (count := int(min(_MOST_PROBES, *shares))):
        return []
    most = _PROBE_WORK.times(2 / count)
    tried = Prober(subject, trials, domain_of(subject, in_half=True), trials.of).usual()
    small = (t.probe for t in tried if t.work.ops <= most.ops and t.work.elements <= most.elements)
    probes = [probe for probe in dict.fromkeys(small) if not probe.is_empty]
    return probes[:: max(1, math.ceil(len(probes) / count))]


def _kept(subject: Subject) -> Iterator[int]:
    """Yield the numbers of the batches that go into the bundle.

    Those are the first few, the variations, and those on which an error in the weights was tried. A
    stateful model's calls build on each other, so it keeps only its first ones.
    """
    for number, batch in enumerate(subject.batches):
        telling = (batch.variation or batch.shifts) and not subject.eager.stateful
        if number < _MOST_BATCHES or telling:
            yield number


def _is_defined(subject: Subject, number: int, reference: Reference, artifact: Artifact) -> bool:
    """Return whether the format defines what the file gives for this batch.

    Only a probe can be undefined. It is then left out, as it is in a search.
    """
    if subject.eager.stateful or not subject.batches[number].searched:
        return True
    alone = replace(reference, samples=[reference.samples[number]])
    return observe(artifact, alone).not_run is None


def _with_rounding(sample: Sample, number: int, rounding: Rounding | None) -> Sample:
    """Return the sample with what quantization may add to each of its allowances."""
    if rounding is None:
        return sample

    def total(expected: Expected, more: Array | None, confirm: bool) -> Array | None:
        try:
            own = expected.allowance(confirm)
        except Unmeasurable:
            return more
        return None if own is None or more is None else np.asarray(own + more)

    pairs = zip(sample.outputs, rounding[number], strict=True)
    return replace(sample, outputs=[replace(e, allowance=partial(total, e, m)) for e, m in pairs])


def _examples(reference: Reference, artifact: Artifact, verdict: Verdict) -> list[Example]:
    """Return each call's inputs and Keras' outputs, keyed by the file's own names.

    The list is empty unless every port of the file has a match in Keras, and no output is
    quantized.
    """
    ports = artifact.outputs or ()
    slots = in_port_order(reference.inputs, artifact.inputs)
    places = {name: place for place, name in enumerate(verdict.outputs)}
    matched = all(min(port.names) in places and not port.quantization for port in ports)
    if not (matched and len(slots) == len(artifact.inputs)):
        return []
    examples: list[Example] = []
    for sample, taken in zip(reference.samples, taken_by(artifact.inputs, reference), strict=True):
        arrays = [sample.feed[slot.label] for slot in slots]
        if artifact.adapts:
            arrays = as_fed(reference.inputs, artifact.inputs, arrays)
        fed = {port.names[0]: array for port, array in zip(artifact.inputs, arrays, strict=True)}
        given = {port.names[0]: sample.outputs[places[min(port.names)]].value for port in ports}
        if taken:
            examples.append((fed, given))
    return examples


def steps_of(calls: Sequence[Mapping[str, Any]], variables: Sequence[str]) -> list[dict[str, Any]]:
    """Return the recorded steps, with their source, for the calls that `verify.py` made.

    `variables` are those that earlier steps of the script have defined.

    A report may come from anyone, so it only names kconform's own steps, and their literals.
    """
    steps: list[dict[str, Any]] = []
    job = DeviceJob(Path(), lambda event, **step: steps.append(step), recorded=set(variables))
    for call in calls:
        name = str(call.get("step"))
        ours = re.fullmatch(r"kconform\.toolchains\.[a-z_.]+:[a-z_]+", name)
        if not ours or (function := imported(name)) not in VARIABLES:
            raise InputError(f"the report names {name!r}, which is no step of a toolchain")
        arguments = map(dict(call["arguments"]).get, inspect.signature(function).parameters)
        job.record(function, *arguments, optional=bool(call["optional"]))
    return steps
