"""Measures how far rounding can move a model's results. One measurement serves every route."""

from __future__ import annotations

import contextlib
import math
import pkgutil
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from kconform.core.precision import Precision
from kconform.judge.allowance import CONFIRMING_RUNS, RUNS, Unmeasurable
from kconform.judge.evidence import Array, Expected
from kconform.worker import tracing
from kconform.worker.gpus import on_cpu
from kconform.worker.messages import out_of_memory, summarize
from kconform.worker.model.layer_calls import LAYER_REMEDIES, in_place, remedied_calls
from kconform.worker.model.subject import Subject
from kconform.worker.reference.interpreter import LOOPS, Hook, Op, Program, Value
from kconform.worker.reference.noise import RangeWatch
from kconform.worker.reference.noisy_runs import NoisyRuns
from kconform.worker.server import progress
from kconform.worker.steps import Breakdown

#: A large model gets fewer confirming runs, so that they compute no more elements than this.
_MOST_ELEMENTS = 10**9
#: Noisy results are kept for the next route, until they hold this many elements.
_KEPT_ELEMENTS = 2**25
#: A run that computes more elements than this is costly.
_COSTLY_ELEMENTS = 2**23


#: Gives an allowance from this many noisy runs, which may be hurried through long loops.
Measure = Callable[[int, bool], Array | None]


class _Loops(NamedTuple):
    #: For each result of the first call: the loops that computed it, as in `Value.loops`.
    of_results: list[frozenset[int]]
    some_are_long: bool


class Sensitivity:
    def __init__(self, subject: Subject) -> None:
        self._subject = subject
        self.has_losses = True
        self.elements = 1
        self._noisy: dict[tuple[Program, range, Precision, bool], NoisyRuns] = {}

    def expected(
        self,
        sample: int,
        values: Sequence[Array],
        precision: Precision,
        shifts: Mapping[int, Array | None],
    ) -> list[Expected]:
        """Return a sample's outputs, and any losses after them, as expected values.

        Each allowance is measured only when the judge asks for it.
        """
        limit = self._subject.case.setup.limit
        least = None
        if self._subject.batches[sample].searched:
            # The user's limit is for values like the samples. At 1e6, rounding alone may exceed
            # it. So for a probe it is only the least allowance.
            least, limit = limit, None
        made = []
        for tensor, value in enumerate(values):
            measure: Measure = partial(self._allowance, sample, tensor, value, precision)
            if least and value.dtype.kind in "fc":
                measure = partial(_at_least, measure, least[0] + least[1] * np.abs(value))
            full = partial(self._full, measure)
            previews = partial(self._previews, measure, precision)
            shift = None if limit else shifts.get(tensor)
            made.append(Expected(value, full, previews, shift, limit, self.is_costly))
        return made

    def overflow(self, precision: Precision) -> str | None:
        """Return in words where the model first leaves the precision's range, if it does."""
        if precision.largest == math.inf:
            return None
        watch = RangeWatch(precision)
        with contextlib.suppress(Unmeasurable), self._measuring():
            for sample in range(len(self._subject.batches)):
                self._run(range(sample, sample + 1), watch)
        return watch.overflow

    def misses_a_table(self) -> bool:
        """Return whether some lookup gives only its default, in every sample."""
        hits: dict[str, bool] = {}

        def watch(op: Op, operands: Sequence[Value], results: list[Any]) -> None:
            if op.type == "LookupTableFindV2" and operands[1].fed:
                hit = bool(tf.reduce_any(results[0] != operands[2].tensor))
                hits[op.node.name] = hits.get(op.node.name, False) or hit

        try:
            with self._measuring():
                for sample in range(len(self._subject.batches)):
                    if not sample or not all(hits.values()):
                        self._run(range(sample, sample + 1), watch)
        except Unmeasurable:
            return False
        return not all(hits.values())

    def quantizes(self) -> bool:
        """Return whether the model rounds activations, as after quantization-aware training."""
        with contextlib.suppress(Unmeasurable), self._measuring():
            kinds = ("FakeQuant", "QuantizeAndDequantize")
            return any(op.startswith(kinds) for op in self._traced().op_types())
        return False

    def clips(self) -> set[float]:
        """Return the values at which the model clips its activations, such as 6 for a ReLU6."""
        found: set[float] = set()

        def watch(op: Op, operands: Sequence[Value], results: list[Any]) -> None:
            if op.type == "Relu6":
                found.add(6.0)
            elif op.type in ("Minimum", "Maximum", "ClipByValue"):
                tensors = (each.tensor for each in operands)
                found.update(float(t) for t in tensors if not t.ndim and t.dtype.is_floating)

        with contextlib.suppress(Unmeasurable), self._measuring():
            self._traced().run(self._subject.arrays(self._subject.feeds[0]), watch)
        return found

    def loops(self, outputs: int) -> int:
        """Return how many loops the outputs need that repeat and work on the model's inputs."""
        return len(frozenset().union(*self._loops.of_results[:outputs]))

    @cached_property
    def _loops(self) -> _Loops:
        with contextlib.suppress(Unmeasurable), self._measuring():
            if self._traced().op_types() & LOOPS:
                program = self._traced().hurried()
                values = self._run(range(1), None, part=program)
                return _Loops([value.loops for value in values], program.skipped_trips)
        return _Loops([], False)

    @property
    def has_long_loops(self) -> bool:
        return not self._subject.case.generated and self._loops.some_are_long

    def is_costly(self) -> bool:
        return self.elements > _COSTLY_ELEMENTS or self.has_long_loops

    def _previews(self, measure: Measure, precision: Precision) -> Iterator[Array | None]:
        """Yield allowances from a few runs, which are cheaper than the full one.

        For long loops, the first have noise in only the first trips. That gives the least
        allowance, and the cheapest.
        """
        for hurried in (True, False) if self.has_long_loops else (False,):
            for count in precision.preview_runs:
                with contextlib.suppress(Unmeasurable):
                    yield measure(count, hurried)

    def _full(self, measure: Measure, confirm: bool) -> Array | None:
        """Return the full allowance. With `confirm`, it takes more runs if they are affordable."""
        first = measure(RUNS, False)
        affordable = min(CONFIRMING_RUNS, _MOST_ELEMENTS // self.elements)
        return measure(affordable, False) if confirm and affordable > RUNS else first

    def _allowance(
        self,
        sample: int,
        tensor: int,
        value: Array,
        precision: Precision,
        count: int,
        hurried: bool,
    ) -> Array | None:
        allowed = self.measured(sample, tensor, precision, count, hurried)[1]
        if allowed is not None and allowed.shape != value.shape:
            raise Unmeasurable("the model's trace gives another shape than Keras does")
        return allowed

    def measured(
        self, sample: int, tensor: int, precision: Precision, count: int, hurried: bool
    ) -> tuple[Array, Array | None]:
        """Return what the trace gives for one result, and its allowance from so many noisy runs."""
        calls = self._calls(sample)
        with self._measuring():
            part = next(each for each in self._parts if tensor in each.results)
            runs = self._noisy_runs(part, calls, precision, hurried)
            tensor = part.results.index(tensor) + calls.index(sample) * len(part.results)
            allowed = runs.allowance(tensor, count)
        clean = runs.clean[tensor].tensor
        if allowed is not None and clean.dtype.is_floating:
            allowed = np.asarray(np.maximum(allowed, precision.smallest))
        return np.asarray(clean), allowed

    def _calls(self, sample: int) -> range:
        """Return the samples that one run must take to give this sample's results.

        For a stateful model that is all of them, since it carries its errors from call to call.
        """
        subject = self._subject
        return range(len(subject.batches)) if subject.eager.stateful else range(sample, sample + 1)

    @cached_property
    def _parts(self) -> list[Program]:
        """The independent parts of the trace. An output's allowance needs runs of only its own."""
        return [self._traced()] if self._subject.eager.changes else self._traced().split()

    def _noisy_runs(
        self, part: Program, calls: range, precision: Precision, hurried: bool
    ) -> NoisyRuns:
        if (key := (part, calls, precision, hurried)) not in self._noisy:
            part = part.hurried() if hurried else part
            while sum(runs.elements for runs in self._noisy.values()) > _KEPT_ELEMENTS:
                self._noisy.popitem()
            run = partial(self._run, calls, part=part)
            noise = pkgutil.resolve_name(precision.noise)
            if precision.half_values:
                noise = partial(noise, half_values=precision.half_values)
            self._noisy[key] = NoisyRuns(run, noise, run(None), part.steps)
            self.elements = max(self.elements, part.elements * len(calls))
        return self._noisy[key]

    def _run(
        self, calls: range, hook: Hook | None, budget: float = math.inf, part: Program | None = None
    ) -> list[Value]:
        subject = self._subject
        values = []
        try:
            for sample in calls:
                progress()
                feed = subject.batches[sample].feed
                values += (part or self._traced()).run(subject.arrays(feed), hook, budget)
        finally:
            subject.eager.reset()
        return values

    @cached_property
    def _program(self) -> Program | Exception:
        subject = self._subject
        try:
            # Keras 3 traces some layers wrongly at a dynamic size.
            dynamic = any(None in (slot.shape or ())[1:] for slot in subject.inputs)
            remedies = LAYER_REMEDIES if dynamic and subject.case.keras == 3 else ()
            calls = remedied_calls(subject.model, remedies)
            # Without losses, and with no GPU to keep it from, the routes' trace is the same graph.
            if not (calls or self.has_losses or tf.config.get_visible_devices("GPU")):
                return Program(subject.routes_trace())
            with in_place(calls):
                return Program(tracing.trace(tracing.with_losses(subject.model, subject.specs)))
        except Breakdown as breakdown:
            return Unmeasurable(breakdown.finding.detail)
        except Exception as error:
            return error

    def _traced(self) -> Program:
        if isinstance(self._program, Exception):
            raise self._program
        return self._program

    @contextlib.contextmanager
    def _measuring(self) -> Iterator[None]:
        """Run on the CPU within this scope, and turn an error into Unmeasurable."""
        if self._subject.case.graph_mode:
            raise Unmeasurable("noise needs eager execution")
        try:
            with on_cpu(self._subject.model):
                yield
        except Unmeasurable:
            raise
        except Exception as error:
            if out_of_memory(error):
                raise MemoryError from None
            traceback.print_exc()
            raise Unmeasurable(summarize(error)) from None


def _at_least(measure: Measure, least: Array, count: int, hurried: bool) -> Array | None:
    measured = measure(count, hurried)
    return None if measured is None else np.asarray(np.maximum(measured, least))
