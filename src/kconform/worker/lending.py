"""The task with which a worker on TensorFlow measures an allowance for another back end."""

from __future__ import annotations

from kconform.judge.allowance import RUNS, Unmeasurable
from kconform.worker.cache import prepare
from kconform.worker.reference.borrowed import Lent, Loan
from kconform.worker.reference.sensitivity import Sensitivity

#: The key in `Subject.shared` of the noisy runs for the latest feeds. Earlier ones are dropped.
_LAST = "lent"


def measure(loan: Loan) -> Lent | None:
    """Return the loan's value and its allowance, or None if the model has no trace that runs."""
    subject = prepare(loan.case).subject
    name, sensitivity = subject.shared.get(_LAST, (None, None))
    if name != loan.name:
        sensitivity = Sensitivity(subject.called_with(loan.feeds))
        sensitivity.has_losses = loan.has_losses
        subject.shared[_LAST] = loan.name, sensitivity
    try:
        hurried = loan.count < RUNS and sensitivity.has_long_loops
        asked = loan.call, loan.tensor, loan.precision, loan.count
        value, allowance = sensitivity.measured(*asked, hurried)
    except Unmeasurable:
        return None
    return Lent(value, allowance, sensitivity.elements, sensitivity.is_costly())
