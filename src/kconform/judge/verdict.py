"""Judges every aspect by itself, so that a fault in one never hides a fault in another."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from kconform.core.finding import Finding, Kind, Locus, mismatch
from kconform.core.reason import Reason, Why
from kconform.core.result import Margin, Status, Verdict
from kconform.core.sites import Shape, shapes_agree
from kconform.judge.binding import Binding, all_numbered, bind_inputs, bind_outputs, rebind
from kconform.judge.blindness import blind_output, is_blind
from kconform.judge.evidence import Answer, Array, Expected, Listing, Port, Reference, Sample, Slot
from kconform.judge.names import misplaced, wrong_listing, wrong_names, wrong_order
from kconform.judge.values import Comparison, compare


@dataclass(frozen=True)
class Observation:
    """Everything that was observed of a converted model, for the judge to compare with Keras."""

    inputs: Sequence[Port]
    #: The outputs as the artifact declares them, if it does.
    declared: Sequence[Port] | None
    #: One for each of the reference's samples, until a run broke down.
    answers: Sequence[Answer] = ()
    breakdown: Finding | None = None
    #: Why the artifact was not run, if values were wanted.
    not_run: Reason | None = None
    #: The number of loops in the model and in the artifact, if the format can show them.
    loops: tuple[int, int] | None = None
    listing: Listing | None = None


def judge(reference: Reference, seen: Observation) -> Verdict:
    return _Judge(reference, seen).verdict()


class _Judge:
    def __init__(self, reference: Reference, seen: Observation) -> None:
        self.reference = reference
        self.seen = seen
        self.runs = list(zip(reference.samples, seen.answers, strict=False))
        self.ports = seen.answers[0].outputs if seen.answers else seen.declared
        self.findings: list[Finding] = [seen.breakdown] if seen.breakdown else []
        self.aspects: dict[Kind, Status] = {}
        self.comparisons = cache(self._comparisons)
        self.reason: Reason | None = None
        self.doubted: tuple[str, ...] = ()
        self.unjudged = 0
        self.margins: list[Margin] = []
        self.names: tuple[str | None, ...] = ()

    def verdict(self) -> Verdict:
        if self.ports is not None:
            slots = self.reference.outputs
            binding = bind_outputs(slots, self.ports)
            if self.runs:
                binding = rebind(binding, len(slots), self._agrees)
            names = {s: min(self.ports[p].names, default=None) for s, p in binding.items()}
            self.names = tuple(map(names.get, range(len(slots))))
            self._names(self.ports, binding)
            self._order(self.ports, binding)
            self._record(Kind.SHAPE, self._shapes(self.ports, binding))
            self._record(Kind.DTYPE, self._dtypes(self.ports, binding))
            if self.runs:
                self._values(binding)
        if self.seen.not_run and self.aspects.get(Kind.VALUES) is not Status.FAIL:
            self._doubt(self.seen.not_run)
        if any(a.losses is not None and (a.losses or s.losses) for s, a in self.runs):
            self._record(Kind.LOSSES, self._losses())
        if self.seen.loops and self.seen.loops[0]:
            self._record(Kind.STRUCTURE, _structure(*self.seen.loops))
        return Verdict(
            findings=tuple(self.findings),
            aspects=self.aspects,
            reason=self.reason,
            doubted=self.doubted,
            unjudged=self.unjudged,
            margins=tuple(self.margins),
            notes=tuple(self.reference.notes),
            outputs=self.names,
        )

    def _record(self, kind: Kind, findings: Iterable[Finding]) -> None:
        self.findings += findings
        found = any(finding.kind is kind for finding in self.findings)
        self.aspects[kind] = Status.FAIL if found else Status.PASS

    def _doubt(self, reason: Reason, outputs: Iterable[str] = ()) -> None:
        self.aspects[Kind.VALUES] = Status.INCONCLUSIVE
        self.reason, self.doubted = reason, tuple(outputs)

    def _comparisons(self, s: int, p: int) -> list[Comparison]:
        """Compare output `s` with port `p` in every run."""
        found = []
        wrong = False
        for sample, answer in self.runs:
            expected, actual = sample.outputs[s], _value(answer, p)
            # Confirming wrong values is slow, and an output gets only one such finding.
            settled = wrong and actual.shape == expected.value.shape
            found.append(Comparison() if settled else compare(expected, actual))
            wrong |= found[-1].mismatch is Kind.VALUES
        return found

    def _agrees(self, s: int, p: int) -> bool:
        return not any(comparison.mismatch for comparison in self.comparisons(s, p))

    def _names(self, ports: Sequence[Port], binding: Binding) -> None:
        inputs, outputs = self.reference.inputs, self.reference.outputs
        if any(slot.promised for slot in (*inputs, *outputs)):
            fed = bind_inputs(inputs, self.seen.inputs)
            self._record(
                Kind.NAMES,
                [
                    *wrong_names("inputs", inputs, self.seen.inputs, fed),
                    *wrong_names("outputs", outputs, ports, binding),
                ],
            )

    def _order(self, ports: Sequence[Port], binding: Binding) -> None:
        slots, listing = self.reference.outputs, self.seen.listing
        # Outputs that come in a dict have no positions, unless their names are numbers.
        numbered = all_numbered(ports) and not any(slot.exact for slot in slots)
        positional = numbered or not all(isinstance(port.key, str) for port in ports)
        listed = self.reference.ordered and len(slots) > 1
        if listed and positional:
            found = list(wrong_order(ports, binding))
        else:
            found = list(misplaced(self.reference, ports, binding, positional))
        if listed and listing:
            found += wrong_listing(listing, binding)
        if found or (listed and (positional or listing)):
            self._record(Kind.ORDER, found)

    def _mismatches(self, kind: Kind, binding: Binding) -> Iterator[Finding]:
        """Yield a finding for each output's first run that has a mismatch of this kind."""
        for s, p in sorted(binding.items()):
            for run, comparison in enumerate(self.comparisons(s, p)):
                if comparison.mismatch is kind:
                    sample, answer = self.runs[run]
                    slot, declared = self.reference.outputs[s], self.seen.declared
                    # A wrong declaration is easier for a script to show than a wrong result.
                    written = bool(
                        declared and any(_declared_shape(slot, s, declared[p], [sample]))
                    )
                    locus = Locus(run, sample.batch, s, answer.outputs[p].key, declared=written)
                    locus = replace(locus, text=slot.dtype == "string")
                    yield comparison.finding(slot.label, locus, sample.where)
                    break

    def _shapes(self, ports: Sequence[Port], binding: Binding) -> Iterator[Finding]:
        slots = self.reference.outputs
        if len(binding) < len(slots) or len(set(binding.values())) < len(ports):
            lost = [slot.label for s, slot in enumerate(slots) if s not in binding]
            missing = f"; missing {lost}" if lost else ""
            locus = Locus(side="outputs")
            detail = f"expected {len(slots)} outputs, got {len(ports)}{missing}"
            yield mismatch(Kind.SHAPE, detail, locus, len(slots), len(ports))
        if self.runs:
            yield from self._mismatches(Kind.SHAPE, binding)
        if not self.runs or self.seen.not_run:
            for s, p in sorted(binding.items()):
                port = (self.seen.declared or ports)[p]
                yield from _declared_shape(slots[s], s, port, self.reference.samples)

    def _dtypes(self, ports: Sequence[Port], binding: Binding) -> Iterator[Finding]:
        for s, p in sorted(binding.items()):
            slot, port = self.reference.outputs[s], ports[p]
            dtype = port.dtype if port.value is None else port.value.dtype.name
            dtype = "string" if dtype == "object" else dtype
            if dtype and slot.dtype and dtype != slot.dtype:
                locus = Locus(output=s, key=port.key, declared=port.value is None)
                detail = f"{slot.label}: expected {slot.dtype}, got {dtype}"
                yield mismatch(Kind.DTYPE, detail, locus, slot.dtype, dtype, output=slot.label)

    def _values(self, binding: Binding) -> None:
        self._record(Kind.VALUES, self._mismatches(Kind.VALUES, binding))
        comparisons = [c for s, p in binding.items() for c in self.comparisons(s, p)]
        self.unjudged = sum(comparison.unjudged for comparison in comparisons)
        for s, p in sorted(binding.items()):
            label = self.reference.outputs[s].label
            compared = [c for c in self.comparisons(s, p) if c.judged or c.mismatch]
            margins = [
                Margin(label, None if c.mismatch is Kind.SHAPE else c.error, c.allowance)
                for c in compared
            ]
            if margins:
                self.margins.append(sorted(margins, key=lambda margin: margin.share)[-1])
        if self.aspects[Kind.VALUES] is Status.FAIL:
            return
        if self.aspects[Kind.SHAPE] is Status.FAIL or self.seen.breakdown:
            self._doubt(Reason(Why.OTHER, "some values could not be compared"))
        elif self.reference.doubt:
            self._doubt(self.reference.doubt)
        elif self.unjudged and not any(each.judged or each.doubt for each in comparisons):
            self._doubt(Reason(Why.OTHER, "no element's allowance is narrower than the signal"))
        elif doubts := dict(self._doubts(binding)):
            self._doubt(next(iter(doubts.values())), doubts)

    def _doubts(self, binding: Binding) -> Iterator[tuple[str, Reason]]:
        """Yield each output whose equal values prove nothing, with the reason."""
        for s, p in sorted(binding.items()):
            label = self.reference.outputs[s].label
            if doubt := next((each.doubt for each in self.comparisons(s, p) if each.doubt), None):
                yield label, Reason(Why.OTHER, doubt)
            elif self._is_blind(s, p):
                yield label, blind_output(label)

    def _is_blind(self, s: int, p: int) -> bool:
        expected = (sample.outputs[s] for sample, _ in self.runs)
        return is_blind(zip(expected, self.comparisons(s, p), strict=True))

    def _losses(self) -> Iterator[Finding]:
        for run, (sample, answer) in enumerate(self.runs):
            if finding := _wrong_losses(
                sample.losses, answer.losses or (), Locus(run, sample.batch)
            ):
                yield finding
                return


def _value(answer: Answer, p: int) -> Array:
    value = answer.outputs[p].value
    assert value is not None
    return value


def _declared_shape(slot: Slot, s: int, port: Port, samples: Sequence[Sample]) -> Iterator[Finding]:
    """Yield a finding if a dimension that the artifact declares is wrong for some sample."""
    if port.shape is None:
        return
    shapes: list[Shape | None] = [sample.outputs[s].value.shape for sample in samples]
    for run, shape in enumerate(shapes or [slot.shape]):
        if shape is not None and not shapes_agree(shape, port.shape):
            detail = f"{slot.label}: expected shape {tuple(shape)}, declared {tuple(port.shape)}"
            locus = Locus(run, output=s, key=port.key, declared=True)
            sides = tuple(shape), tuple(port.shape)
            yield mismatch(Kind.SHAPE, detail, locus, *sides, output=slot.label)
            return


def _wrong_losses(
    expected: Sequence[Expected], actual: Sequence[Array], at: Locus
) -> Finding | None:
    """Return a finding if the losses differ from those of Keras.

    They are compared in sorted order, since training only adds them up.
    """
    ranked = sorted(expected, key=lambda loss: float(np.sum(loss.value)))
    found = sorted(actual, key=lambda loss: float(np.sum(loss)))
    if len(ranked) == len(found) and not any(
        compare(loss, value).mismatch for loss, value in zip(ranked, found, strict=True)
    ):
        return None
    wanted = ", ".join(f"{np.sum(loss.value):.7g}" for loss in ranked)
    got = ", ".join(f"{np.sum(loss):.7g}" for loss in found)
    detail = f"expected {len(ranked)} losses [{wanted}], got {len(found)} [{got}]"
    return mismatch(Kind.LOSSES, detail, at, wanted, got)


def _structure(in_model: int, in_artifact: int) -> Iterator[Finding]:
    if in_artifact < in_model:
        detail = f"the model runs {in_model} loops, and the artifact holds {in_artifact}"
        yield mismatch(Kind.STRUCTURE, detail, Locus(), in_model, in_artifact)
