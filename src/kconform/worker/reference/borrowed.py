"""The allowance on a back end that has no TensorFlow graph.

Where the model also builds on TensorFlow and gives the same there, a worker on TensorFlow measures
it. Elsewhere the model is a black box.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kconform.core.backend import BLACK_BOX_VARIABLE, DEFAULT_BACKEND
from kconform.core.case import Case
from kconform.core.precision import Precision
from kconform.judge.allowance import MARGIN, RUNS, Unmeasurable
from kconform.judge.evidence import Array, Feed
from kconform.judge.values import error_between, signal_of
from kconform.worker.backend import BACKEND
from kconform.worker.model import weights
from kconform.worker.model.subject import Subject
from kconform.worker.other_backend import NoAnswer, called_on
from kconform.worker.reference.black_box import BlackBox
from kconform.worker.reference.interpreter import Program
from kconform.worker.reference.sensitivity import Sensitivity

#: Two back ends that differ by no more than this share of the signal differ only by rounding.
_NEAR = 1e-5
_LENDER = "kconform.worker.lending:measure"


@dataclass(frozen=True)
class Loan:
    """What a worker on TensorFlow is asked to measure."""

    case: Case
    #: The calls, and a name that identifies them, so that their noisy runs can be reused.
    feeds: Sequence[Feed]
    name: str
    has_losses: bool
    call: int
    tensor: int
    precision: Precision
    count: int


@dataclass(frozen=True)
class Lent:
    """The answer to a Loan: the value that TensorFlow gives, and its allowance."""

    value: Array
    allowance: Array | None
    #: The elements that one run computes, and whether that takes long.
    elements: int
    is_costly: bool


def sensitivity_of(subject: Subject) -> Sensitivity:
    return Sensitivity(subject) if BACKEND.traces else Borrowed(subject)


class Borrowed(Sensitivity):
    """A Sensitivity that borrows allowances from TensorFlow, or else measures a black box."""

    def __init__(self, subject: Subject) -> None:
        super().__init__(subject)
        self._name = os.urandom(8).hex()
        self._can_borrow = os.environ.get(BLACK_BOX_VARIABLE) != "1"
        self._costly = False
        self._boxes: dict[tuple[range, Precision], BlackBox] = {}

    def _traced(self) -> Program:
        raise Unmeasurable(f"a model on {BACKEND.title} has no TensorFlow graph")

    def is_costly(self) -> bool:
        return self._costly

    def _allowance(
        self,
        sample: int,
        tensor: int,
        value: Array,
        precision: Precision,
        count: int,
        hurried: bool,
    ) -> Array | None:
        calls = self._calls(sample)
        lent = self._lent(calls, sample, tensor, precision, count)
        agrees = np.zeros(value.shape, bool)
        if lent and lent.value.shape == value.shape:
            if lent.allowance is None:
                return None
            apart = error_between(value, lent.value)
            agrees = apart <= lent.allowance
            near = value.dtype.kind != "f" or apart <= _NEAR * signal_of(value)
            if (agrees & near).all():
                return lent.allowance
            if count < RUNS:
                raise Unmeasurable("so few runs do not show whether TensorFlow agrees")
        if (calls, precision) not in self._boxes:
            self._boxes[calls, precision] = BlackBox(self._subject, self._feeds(calls), precision)
        with self._measuring():
            own = self._boxes[calls, precision].allowance(calls.index(sample), tensor, count)
        if own is None or lent is None or not agrees.any():
            return own
        assert lent.allowance is not None
        # TensorFlow's allowance also covers its own approximations, as in a bicubic resize. So it
        # is used only where the two back ends are near, or where the model's own sensitivity
        # explains their difference. Elsewhere they compute different functions.
        agrees &= near | (apart <= MARGIN * own)
        return np.where(agrees, lent.allowance, own)

    def _feeds(self, calls: range) -> list[Feed]:
        return [dict(self._subject.batches[number].feed) for number in calls]

    def _lent(
        self, calls: range, sample: int, tensor: int, precision: Precision, count: int
    ) -> Lent | None:
        """Return what TensorFlow gives and allows, or None if the model has no trace there."""
        if not self._can_borrow:
            return None
        feeds = self._feeds(calls)
        name = f"{self._name} {calls}"
        case = weights.carried(self._subject).on(DEFAULT_BACKEND)
        call = calls.index(sample)
        loan = Loan(case, feeds, name, self.has_losses, call, tensor, precision, count)
        try:
            lent: Lent | None = called_on(DEFAULT_BACKEND, _LENDER, loan)
        except NoAnswer:
            lent = None
        if lent is None:
            self._can_borrow = False
            return None
        self.elements = max(self.elements, lent.elements)
        self._costly = lent.is_costly
        return lent
