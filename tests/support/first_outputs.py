"""Runs in a worker, for either Keras."""

import numpy as np

from kconform.core.case import Case
from kconform.worker.model import interface
from kconform.worker.model.subject import Subject


def first_outputs(cases):
    found = []
    for case in cases:
        subject = Subject(Case.from_json(case))
        outputs, _ = subject.eager.first_call(subject.feeds[0])
        first = interface.flatten(outputs)[0]
        found.append((first.dtype.name, first.astype(np.float64).tolist()))
        subject.close()
    return found
