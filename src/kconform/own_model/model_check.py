"""The outcome of checking one model of the user's."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from kconform.checking.bundling import Bundled
from kconform.checking.checker import Checked
from kconform.checking.explain.explanation import Explanation
from kconform.checking.known.issue import KnownIssue
from kconform.core.backend import DEFAULT_BACKEND
from kconform.core.result import Status
from kconform.own_model.baseline import BaselineMatch
from kconform.own_model.request import Request


@dataclass
class ModelCheck:
    """All that checking one model has found."""

    request: Request
    versions: Mapping[str, str]
    issues: Mapping[str, KnownIssue]
    #: The back end that gave the reference, and the same in words.
    backend: str = DEFAULT_BACKEND
    reference: str = ""
    results: list[Checked] = field(default_factory=list)
    explanations: dict[str, Explanation] = field(default_factory=dict)
    #: The known issues whose other route was tried on this model, and was right.
    avoidable: set[str] = field(default_factory=set)

    bundle: Bundled | None = None
    #: For each route that has no file in the bundle: why.
    not_bundled: dict[str, str] = field(default_factory=dict)
    #: With a baseline: how the results differ from it, before any update.
    comparison: BaselineMatch | None = None

    @property
    def status(self) -> Status:
        """FAIL on any finding that no baseline has, and INCONCLUSIVE if nothing passed."""
        if self.request.bundle and self.bundle is None and self._verdict is Status.PASS:
            return Status.INCONCLUSIVE
        return self._verdict

    @property
    def _verdict(self) -> Status:
        if self.comparison:
            failed = self.comparison.failures and not self.request.update_baseline
            return Status.FAIL if failed else Status.PASS
        statuses = {result.verdict.status for result in self.results}
        if Status.FAIL in statuses:
            return Status.FAIL
        return Status.PASS if Status.PASS in statuses else Status.INCONCLUSIVE

    def is_news(self, index: int) -> bool:
        """Return whether a result needs explaining. Findings that were accepted before do not."""
        return self.comparison is None or self.comparison.is_news(self.results[index])
