"""One known issue, and what it matches."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache

from packaging.specifiers import Specifier, SpecifierSet
from packaging.version import Version

from kconform.checking.known.pins import Pins
from kconform.checking.known.synonyms import synonyms
from kconform.core.case import Case
from kconform.core.finding import LABELS, SILENT, Finding, Kind, Stage, Word
from kconform.core.patterns import FactFilter, Pattern, hold
from kconform.core.result import Status, Verdict
from kconform.core.sites import Facts, Site
from kconform.remedies import REMEDIES


class ShownBy(Word):
    """The kinds of input that bring a fault out."""

    ANY = "any"
    LARGE = "large"
    TINY = "tiny"
    ZERO = "zero"
    NEGATIVE = "negative"
    NONFINITE = "nonfinite"
    #: An index that occurs twice.
    REPEATED = "repeated"
    #: Values that no class names, such as boxes that overlap.
    SPECIAL = "special"
    SIZES = "sizes"
    #: Calls that differ from one another.
    CALLS = "calls"


@dataclass(frozen=True)
class KnownIssue:
    id: str
    summary: str
    routes: tuple[str, ...]
    versions: Mapping[str, SpecifierSet]
    #: More than one only where a single cause has several symptoms.
    kinds: tuple[Kind, ...]
    stages: tuple[Stage, ...]
    #: What shows it: a case file, or else the plainest use of this operator of the catalogue.
    witness: Case | None = None
    plain_use: str | None = None
    detail: re.Pattern[str] | None = None
    #: Whether it has only its `detail` to go by, and that matches unrelated messages too.
    vague: bool = False
    model: FactFilter = ()
    #: What it is about: ops of the TensorFlow trace, or nodes of the Keras model, or neither.
    trace: Pattern | None = None
    operator: Pattern | None = None
    remedy: str | None = None
    #: The inputs that show its wrong values or shapes. Empty if it is about neither.
    shown_by: tuple[ShownBy, ...] = ()
    #: The ops to which an export applies the remedy, even if the samples show no fault.
    at_risk: Pattern | None = None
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
    #: The package at fault, if that is not the first in `versions`.
    blamed: str | None = None
    #: Empty for a fault that every device of its routes may show.
    devices: tuple[str, ...] = ()
    #: Says which processors show it, if not all do. Runtimes choose their kernels by processor.
    processors: str | None = None
    #: Findings that it must not explain. `witness.issues_for` sets this on a copy, for one check.
    ruled_out: tuple[Finding, ...] = ()

    def to_json(self) -> dict[str, str | None]:
        words = {"summary": self.summary, "workaround": self.workaround, "upstream": self.upstream}
        remedy = REMEDIES[self.remedy].summary if self.remedy else None
        return words | {"remedy": remedy, "remedy_name": self.remedy, "instead": self.instead}

    @property
    def silent(self) -> bool:
        """Whether it gives a wrong model and no error."""
        return not SILENT.isdisjoint(self.kinds)

    @property
    def founding(self) -> bool:
        """Whether it is one of the faults that the project began with."""
        return self.witness_name.startswith("founding_")

    @property
    def package(self) -> str:
        """The package at fault."""
        return self.blamed or next(iter(self.versions))

    @property
    def has_ended(self) -> bool:
        """Whether a version range has an upper bound. `keras = "<3"` does not count as one."""
        return any(
            bound.operator in ("<", "<=") and (package, str(bound)) != ("keras", "<3")
            for package, bounds in self.versions.items()
            for bound in bounds
        )

    @property
    def ranges(self) -> str:
        """Its versions in words, as in `tf2onnx >=1.11,<1.12`."""
        return " and ".join(
            f"{package} {','.join(sorted(map(str, bounds), reverse=True))}"
            for package, bounds in self.versions.items()
        )

    @property
    def names_ops(self) -> bool:
        return self.trace is not None or self.operator is not None

    @property
    def witness_name(self) -> str:
        """The name of its witness in results."""
        if self.witness:
            return self.witness.name
        return "plain_" + re.sub(r"\W", "_", self.plain_use or "")

    def applies_to(self, versions: Mapping[str, str]) -> bool:
        return all(
            package in versions and all(_meets(versions[package], bound) for bound in wanted)
            for package, wanted in self.versions.items()
        )

    def may_apply_to(self, versions: Mapping[str, str]) -> bool:
        """Return whether the issue applies to these versions once its lower bounds are dropped.

        Releases older than any that was run may have the fault too. A lower bound on Keras keeps
        its major version.
        """
        ranges = {
            package: SpecifierSet(",".join(str(b) for b in wanted if b.operator not in (">", ">=")))
            for package, wanted in self.versions.items()
        }
        for bound in self.versions.get("keras", ()):
            if bound.operator in (">", ">="):
                ranges["keras"] &= f">={Version(bound.version).major}"
        return replace(self, versions=ranges).applies_to(versions)

    def covers(self, route: str, device: str) -> bool:
        return route in self.routes and (not self.devices or device in self.devices)

    def fits(self, model: Facts) -> bool:
        """Return whether a model with these facts meets the entry's `model` conditions."""
        return hold(self.model, model)

    def may_explain(self, finding: Finding) -> bool:
        return finding not in self.ruled_out

    def describes(self, finding: Finding) -> bool:
        """Return whether the finding has this issue's kind, stage and detail."""
        return (
            finding.kind in self.kinds
            and finding.stage in self.stages
            and (self.detail is None or self.detail.search(finding.detail) is not None)
        )

    def locate(self, sites: Sequence[Site]) -> frozenset[str]:
        """Return the keys of the Keras nodes that this issue is about."""
        return self.operator.locate(sites, synonyms) if self.operator else frozenset()

    def has_witness(self, case: Case) -> bool:
        if self.witness is None:
            return case.generated and case.name == self.witness_name
        return _is_the_file(case, self.witness)

    def lists(self, case: Case) -> bool:
        """Return whether the case is one of the files that the entry names."""
        files = (self.witness, *self.cases) if self.witness else self.cases
        return any(_is_the_file(case, file) for file in files)

    def is_avoided_in(self, verdict: Verdict) -> bool:
        """Return whether the values pass, with at most findings of names or order.

        Even those must not be of this issue's kind.
        """
        harmless = all(f.kind in LABELS and f.kind not in self.kinds for f in verdict.findings)
        return harmless and verdict.aspects.get(Kind.VALUES) is Status.PASS


@cache
def _meets(version: str, bound: Specifier) -> bool:
    """Return whether the version is within the bound.

    A nightly version counts as its release, unless the bound is a pre-release or uses `===`.
    """
    exact = bound.operator == "===" or Version(bound.version.removesuffix(".*")).is_prerelease
    return bound.contains(version if exact else Version(version).base_version, prereleases=True)


def _is_the_file(case: Case, file: Case) -> bool:
    """Return whether the case is that whole file, or its translation for Keras 2."""
    if case.cuts or case.taps or case.changes or case.setup.probes:
        return False
    return case.source == file.source or (case.keras != file.keras and case.path == file.path)
