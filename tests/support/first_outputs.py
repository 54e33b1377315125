"""Runs in a worker, for either Keras."""

import zlib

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
        text = first.dtype == object
        numbers = np.vectorize(zlib.crc32)(first) if text else first
        found.append((first.dtype.name, numbers.astype(np.float64).tolist()))
        subject.close()
    return found
