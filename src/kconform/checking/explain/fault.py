"""Decides whether two findings are the same fault, and names its cause."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass

from kconform.checking.known.issue import KnownIssue
from kconform.checking.known.signatures import refused_op, signature
from kconform.core.backend import qualified
from kconform.core.finding import Finding, Kind, Stage
from kconform.core.result import Verdict
from kconform.core.route import Route

#: A cause's id names at most this many operators. With more, it ends in a hash of them all.
_MOST_NAMED_OPS = 3


@dataclass(frozen=True)
class Fault:
    """The parts of a finding that stay the same when the model is changed or reduced."""

    kind: Kind
    stage: Stage
    #: An error's signature, or how names, order or a dtype went wrong. Empty for other faults.
    mark: str = ""

    @classmethod
    def of(cls, finding: Finding) -> Fault:
        mark = finding.renaming or ""
        if finding.kind is Kind.ERROR:
            mark = signature(finding.actual or "")
        elif finding.kind is Kind.DTYPE:
            mark = f"expected {finding.expected}, got {finding.actual}"
        elif finding.kind is Kind.ORDER:
            mark = "order"
        return cls(finding.kind, finding.stage, mark)

    def among(self, verdict: Verdict, issue: KnownIssue | None = None) -> Finding | None:
        """Return the verdict's finding that is this fault, or that the issue describes."""
        for finding in verdict.findings:
            same = (finding.kind, finding.stage) == (self.kind, self.stage)
            if same and (issue.describes(finding) if issue else Fault.of(finding) == self):
                return finding
        return None

    def name(self, route: Route, package: str, ops: Sequence[str], finding: Finding) -> str:
        """Return the cause's id, which is the same in every process."""
        short = sorted({op.split(".")[-1] for op in ops})
        named_ops = [] if self.mark else short[:_MOST_NAMED_OPS]
        parts = [package, *named_ops, self.kind.value]
        refused = refused_op(finding.detail) if self.kind is Kind.ERROR else None
        if refused:
            parts.insert(1, refused)
        elif self.mark or len(short) > _MOST_NAMED_OPS:
            parts.append(hashlib.sha256((self.mark or str(short)).encode()).hexdigest()[:6])
        name = qualified(route.backend, "-".join(parts)).replace("/", "-", 1)
        return re.sub(r"[^\w-]", "_", name, flags=re.ASCII)
