"""Runs a finding's script on other releases, and says which one made the difference."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial

from packaging.version import Version

from kconform.bisection.environment import Environment, NotInstalled
from kconform.bisection.finding import StoredFinding
from kconform.bisection.search import Boundary, ReleaseVerdict, boundary
from kconform.checking.explain.verification import verify
from kconform.core.errors import InputError
from kconform.core.text import counting
from kconform.processes.probe import probe


class NoBoundary(Exception):
    """No single release makes the difference. The message says what was seen."""


class Bisector:
    def __init__(
        self,
        finding: StoredFinding,
        environment: Environment,
        timeout: float,
        tell: Callable[[str], None],
    ) -> None:
        self._finding = finding
        self._stack = finding.versions
        self._environment = environment
        self._timeout = timeout
        self._tell = tell
        #: By package and release: the other packages that had to change with it.
        self._changed_too: dict[tuple[str, str], list[str]] = {}

    def bisect(self, good: Mapping[str, str]) -> str:
        """Return the answer as a sentence. Without `good` versions, look for a later fix."""
        self._require_the_fault()
        candidates = dict(good or self._newest())
        if not candidates:
            raise NoBoundary(
                "the report has the newest releases, so none has mended it; "
                "name an older one that was right with --good"
            )
        blame = self._finding.explanation.blame
        # The package that the finding is blamed on is tried first.
        for package in sorted(candidates, key=lambda name: not blame or name != blame.package):
            if self._test(package, candidates[package]) is ReleaseVerdict.GOOD:
                return self._within(package, candidates[package])
        tried = ", ".join(f"{package} {version}" for package, version in candidates.items())
        raise NoBoundary(f"the script does not pass with any one of {tried}")

    def _require_the_fault(self) -> None:
        """Install the report's stack, and raise unless the script shows the fault on it."""
        named = ", ".join(f"{package} {version}" for package, version in self._stack.items())
        self._tell(f"installing {named}")
        try:
            self._environment.install(self._stack)
        except NotInstalled as error:
            raise InputError(f"the report's stack does not install: {error}") from None
        outcome, why = self._run()
        if outcome is not ReleaseVerdict.BAD:
            forks = "".join(f"; the report ran a fork of {name}" for name in self._finding.forks)
            raise NoBoundary(f"the script does not show the fault on those releases: {why}{forks}")
        self._tell("the report's stack: bad")

    def _newest(self) -> dict[str, str]:
        """Return the newest release of each package that has a newer one than the report's."""
        newer = {
            p: self._environment.newest(p, f">{Version(v).public}") for p, v in self._stack.items()
        }
        return {package: version for package, version in newer.items() if version}

    def _within(self, package: str, good: str) -> str:
        """Bisect one package between a good release and the report's, and return the answer."""
        bad = self._stack[package]
        older, newer = sorted((good, bad), key=Version)
        releases = self._environment.between(package, older, newer)
        self._tell(f"{counting(len(releases) - 2, 'release')} between {older} and {newer}")
        found = boundary(
            releases if good == older else releases[::-1], partial(self._test, package)
        )
        return self._sentence(package, found, mended=good == newer)

    def _test(self, package: str, version: str) -> ReleaseVerdict:
        """Run the script with this release of one package, and return the outcome.

        It is first swapped into the report's stack. If that cannot be tested, it is installed with
        the versions of the other packages that it asks for.
        """
        environment = self._environment
        why = ""
        for alone in (True, False):
            try:
                if alone:
                    environment.install(self._stack)
                    environment.swap(package, version)
                else:
                    environment.install(dict.fromkeys(self._stack) | {package: version})
                outcome, why = self._run()
            except NotInstalled as error:
                outcome, why = ReleaseVerdict.UNTESTABLE, str(error)
            if outcome is not ReleaseVerdict.UNTESTABLE:
                break
        if outcome is not ReleaseVerdict.UNTESTABLE and not alone:
            now = probe(environment.python).versions
            others = (p for p, v in self._stack.items() if p != package and now.get(p) != v)
            self._changed_too[package, version] = [f"{p} {now.get(p)}" for p in others]
        reason = f" ({why})" if outcome is ReleaseVerdict.UNTESTABLE else ""
        self._tell(f"{package} {version}: {outcome}{reason}")
        return outcome

    def _run(self) -> tuple[ReleaseVerdict, str]:
        finding = self._finding.explanation.finding
        run = verify(self._finding.script, finding, self._environment.python, self._timeout)
        if run.problem is None:
            return ReleaseVerdict.BAD, ""
        why = ": ".join([run.problem, *run.output.splitlines()[-1:]])
        return (ReleaseVerdict.GOOD if run.passed else ReleaseVerdict.UNTESTABLE), why

    def _sentence(self, package: str, found: Boundary, mended: bool) -> str:
        if mended:
            words = f"The first fixed release is {package} {found.good}. It fails with {found.bad}."
        else:
            words = f"The first bad release is {package} {found.bad}. It passes with {found.good}."
        if found.untestable:
            between = ", ".join(sorted(found.untestable, key=Version))
            words += f" It may also be one between them that could not be tested: {between}."
        for version in (found.good, found.bad):
            if others := self._changed_too.get((package, version)):
                words += f" {version} needed {' and '.join(others)}, which may be what matters."
        return words
