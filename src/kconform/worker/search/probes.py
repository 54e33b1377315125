"""Chooses the probes of a model: other sizes first, and then each class of values."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from functools import cached_property
from typing import Any

from kconform.core.domain import ADDED, ALIKE, EVENLY, PARTLY, WHOLE, Number, Probe, Ranges
from kconform.judge.evidence import Slot
from kconform.worker.model.batches import dynamic_batches
from kconform.worker.model.loading import keras
from kconform.worker.model.ranges import Domain, Range, overlap, span_of
from kconform.worker.model.subject import Subject
from kconform.worker.search.trials import ProbeTrial, Trials
from kconform.worker.work import Work

#: For inputs with one, two, and three or more dynamic axes besides the batch.
_LONGER: dict[int, list[tuple[int, ...]]] = {
    1: [(100,), (1001,), (16_000,)],
    2: [(224, 224), (480, 640), (720, 1280)],
    3: [(40,)],
}
_SHORTER: dict[int, list[tuple[int, ...]]] = {
    1: [(1,), (2,), (19,)],
    2: [(1, 1), (7, 7), (45, 17), (27, 96)],
    3: [(1,), (3,)],
}
#: After the first, a longer input is left out if it would take more work than this.
_MOST_WORK = Work(4000, 2**25)
#: A probe has this many rows, or as many as take `_LITTLE_WORK`.
_ROWS, _LITTLE_WORK = 24, Work(4000, 2**20)
_FLOAT_SIZES = (20.0, 1e3, 1e6)
#: These lie past 8 and 16 bits, past what float32 holds exactly, and at the end of 32 and 64 bits.
_INTEGER_SIZES = (300, 2**17, 2**26, 2**31 - 1, 2**63 - 1)
#: Where values set the amount of work, larger ones are left out once it has grown this much.
_MOST_GROWTH = 4
_MOST_TABLES = 3
#: With a fixed batch, each range of values is drawn from up to this often.
_MOST_DRAWS = 4


class Prober:
    """Chooses probes within a domain, and yields a trial for each one that Keras takes.

    With an empty domain, the numbers keep the values of the samples.
    """

    def __init__(
        self,
        subject: Subject,
        trials: Trials,
        domain: Domain,
        attempt: Callable[[Probe], ProbeTrial | None],
    ) -> None:
        self._subject = subject
        self._trials = trials
        self._attempt = attempt
        self.domain = {name: domain[name] for name in domain if trials.first[name].size}
        self.slots = [slot for slot in subject.inputs if trials.first[slot.label].size]
        self._dynamic = dynamic_batches(self.slots)
        given = len(trials.first[self._dynamic[0]]) if self._dynamic else 1
        affordable = _LITTLE_WORK.elements * given // max(1, trials.work.elements)
        self.rows = int(min(_ROWS, max(1, affordable)))

    def usual(self) -> Iterator[ProbeTrial]:
        """Yield the trials of the fixed series of probes, which every search tries."""
        yield from self._sizes()
        yield from self._like_the_samples()
        yield from self._zeros()
        for trial in itertools.chain(self._integers(), self._floats()):
            yield trial
            if any(low != high for _, low, high in trial.probe.ranges):
                for seed in range(1, min(_MOST_DRAWS, self._calls)):
                    if redrawn := self._attempt(trial.probe._replace(seed=seed)):
                        yield redrawn
        # An empty sequence comes last, since a runtime that refuses it may be of no more use.
        takes_sequences = {len(_inner_axes(slot)) for slot in self.slots} - {0} == {1}
        if takes_sequences and not self._subject.eager.stateful:
            empty = self._attempt(self.sized(min(3, self.rows), (0,)))
            if empty:
                yield empty

    def sized(self, rows: int, inner: Sequence[int] = (), only: Slot | None = None) -> Probe:
        """Return a probe with these sizes on the dynamic axes.

        `inner` is for the axes after the batch, and its last size repeats. With `only`, it applies
        to that input alone.
        """
        shapes = []
        for slot in self.slots:
            old = self._trials.first[slot.label].shape
            new = list(old)
            if slot.label in self._dynamic:
                new[0] = rows
            if inner and only in (None, slot):
                for place, axis in enumerate(_inner_axes(slot)):
                    new[axis] = inner[min(place, len(inner) - 1)]
            if tuple(new) != old:
                shapes.append((slot.label, tuple(new)))
        return Probe(shapes=tuple(shapes))

    def _sizes(self) -> Iterator[ProbeTrial]:
        flexible = [slot for slot in self.slots if _inner_axes(slot)]
        axes = min(3, max((len(_inner_axes(slot)) for slot in flexible), default=0))
        probes = [self.sized(1), self.sized(self.rows)]
        probes += (self.sized(min(3, self.rows), inner) for inner in _SHORTER.get(axes, ()))
        if len(flexible) > 1:
            # As in cross-attention, one length need not follow another.
            probes += (self.sized(1, (5,), slot) for slot in flexible[:2])
        yield from filter(None, (self._attempt(p) for p in dict.fromkeys(probes) if p.shapes))
        last: Probe | None = None
        for inner in _LONGER.get(axes, ()):
            probe = self.sized(1, inner)
            if last and not self._is_affordable(probe, last):
                return
            if probe.shapes and (trial := self._attempt(probe)):
                yield trial
            # A loop that ends in an overflow has shown its cost all the same.
            if probe in self._trials.spent:
                last = probe

    def _is_affordable(self, probe: Probe, shorter: Probe) -> bool:
        work = self._trials.spent[shorter]
        growth = self._trials.growth(probe) / self._trials.growth(shorter)
        # Only a loop takes more ops for a longer input.
        ops = (work.ops - self._trials.work.ops) * growth
        return ops <= _MOST_WORK.ops and work.elements * growth <= _MOST_WORK.elements

    def _like_the_samples(self) -> Iterator[ProbeTrial]:
        spans = {name: span_of(self._trials.first[name]) for name in self.domain}
        ranges = {name: rounded(span) for name, span in spans.items() if span}
        for seed in range(self._calls):
            trials = self.drawn(ranges, seed=seed)
            yield from trials
            ranges = {name: ranges[name] for trial in trials for name, _, _ in trial.probe.ranges}

    @cached_property
    def _calls(self) -> int:
        """The number of calls that it takes a fixed batch to see as many rows as a dynamic one."""
        calls = 1.0
        if not self._dynamic:
            work, firsts = self._trials.work, self._trials.first.values()
            rows = max((len(value) for value in firsts if value.ndim), default=1)
            affordable = (
                _LITTLE_WORK.ops / (work.ops + 1),
                _LITTLE_WORK.elements / (work.elements + 1),
            )
            calls = min(_ROWS / max(1, rows), *affordable)
        return max(1, int(calls))

    def _zeros(self) -> Iterator[ProbeTrial]:
        """Yield trials with zeros, with each Masking layer's value, and with booleans all true.

        Zero also stands for false, the empty string, and most models' padding.
        """
        if not self.domain and any(slot.dtype not in ("bool", "string") for slot in self.slots):
            return
        layers = self._subject.owner._flatten_layers()
        masks = (layer.mask_value for layer in layers if type(layer).__name__ == "Masking")
        labels = [slot.label for slot in self.slots if "complex" not in str(slot.dtype)]
        for value in dict.fromkeys([0, *map(float, masks)]):
            ranges = dict.fromkeys(self.named(float) if value else labels, (value, value))
            for style in (EVENLY, PARTLY):
                yield from self.drawn(ranges, style)
        others = [slot.label for slot in self.slots if slot.dtype == "bool"]
        yield from self.drawn(dict.fromkeys(others, (1, 1)))

    def _integers(self) -> Iterator[ProbeTrial]:
        names = self.named(int)
        layers = self._subject.owner._flatten_layers()
        tables = {each.input_dim - 1 for each in layers if isinstance(each, keras.layers.Embedding)}
        tops = sorted({*sorted(tables)[-_MOST_TABLES:], 9, *_INTEGER_SIZES})
        # Few values make ids repeat.
        yield from self.drawn(dict.fromkeys(names, (1, 2)))
        greatest: dict[str, Number] = {}
        for trial in self._ladder(names, [(0, top) for top in tops]):
            greatest |= {name: high for name, _, high in trial.probe.ranges}
            yield trial
        # Large numbers that lie close together, such as Unix times: a float cannot tell them apart.
        tops_reached = {n: min(top, 2**31 - 1) for n, top in greatest.items() if top > 2**24}
        yield from self.drawn({name: (top - 999, top) for name, top in tops_reached.items()})
        # A lookup or a test for equality can mistake an id for its neighbour, or for its low bits.
        for step in (1, 2**32):
            # With a fixed batch, the first may hold no id that the model knows.
            first, *others = self._subject.batches[: min(_MOST_DRAWS, self._calls)]
            for batch in (first, *(each for each in others if each.number)):
                ends = {name: batch.feed[name].max().item() + step for name in names}
                roomy = [name for name in names if self._within(name, (ends[name], ends[name]))]
                added = tuple((name, step, step) for name in sorted(roomy))
                yield from self._taken(added, style=ADDED, batch=batch.number or None)
        yield from self._ladder(names, [(-9, 9), (-(2**31), 2**31 - 1)], whole_domain=False)

    def _floats(self) -> Iterator[ProbeTrial]:
        names = self.named(float)
        reached = set[str]()
        for trial in self._ladder(names, [(-top, top) for top in _FLOAT_SIZES]):
            reached |= {name for name, _, _ in trial.probe.ranges}
            yield trial
        # A logarithm or a root takes no negative number.
        positive = [name for name in names if name not in reached]
        yield from self._ladder(positive, [(1.0, top) for top in _FLOAT_SIZES])
        # Beside an outlier, a running sum loses the ordinary values.
        yield from self.drawn({name: self.domain[name] for name in reached}, PARTLY)
        yield from self.drawn(dict.fromkeys(names, (1.0, 255.0)), WHOLE)
        if len(names) > 1:
            yield from self.drawn(dict.fromkeys(names, (1.0, 100.0)), ALIKE)
        for top in (1e-4, 1e-12):
            yield from self.drawn({n: (-top if n in reached else top / 9, top) for n in names})

    def named(self, kind: type) -> list[str]:
        """Return the names of the inputs whose values are of this type, `float` or `int`."""
        return [name for name, (low, _) in self.domain.items() if isinstance(low, kind)]

    def _ladder(
        self, names: Sequence[str], rungs: Sequence[Range], whole_domain: bool = True
    ) -> Iterator[ProbeTrial]:
        """Yield trials with ever wider ranges. An input drops out once Keras refuses its range.

        It also drops out once its values make a call take much more work.
        """
        steps = [dict.fromkeys(names, rung) for rung in rungs]
        if whole_domain:
            # `--range` may reach further than any rung, or lie between them.
            least = rungs[-1][0]
            ends = {name: self.domain[name] for name in names}
            steps.append({n: ends[n] if least < 0 else (least, ends[n][1]) for n in names})
        given_up: set[str] = set()
        seen: set[Probe] = set()
        usual = self._trials.work.times(_MOST_GROWTH * self._trials.growth(self.sized(self.rows)))
        for step in steps:
            ranges = {n: r for n, r in step.items() if n not in given_up and self._within(n, r)}
            given_up |= set(ranges)
            for trial in self.drawn(ranges):
                if trial.work.elements <= max(usual.elements, _LITTLE_WORK.elements / 100):
                    given_up -= {name for name, _, _ in trial.probe.ranges}
                if trial.probe not in seen:
                    seen.add(trial.probe)
                    yield trial

    def _within(self, name: str, wanted: Range) -> Range | None:
        """Return the part of the range that is in the input's domain, or None if there is none.

        An input that is no number has no domain, and takes any range.
        """
        if name not in self.domain:
            return wanted
        shared = overlap(wanted, self.domain[name])
        if shared is None:
            return None
        kind = type(self.domain[name][0])
        return kind(shared[0]), kind(shared[1])

    def drawn(self, ranges: Domain, style: str = EVENLY, seed: int = 0) -> list[ProbeTrial]:
        """Return a trial with all these inputs drawn or, if Keras refuses that, with fewer."""
        within = {name: self._within(name, ranges[name]) for name in sorted(ranges)}
        parts = tuple((name, *each) for name, each in within.items() if each)
        return self._taken(parts, style=style, seed=seed)

    def _taken(self, parts: Ranges, **fields: Any) -> list[ProbeTrial]:
        """Return the trial of all these ranges or, if Keras refuses it, of those that it takes."""
        if not parts:
            return []
        whole = self.sized(self.rows)._replace(ranges=parts, **fields)
        if trial := self._attempt(whole):
            return [trial]
        if len(parts) == 1:
            return []
        singly = (self._attempt(whole._replace(ranges=(part,))) for part in parts)
        taken = list(filter(None, singly))
        together = tuple(trial.probe.ranges[0] for trial in taken)
        trial = self._attempt(whole._replace(ranges=together)) if len(taken) > 1 else None
        return [trial] if trial else taken


def _inner_axes(slot: Slot) -> list[int]:
    return [axis for axis, size in enumerate(slot.shape or ()) if axis and size is None]


def rounded(span: Range) -> Range:
    """Return a range with ends of one digit, so that a report holds no sample's value."""
    down, up = (Context(1, way).create_decimal for way in (ROUND_FLOOR, ROUND_CEILING))
    low, high = span
    if isinstance(low, float):
        return float(down(low)), float(up(high))
    # An embedding refuses the ids past its last, so integers are narrowed where they can be.
    if up(low) < down(high):
        return int(up(low)), int(down(high))
    return int(down(low)), int(up(high))
