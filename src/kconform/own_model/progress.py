"""Tells whoever waits for `check` or `export` how far it is."""

from __future__ import annotations

from kconform.core.result import Verdict


class Watcher:
    """This one is silent. `doing` and `at` may be called from any thread."""

    def doing(self, text: str) -> None:
        """Something has begun."""

    def at(self, text: str) -> None:
        """It has come to a step that is worth a word only if the whole takes long."""

    def done(self, text: str) -> None:
        """A verdict has arrived, so the input is good."""


def in_words(verdict: Verdict) -> str:
    kinds = ", ".join(dict.fromkeys(finding.kind.value for finding in verdict.findings))
    return verdict.status.value + (f": {kinds}" if kinds else "")
