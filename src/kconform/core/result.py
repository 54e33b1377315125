"""The outcome of one check: one case, on one route and device."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from kconform.core.backend import split_route
from kconform.core.finding import Finding, Kind, Word
from kconform.core.fitness import Fitness
from kconform.core.options import Options
from kconform.core.reason import Reason, Why, reason_to_json
from kconform.core.route import CheckKey
from kconform.core.sites import Site


class Status(Word):
    PASS = "pass"
    FAIL = "fail"
    INCONCLUSIVE = "inconclusive"
    SKIPPED = "skipped"


@dataclass(frozen=True)
class Margin:
    """The error and allowance of the element of an output that uses most of its allowance."""

    output: str
    #: None where NaN or an infinity disagrees.
    error: float | None
    #: It is 0 if the element must be exact, or if the values were equal and none was measured.
    allowance: float

    @property
    def share(self) -> float:
        """The error as a share of the allowance."""
        if self.error == 0:
            return 0.0
        if self.error is None or not self.allowance:
            return math.inf
        return self.error / self.allowance


@dataclass(frozen=True)
class Remedied:
    """How the whole model did once its known faults were remedied."""

    remedies: tuple[str, ...]
    aspects: Mapping[Kind, Status]
    #: Why its values were not judged, if that is known.
    reason: Reason | None = None

    def to_json(self) -> dict[str, Any]:
        fields = {"remedies": self.remedies, "aspects": dict(self.aspects)}
        return fields | reason_to_json(self.reason)

    def __str__(self) -> str:
        values = self.aspects.get(Kind.VALUES)
        if values is Status.FAIL:
            how = "values do not pass"
        elif self.reason:
            how = f"values were not judged: {self.reason}"
        elif values is Status.PASS:
            how = "values pass"
        else:
            how = "it still gives no values to compare"
        return f"with {', '.join(self.remedies)}, {how}"


@dataclass(frozen=True)
class Verdict:
    """What the judge concluded. An aspect that is not in `aspects` was not looked at."""

    findings: tuple[Finding, ...] = ()
    aspects: Mapping[Kind, Status] = field(default_factory=dict)
    #: Why the check is inconclusive or skipped.
    reason: Reason | None = None
    #: The outputs that keep its values from passing. Empty if the doubt is about the whole run.
    doubted: tuple[str, ...] = ()
    #: The number of elements that could not be judged, since rounding alone can change them
    #: entirely.
    unjudged: int = 0
    margins: tuple[Margin, ...] = ()
    #: What else the user should know, such as nodes that the device left to the CPU.
    notes: tuple[str, ...] = ()
    #: What the artifact calls each of Keras' outputs, in Keras' order. None for one that is lost.
    outputs: tuple[str | None, ...] = ()
    #: Known findings that showed only after the faults in `findings` were remedied or cut out.
    behind: tuple[Finding, ...] = ()
    remedied: Remedied | None = None
    fitness: Fitness | None = None
    #: Whether Core ML's evaluator gave other values than Apple's runtime. A note says where.
    evaluator_disagrees: bool = False
    #: Whether a quantizer left every tensor as it was.
    nothing_quantized: bool = False

    @classmethod
    def inconclusive(cls, reason: Reason) -> Verdict:
        return cls(aspects={Kind.VALUES: Status.INCONCLUSIVE}, reason=reason)

    def in_doubt(self, reason: Reason) -> Verdict:
        """Return the verdict with its values inconclusive, and its other aspects as they are."""
        aspects = {**self.aspects, Kind.VALUES: Status.INCONCLUSIVE}
        return replace(self, aspects=aspects, reason=reason)

    def with_notes(self, *notes: str) -> Verdict:
        return replace(self, notes=tuple(dict.fromkeys((*self.notes, *notes))))

    @property
    def why(self) -> Why | None:
        return self.reason.code if self.reason else None

    @property
    def status(self) -> Status:
        if self.findings:
            return Status.FAIL
        if Status.INCONCLUSIVE in self.aspects.values():
            return Status.INCONCLUSIVE
        return Status.PASS if Status.PASS in self.aspects.values() else Status.SKIPPED

    @property
    def new(self) -> tuple[Finding, ...]:
        """The findings that no known issue explains."""
        return tuple(finding for finding in self.findings if finding.known is None)

    @property
    def worst(self) -> Margin | None:
        return max(self.margins, key=lambda margin: margin.share, default=None)

    def to_json(self) -> dict[str, Any]:
        extras = {
            "behind": [finding.to_json() for finding in self.behind],
            "remedied": self.remedied and self.remedied.to_json(),
            "fitness": self.fitness and asdict(self.fitness),
            "evaluator_disagrees": self.evaluator_disagrees,
        }
        return {
            "status": self.status.value,
            "findings": [finding.to_json() for finding in self.findings],
            "aspects": {kind.value: status.value for kind, status in self.aspects.items()},
            **reason_to_json(self.reason),
            "unjudged": self.unjudged,
            "worst": asdict(self.worst) if self.worst else None,
            "notes": list(self.notes),
            "outputs": list(self.outputs),
            **{name: value for name, value in extras.items() if value},
        }


@dataclass(frozen=True)
class Result:
    case: str
    family: str
    ops: tuple[str, ...]
    #: The route's full name. A stored result has its back end in a field of its own.
    route: str
    device: str
    verdict: Verdict
    #: For each finding, the id of its cause if that has a folder under findings/.
    causes: tuple[str | None, ...] = ()
    #: The operators that are suspected of causing the findings.
    suspects: tuple[str, ...] = ()
    #: The model's operators with their facts, kept only beside a new finding.
    sites: tuple[Site, ...] = ()
    #: Whether the model was drawn at random, so that another run may not have it. It is None if a
    #: stored report does not say.
    drawn: bool | None = False
    options: Options = ()
    #: Its line in results.jsonl, so that a merge keeps the fields that it does not know.
    line: bytes = field(default=b"", compare=False, repr=False)

    @property
    def key(self) -> CheckKey:
        return CheckKey(self.family, self.case, self.route, self.device, self.options)

    @property
    def is_own_error(self) -> bool:
        """Whether this records a test that ended in an error, and not a check."""
        return self.verdict.why is Why.OWN_ERROR

    def to_json(self) -> dict[str, Any]:
        """Return the result as a line of results.jsonl."""
        backend, route = split_route(self.route)
        line = {
            "case": self.case,
            "family": self.family,
            "drawn": self.drawn,
            "ops": list(self.ops),
            "backend": backend,
            "route": route,
            "device": self.device,
            **self.verdict.to_json(),
        }
        extras = {"causes": self.causes, "suspects": self.suspects}
        line |= {name: list(items) for name, items in extras.items() if any(items)}
        if self.options:
            line["options"] = dict(self.options)
        if self.sites:
            line["sites"] = list(map(asdict, self.sites))
        return line
