"""All the work on a case that does not depend on the route, kept for the routes that follow."""

from __future__ import annotations

import math
from collections import OrderedDict
from dataclasses import asdict

from kconform.core.case import Case
from kconform.worker import anatomy, memory, reference
from kconform.worker.sensitivity import Sensitivity
from kconform.worker.subject import Subject

#: Enough for one test's models and their cut-down forms, which each route then meets again.
KEPT_MODELS = 64
#: A kept model also holds its exports and its noisy runs, so few large ones are kept.
KEPT_PARAMETERS = 60_000_000


class Prepared:
    def __init__(self, case: Case) -> None:
        self.subject = subject = Subject(case)
        self.sensitivity = Sensitivity(subject)
        self.reference, layout = reference.compute(subject, self.sensitivity)
        self.parameters = sum(math.prod(weight.shape) for weight in subject.model.weights)
        facts = anatomy.model_facts(subject.model, subject.inputs, self.reference.outputs, layout)
        self.description = {
            "ops": list(anatomy.op_names(subject.model)),
            "sites": [asdict(site) for site in anatomy.sites(subject)],
            "facts": {**facts, "keras": case.keras, "graph_mode": case.graph_mode},
        }


_kept: OrderedDict[Case, Prepared] = OrderedDict()


def prepare(case: Case) -> Prepared:
    if case not in _kept:
        _kept[case] = Prepared(case)
    _kept.move_to_end(case)
    while len(_kept) > KEPT_MODELS or (
        len(_kept) > 2 and sum(each.parameters for each in _kept.values()) > KEPT_PARAMETERS
    ):
        _drop_oldest()
    memory.settle()
    _kept[case].subject.reset()
    return _kept[case]


def _drop_oldest() -> None:
    _, oldest = _kept.popitem(last=False)
    oldest.subject.close()
    memory.note_dropped(oldest.parameters)
