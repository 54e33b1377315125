"""Keeps built models and their references, so that the routes of a model share that work."""

from __future__ import annotations

import gc
import math
from collections import OrderedDict
from dataclasses import asdict, replace
from functools import cached_property
from typing import Any

from kconform.core.case import Case
from kconform.core.patterns import Action, TraceChange
from kconform.judge.evidence import Reference
from kconform.remedies import REMEDIES
from kconform.worker.model import facts
from kconform.worker.model.subject import Subject
from kconform.worker.reference import outputs
from kconform.worker.reference.borrowed import sensitivity_of
from kconform.worker.server import request_number
from kconform.worker.trace.changes import changed, changing, with_layers_replaced
from kconform.worker.trace.traces import Trace, trace_of

#: Enough for one test's models and their cut-down forms, which each route then meets again.
KEPT_MODELS = 64
#: A kept model also holds its exports and its noisy runs, so few large ones are kept.
KEPT_PARAMETERS = 60_000_000


class Prepared:
    """A built case, with its reference, its traces and its description."""

    subject: Subject

    def __init__(self, case: Case) -> None:
        self._traces: dict[bool, Trace] = {}
        #: The last request that asked for it, or for a changed trace of it.
        self.request: int | None = None
        if case.changes:
            if _replaces_layers(case.changes[-1]):
                before = _kept_or_built(case.with_changes(()))
                self.subject, trace = with_layers_replaced(before.subject, case)
            else:
                before = _kept_or_built(case.with_changes(case.changes[:-1], case.as_exported))
                whole_trace = before.trace(case.as_exported)
                self.subject, trace = changed(before.subject, whole_trace, case, before.labels)
            self._traces[case.as_exported] = trace
            self.subject.scopes = trace.layers
        elif case.setup.probes and not (case.cuts or case.taps or case.generated):
            # The probes were found for these weights, and a script may build others each time.
            self.subject = _kept_or_built(case.with_probes(())).subject.probed(case)
        else:
            whole = _kept.get(replace(case, cuts=(), taps=()))
            self.subject = Subject(case, whole.subject.batches if whole else ())
        subject = self.subject
        self.sensitivity = sensitivity_of(subject)
        self.parameters = sum(math.prod(weight.shape) for weight in subject.model.weights)
        self.description: dict[str, Any] = before.description if case.changes else self._described()

        if case.changes and case.changes[-1].action in (Action.REMEDY, Action.PREDICT):
            self.labels = before.labels

    @cached_property
    def labels(self) -> list[str]:
        """The names by which findings refer to the model's outputs."""
        return [slot.label for slot in self.computed[0].outputs]

    def trace(self, as_exported: bool) -> Trace:
        if as_exported not in self._traces:
            with changing():
                self._traces[as_exported] = trace_of(self.subject, as_exported)
        return self._traces[as_exported]

    @cached_property
    def computed(self) -> tuple[Reference, str]:
        """The reference, and the layout of the outputs.

        They are computed on first use, since a model with a remedy needs neither.
        """
        return outputs.compute(self.subject, self.sensitivity)

    def _described(self) -> dict[str, Any]:
        subject = self.subject
        reference, layout = self.computed
        form = facts.model_facts(subject.model, subject.inputs, reference, layout)
        return {
            "ops": list(facts.op_names(subject.model)),
            "sites": [asdict(site) for site in facts.sites(subject)],
            "facts": {**form, "keras": subject.case.keras, "graph_mode": subject.case.graph_mode},
        }


_kept: OrderedDict[Case, Prepared] = OrderedDict()


def reference_of(case: Case) -> Case:
    """Return the case whose outputs this one must match.

    A cut is made in the trace with the layers replaced. A trace without that may be wrong already.
    """
    return _in_order(case).reference()


def _in_order(case: Case) -> Case:
    """Return the case with its changes in the order in which they are made."""
    changes = sorted(case.changes, key=lambda change: not _replaces_layers(change))
    return case.with_changes(changes, case.as_exported)


def prepare(case: Case) -> Prepared:
    """Return the built case. It stays open at least until the present request is answered."""
    case = _in_order(case)
    prepared = _kept_or_built(case)
    for each in _origins(case):
        _kept[each].request = request_number()
    for oldest in [each for each in _kept if _kept[each].request != request_number()]:
        if not _is_full():
            break
        _drop(oldest)
    _freeze()
    return prepared


def drop_all() -> None:
    for case in list(_kept):
        _drop(case)


def _replaces_layers(change: TraceChange) -> bool:
    return change.action is Action.REMEDY and REMEDIES[change.name].replaces_layers


def _kept_or_built(case: Case) -> Prepared:
    if case not in _kept:
        _kept[case] = Prepared(case)
    # A changed trace uses the variables of its model, and a model that is built again may get
    # other weights. So the model counts as newer than its traces, and is dropped after them.
    for each in _origins(case):
        _kept.move_to_end(each)
    _kept[case].subject.reset()
    return _kept[case]


def _origins(case: Case) -> list[Case]:
    """Return the case and the cases whose model it shares, as far as they are in the cache."""
    unchanged = case.with_changes(())
    return [each for each in (case, unchanged, unchanged.with_probes(())) if each in _kept]


def _is_full() -> bool:
    parameters = sum(each.parameters for each in _kept.values())
    return len(_kept) > KEPT_MODELS or (len(_kept) > 2 and parameters > KEPT_PARAMETERS)


def _drop(case: Case) -> None:
    dropped = _kept.pop(case)
    dropped.subject.close()
    _dropped.append(dropped.parameters)


#: Frozen objects are never collected, so unfreeze after dropping this many models or parameters.
_MOST_MODELS, _MOST_PARAMETERS = 48, 5_000_000
_dropped: list[int] = []


def _freeze() -> None:
    """Free the last check's garbage, and keep the collector away from what is left.

    Core ML's converter collects three times for each model. A pass over all the kept models would
    take longer than the conversion.
    """
    if len(_dropped) >= _MOST_MODELS or sum(_dropped) >= _MOST_PARAMETERS:
        gc.unfreeze()
        _dropped.clear()
    gc.collect()
    gc.freeze()
