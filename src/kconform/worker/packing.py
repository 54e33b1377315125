"""Converts several models as one, a pack, and judges each against its own reference."""

from __future__ import annotations

import tempfile
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, replace
from itertools import islice
from pathlib import Path
from typing import Any

import tensorflow as tf

from kconform.core.case import Case
from kconform.core.finding import LABELS
from kconform.core.options import frozen
from kconform.core.patterns import Pattern
from kconform.core.precision import FP32
from kconform.core.result import Verdict
from kconform.core.route import Check
from kconform.judge.binding import bind_outputs
from kconform.judge.evidence import Answer, NotJudged, Port, Reference, Sample
from kconform.judge.verdict import Observation, judge
from kconform.remedies.trace import walk
from kconform.worker.cache import Prepared, prepare
from kconform.worker.job import Artifact, Job, NotApplicable, Placement
from kconform.worker.lookup import found_in
from kconform.worker.model import interface
from kconform.worker.model.loading import keras, tables_of
from kconform.worker.model.subject import Subject
from kconform.worker.observation import observe
from kconform.worker.reference.interpreter import LOOPS
from kconform.worker.server import emit, imported
from kconform.worker.steps import Breakdown
from kconform.worker.trace.traces import Trace

#: Enough for the packs of one test, which its other routes then meet again.
_KEPT_PACKS = 16
_packs: OrderedDict[tuple[Prepared, ...], Subject] = OrderedDict()


def survey(cases: list[Any], patterns: list[Any]) -> list[Any]:
    """Return each case's facts and which patterns its trace has, or None if it fits no pack."""
    wanted = [Pattern.from_frozen(frozen(each)) for each in patterns]
    return [_surveyed(prepare(Case.from_json(case)), wanted) for case in cases]


def _surveyed(member: Prepared, patterns: Sequence[Any]) -> dict[str, Any] | None:
    subject = member.subject
    reference, _ = member.computed
    complete = len(reference.samples) == len(subject.batches)
    # Several runtimes fail on an output that has no elements.
    empty = any(not each.value.size for sample in reference.samples for each in sample.outputs)
    if not complete or empty or subject.eager.changes or tables_of(subject.model):
        return None
    try:
        trace = Trace(subject.routes_trace(), ())
    except Breakdown:
        return None
    kinds = {op.type for op, _ in walk(trace.function.graph)}
    if kinds & LOOPS:
        # A count of all the loops would not show which model has lost one.
        return None
    found = found_in(subject, trace, kinds, patterns)
    return {"facts": member.description["facts"], "found": found}


def run(checks: list[Any]) -> list[Any] | None:
    """Return a verdict for each model of the pack, or None if the route cannot take the pack."""
    asked = list(map(Check.from_json, checks))
    route, device = asked[0].route, asked[0].device
    emit("import")
    drive = imported(route.driver)
    emit("reference")
    members = tuple(prepare(check.case) for check in asked)
    pack = _pack(members)
    assert pack.symbolic is not None
    samples = [Sample(feed, ()) for feed in pack.feeds]
    whole = Reference(pack.inputs, interface.output_slots(pack.symbolic[1]), False, samples)
    with tempfile.TemporaryDirectory() as folder:
        try:
            job = Job(
                Path(folder), emit, device, subject=pack, options=dict(route.options), packed=True
            )
            artifact = drive(job)
            seen = observe(artifact, whole)
        except (Breakdown, NotApplicable, NotJudged):
            return None
        # One member's half precision would widen the allowance of all.
        if len(seen.answers) < len(samples) or artifact.precision != FP32 or artifact.halves:
            return None
        binding = bind_outputs(whole.outputs, seen.answers[0].outputs)
        if len(binding) < len(whole.outputs):
            return None
        emit("judging")
        places = (p for _, p in sorted(binding.items()))
        return [asdict(verdict) for verdict in _verdicts(members, artifact, seen.answers, places)]


def _verdicts(
    members: Sequence[Prepared],
    artifact: Artifact,
    answers: Sequence[Answer],
    places: Iterator[int],
) -> Iterator[Verdict]:
    """Yield each member's verdict. `places` gives the positions of their outputs, in order."""
    placement = artifact.placement() if artifact.placement else None
    for member in members:
        reference = member.computed[0]
        own = list(islice(places, len(reference.outputs)))
        ports = [[answer.outputs[p] for p in own] for answer in answers]
        yield _judged(reference, ports) if _ran_there(placement, ports[0]) else Verdict()


def _ran_there(placement: Placement | None, outputs: Sequence[Port]) -> bool:
    return placement is None or any(port.key in placement.outputs for port in outputs)


def _judged(reference: Reference, runs: Sequence[Sequence[Port]]) -> Verdict:
    """Judge one member's outputs without their names, which the pack has replaced.

    Outputs that have changed places are still a finding.
    """
    inputs, outputs = (
        [replace(slot, promised=(), layer=None) for slot in slots]
        for slots in (reference.inputs, reference.outputs)
    )
    answers = [
        Answer([Port((f"output_{n}",), port.value, key=n) for n, port in enumerate(ports)])
        for ports in runs
    ]
    nameless = replace(reference, inputs=inputs, outputs=outputs, ordered=True)
    verdict = judge(nameless, Observation([], None, answers))
    aspects = {kind: status for kind, status in verdict.aspects.items() if kind not in LABELS}
    return replace(verdict, aspects=aspects, outputs=())


def _pack(members: tuple[Prepared, ...]) -> Subject:
    """Return the subject whose model calls all the members side by side."""
    if members not in _packs:
        subjects = [member.subject for member in members]
        slots = [slot for subject in subjects for slot in subject.inputs]
        names = [f"in{number:04}" for number in range(len(slots))]
        inputs = [
            keras.Input(batch_shape=slot.shape, dtype=slot.dtype, name=name)
            for slot, name in zip(slots, names, strict=True)
        ]
        model = _Pack(inputs=inputs, outputs=_SideBySide(subjects)(inputs), name="pack")
        feeds = []
        for call in range(max(len(subject.feeds) for subject in subjects)):
            arrays = (a for s in subjects for a in s.arrays(s.feeds[call % len(s.feeds)]))
            feeds.append(dict(zip(names, arrays, strict=True)))
        _packs[members] = subjects[0].standing_for(model, feeds)
        while len(_packs) > _KEPT_PACKS:
            _packs.popitem(last=False)[1].close()
    return _packs[members]


class _Pack(keras.Model):  # type: ignore[misc]
    #: An export traces this second signature of every model that it finds, and writes none.
    _default_save_signature = None


class _SideBySide(keras.layers.Layer):  # type: ignore[misc]
    """Calls each model on its own inputs. Keras hands `training` on to them, or its absence."""

    def __init__(self, subjects: Sequence[Subject]) -> None:
        super().__init__(name="side_by_side", dtype="float32", autocast=False)
        self.held = [variable for subject in subjects for variable in subject.model.variables]
        # Wrapped in a function, since Keras searches other attributes for things to save.
        self._subjects: Callable[[], Sequence[Subject]] = lambda: subjects
        self.built = True

    @tf.autograph.experimental.do_not_convert  # type: ignore[untyped-decorator]
    def call(self, inputs: Sequence[Any], **from_keras_2: Any) -> Any:
        rest = iter(inputs)
        outputs = []
        for subject in self._subjects():
            own = list(islice(rest, len(subject.inputs)))
            outputs.append(subject.model(subject.pack(own)))
        return _keyed(outputs)

    def compute_output_spec(self, inputs: Sequence[Any]) -> Any:
        ends = _keyed([subject.symbolic and subject.symbolic[1] for subject in self._subjects()])
        return {key: keras.KerasTensor(end.shape, end.dtype) for key, end in ends.items()}


def _keyed(outputs: Sequence[Any]) -> dict[str, Any]:
    return {f"out{number:04}": each for number, each in enumerate(interface.flatten(outputs))}
