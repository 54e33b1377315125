"""Tells whoever waits for `check` or `export` how far it is."""

from __future__ import annotations

from kconform.core.result import Verdict


class Watcher:
    """Receives the progress of a run. This base class ignores it.

    `doing` and `at` may be called from any thread.
    """

    def doing(self, text: str) -> None:
        """Report that a piece of work has begun."""

    def at(self, text: str) -> None:
        """Report a step within that work, which is worth showing only if the work takes long."""

    def done(self, text: str) -> None:
        """Report a verdict. It also shows that the input is good."""


def in_words(verdict: Verdict) -> str:
    kinds = ", ".join(dict.fromkeys(finding.kind.value for finding in verdict.findings))
    return verdict.status.value + (f": {kinds}" if kinds else "")
