"""One known issue, and what it matches."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from packaging.specifiers import Specifier, SpecifierSet
from packaging.version import Version

from kconform.checking.known.synonyms import synonyms
from kconform.core.case import Case
from kconform.core.finding import SILENT, Finding, Kind, Stage
from kconform.core.sites import Fact, Facts, Site

#: For each fact, the values that match.
FactFilter = Mapping[str, tuple[Fact, ...]]


def _hold(conditions: FactFilter, facts: Facts) -> bool:
    return all(name in facts and facts[name] in values for name, values in conditions.items())


def _meets(version: str, bound: Specifier) -> bool:
    """A nightly version counts as its release, unless the bound is a pre-release or uses `===`."""
    exact = bound.operator == "===" or Version(bound.version.removesuffix(".*")).is_prerelease
    return bound.contains(version if exact else Version(version).base_version, prereleases=True)


@dataclass(frozen=True)
class OperatorMatch:
    ops: tuple[str, ...]
    #: Alternatives, of which one must hold.
    when: tuple[FactFilter, ...] = ({},)

    def matches(self, site: Site) -> bool:
        names = synonyms(site.op)
        named = any(fnmatchcase(name, pattern) for name in names for pattern in self.ops)
        return named and any(_hold(when, site.facts) for when in self.when)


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
    model: FactFilter = field(default_factory=dict)
    operator: OperatorMatch | None = None
    #: For an adjacent pair: the operator that feeds `operator`.
    producer: OperatorMatch | None = None
    #: Other pinned cases that show the issue, listed because their nodes cannot be cut out.
    cases: tuple[Case, ...] = ()
    workaround: str | None = None
    upstream: str | None = None
    #: Empty for a fault that every device of its routes may show.
    devices: tuple[str, ...] = ()
    #: Says which processors show it, if not all do. Runtimes choose their kernels by processor.
    processors: str | None = None

    def to_json(self) -> dict[str, str | None]:
        return {"summary": self.summary, "workaround": self.workaround, "upstream": self.upstream}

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
        return not (case.cuts or case.taps) and any(
            case.source == listed.source
            or (case.keras != listed.keras and case.path == listed.path)
            for listed in (self.witness, *self.cases)
        )

    def fits(self, model: Facts) -> bool:
        return _hold(self.model, model)

    def locate(self, sites: Sequence[Site]) -> frozenset[str]:
        """The keys of the sites that this issue is about."""
        if self.operator is None:
            return frozenset()
        matches = [site for site in sites if self.operator.matches(site)]
        if self.producer is None:
            return frozenset(site.key for site in matches)
        producers = {site.key for site in sites if self.producer.matches(site)}
        return frozenset(
            key
            for site in matches
            for producer in producers.intersection(site.producers)
            for key in (producer, site.key)
        )
