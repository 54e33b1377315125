"""The interface through which a diagnosis runs models. Workers implement it, or a test does."""

from __future__ import annotations

from typing import Protocol

from kconform.core.case import Case
from kconform.core.patterns import Pattern
from kconform.core.reply import Lookup, Reply
from kconform.core.route import Check


class Runner(Protocol):
    def run(self, check: Check) -> Reply:
        """Convert the check's case and judge the result, with no regard to known issues."""

    def locate(self, case: Case, pattern: Pattern) -> Lookup:
        """Look for the pattern's ops in the case's trace."""


class CachedRunner:
    """A runner that caches its answers, so that none changes in the middle of a diagnosis."""

    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self.replies: dict[Check, Reply] = {}
        self._lookups: dict[tuple[Case, Pattern], Lookup] = {}

    def run(self, check: Check) -> Reply:
        if check not in self.replies:
            self.replies[check] = self._runner.run(check)
        return self.replies[check]

    def locate(self, case: Case, pattern: Pattern) -> Lookup:
        if (case, pattern) not in self._lookups:
            self._lookups[case, pattern] = self._runner.locate(case, pattern)
        return self._lookups[case, pattern]

    @property
    def lacked_memory(self) -> bool:
        """Whether any question went unanswered for lack of memory."""
        reasons = [reply.verdict.reason for reply in self.replies.values()]
        reasons += [lookup.failure for lookup in self._lookups.values()]
        return any(reason.is_about_memory for reason in reasons if reason)
