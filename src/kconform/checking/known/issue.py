"""One known issue, and what it matches."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from packaging.specifiers import Specifier, SpecifierSet
from packaging.version import Version

from kconform.checking.known.synonyms import synonyms
from kconform.core.case import Case
from kconform.core.finding import SILENT, Finding, Kind, Stage
from kconform.core.patterns import FactFilter, Pattern, hold
from kconform.core.sites import Facts, Site


def _meets(version: str, bound: Specifier) -> bool:
    """A nightly version counts as its release, unless the bound is a pre-release or uses `===`."""
    exact = bound.operator == "===" or Version(bound.version.removesuffix(".*")).is_prerelease
    return bound.contains(version if exact else Version(version).base_version, prereleases=True)


#: The share by which a float may differ from the one that an entry records.
PIN_TOLERANCE = 2e-3


@dataclass(frozen=True)
class KnownIssue:
    id: str
    summary: str
    routes: tuple[str, ...]
    versions: Mapping[str, SpecifierSet]
    #: More than one only where a single cause has several symptoms.
    kinds: tuple[Kind, ...]
    stages: tuple[Stage, ...]
    witness: Case
    detail: re.Pattern[str] | None = None
    model: FactFilter = ()
    #: What it is about: ops of the TensorFlow trace, or nodes of the Keras model, or neither.
    trace: Pattern | None = None
    operator: Pattern | None = None
    remedy: str | None = None
    #: Names the rewrite that computes the wrong values.
    prediction: str | None = None
    #: What the witness may give: its first wrong elements, or its shape.
    gives: tuple[tuple[float, ...], ...] = ()
    #: Other pinned cases that show the issue, listed because their nodes cannot be cut out.
    cases: tuple[Case, ...] = ()
    workaround: str | None = None
    upstream: str | None = None
    #: Empty for a fault that every device of its routes may show.
    devices: tuple[str, ...] = ()
    #: Says which processors show it, if not all do. Runtimes choose their kernels by processor.
    processors: str | None = None

    def to_json(self) -> dict[str, str | None]:
        words = {"summary": self.summary, "workaround": self.workaround, "upstream": self.upstream}
        return words | ({"remedy": self.remedy} if self.remedy else {})

    @property
    def silent(self) -> bool:
        """Whether it gives a wrong model and no error."""
        return not SILENT.isdisjoint(self.kinds)

    @property
    def essential(self) -> bool:
        """Whether even the quick profile runs its witness."""
        return self.silent or self.witness.name.startswith("founding_")

    def applies_to(self, versions: Mapping[str, str]) -> bool:
        return all(
            package in versions and all(_meets(versions[package], bound) for bound in wanted)
            for package, wanted in self.versions.items()
        )

    def covers(self, route: str, device: str) -> bool:
        return route in self.routes and (not self.devices or device in self.devices)

    def describes(self, finding: Finding) -> bool:
        return (
            finding.kind in self.kinds
            and finding.stage in self.stages
            and (self.detail is None or self.detail.search(finding.detail) is not None)
        )

    def lists(self, case: Case) -> bool:
        """Whether the issue names this case. A file translated for Keras 2 is matched by path."""
        return not (case.cuts or case.taps or case.changes) and any(
            case.source == listed.source
            or (case.keras != listed.keras and case.path == listed.path)
            for listed in (self.witness, *self.cases)
        )

    def fits(self, model: Facts) -> bool:
        return hold(self.model, model)

    def locate(self, sites: Sequence[Site]) -> frozenset[str]:
        """The keys of the Keras nodes that this issue is about."""
        return self.operator.locate(sites, synonyms) if self.operator else frozenset()

    def pins(self, finding: Finding, case: Case) -> bool:
        """False if this is the witness, and it is wrong in another way than the entry records."""
        given = wrong_answer(finding)
        if not (self.gives and given and self.lists(case) and case.source == self.witness.source):
            return True
        return any(len(each) == len(given) and all(map(_near, each, given)) for each in self.gives)


def wrong_answer(finding: Finding) -> list[float]:
    """What `gives` records of a finding. Nothing, if it is neither wrong numbers nor a shape."""
    if finding.kind is Kind.SHAPE and isinstance(finding.actual, (list, tuple)):
        return [-1 if size is None else size for size in finding.actual]
    if finding.kind is not Kind.VALUES or finding.locus.text:
        return []
    words = ({"True": "1", "False": "0"}.get(word, word) for word in finding.locus.given)
    return [int(word) if word.lstrip("-").isdecimal() else float(word) for word in words]


def _near(pinned: float, given: float) -> bool:
    """Integers must be equal. The last digits of a float depend on the processor."""
    if isinstance(pinned, int) and isinstance(given, int):
        return pinned == given
    both_nan = math.isnan(pinned) and math.isnan(given)
    return both_nan or math.isclose(pinned, given, rel_tol=PIN_TOLERANCE)
