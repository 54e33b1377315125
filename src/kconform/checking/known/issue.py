"""One known issue, and what it matches."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from packaging.specifiers import Specifier, SpecifierSet
from packaging.version import Version

from kconform.checking.known.pins import Pins, as_pinned
from kconform.checking.known.synonyms import synonyms
from kconform.core.case import Case
from kconform.core.finding import LABELS, SILENT, Finding, Kind, Stage
from kconform.core.patterns import FactFilter, Pattern, hold
from kconform.core.result import Status, Verdict
from kconform.core.sites import Facts, Site
from kconform.remedies import REMEDIES


def _meets(version: str, bound: Specifier) -> bool:
    """A nightly version counts as its release, unless the bound is a pre-release or uses `===`."""
    exact = bound.operator == "===" or Version(bound.version.removesuffix(".*")).is_prerelease
    return bound.contains(version if exact else Version(version).base_version, prereleases=True)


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
    #: Whether an export applies the remedy wherever the ops are, since samples easily miss it.
    precaution: bool = False
    #: Whether most models that it matches convert all the same, so that packs take them.
    seldom: bool = False
    #: Names the rewrite that computes the wrong values.
    prediction: str | None = None
    #: What the witness may give: its first wrong elements, or its shape.
    gives: Pins = field(default_factory=dict)
    #: Other pinned cases that show the issue, listed because their nodes cannot be cut out.
    cases: tuple[Case, ...] = ()
    workaround: str | None = None
    #: Another route to the same format that is free of it.
    instead: str | None = None
    upstream: str | None = None
    #: Empty for a fault that every device of its routes may show.
    devices: tuple[str, ...] = ()
    #: Says which processors show it, if not all do. Runtimes choose their kernels by processor.
    processors: str | None = None

    def to_json(self) -> dict[str, str | None]:
        words = {"summary": self.summary, "workaround": self.workaround, "upstream": self.upstream}
        return words | ({"remedy": REMEDIES[self.remedy].summary} if self.remedy else {})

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

    def is_avoided_in(self, verdict: Verdict) -> bool:
        """Whether a check has right values, and at most labels of another kind wrong."""
        harmless = all(f.kind in LABELS and f.kind not in self.kinds for f in verdict.findings)
        return harmless and verdict.aspects.get(Kind.VALUES) is Status.PASS

    def locate(self, sites: Sequence[Site]) -> frozenset[str]:
        """The keys of the Keras nodes that this issue is about."""
        return self.operator.locate(sites, synonyms) if self.operator else frozenset()

    def pins(self, finding: Finding, case: Case) -> bool:
        """False if this is the witness, and it is wrong in another way than the entry records."""
        same = (case.source, case.setup) == (self.witness.source, self.witness.setup)
        is_witness = same and self.lists(case)
        return not is_witness or as_pinned(self.gives, finding)
