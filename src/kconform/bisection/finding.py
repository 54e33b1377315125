"""Loads a finding from its report for bisecting, and writes the answer back."""

from __future__ import annotations

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from packaging.version import InvalidVersion, Version

from kconform.backends import BACKENDS, PACKAGES
from kconform.checking.explain.explanation import Explanation
from kconform.core.disk import write_whole
from kconform.core.errors import InputError
from kconform.core.text import nearest
from kconform.report.extent import versions_of
from kconform.report.issue_text import issue_text
from kconform.report.ownership import claimed
from kconform.report.page import page
from kconform.report.reading import is_report
from kconform.report.stacks import StackReport, read_stacks
from kconform.routes import ROUTES
from kconform.toolchains import TOOLCHAINS


@dataclass(frozen=True)
class StoredFinding:
    folder: Path
    report_dir: Path
    stack: StackReport
    explanation: Explanation

    @property
    def script(self) -> str:
        return self.explanation.script

    @property
    def versions(self) -> dict[str, str]:
        """The releases of the packages that its script needs."""
        route = ROUTES.get(self.explanation.route)
        own = [package.name for package in TOOLCHAINS[route.toolchain].packages] if route else []
        # A plug-in, or the second Keras, is needed only by a script that names it.
        optional = [name for name in own if "-ep-" in name or name == "tf-keras"]
        names = ["tensorflow", "keras", "numpy", *(name for name in own if name not in optional)]
        names += (name for name in optional if name.replace("-", "_") in self.script)
        if route:
            names += BACKENDS[route.backend].needs
            if route.loads_on:
                names += BACKENDS[route.loads_on].needs
            names += route.needs
        if "TF_USE_LEGACY_KERAS" in self.script:
            names.append("tf-keras")
        versions = self.stack.run["versions"]
        return {name: versions[name] for name in names if name in versions}

    @property
    def forks(self) -> list[str]:
        """The packages of which the report ran a fork, and not a release."""
        labelled = versions_of(self.stack.run)
        return [name for name, version in self.versions.items() if labelled[name] != version]

    def good_versions(self, given: list[str]) -> dict[str, str]:
        """Return the versions that `--good` names, or else those of the night before."""
        good = {} if given else self._before_the_night()
        for word in given:
            package, equals, version = word.partition("==")
            if not equals:
                good |= self._in_report(Path(word))
            elif package in self.versions:
                good[package] = version
            else:
                raise InputError(
                    f"the script does not use {package!r}{nearest(package, self.versions)}"
                )
        for package, version in good.items():
            try:
                Version(version)
            except InvalidVersion:
                raise InputError(f"{version!r} is no release of {package}") from None
        ours = self.versions
        return {p: v for p, v in good.items() if p in ours and Version(v) != Version(ours[p])}

    def _in_report(self, path: Path) -> dict[str, str]:
        if not is_report(path):
            raise InputError(f"--good takes a report's folder or PACKAGE==VERSION, not {path}")
        stacks = read_stacks(path, keep_lines=False)
        same = [stack for stack in stacks if stack.name == self.stack.name or len(stacks) == 1]
        if not same:
            raise InputError(f"{path} has several stacks, and none is {self.stack.name}")
        return {p: v for p, v in same[0].run["versions"].items() if p in PACKAGES}

    def _before_the_night(self) -> dict[str, str]:
        """Return the earlier version of each package that changed, from the report's diff.json."""
        file = self.report_dir / "diff.json"
        try:
            stacks = json.loads(file.read_bytes())["stacks"] if file.exists() else []
            changes: dict[str, Any] = next(
                (each["versions"] for each in stacks if each["new"] == self.stack.name), {}
            )
            # For a fork, the version is followed by its commit, which is dropped here.
            return {name: each["old"].split()[0] for name, each in changes.items() if each["old"]}
        except (OSError, ValueError, LookupError, TypeError) as error:
            raise InputError(f"{file} is damaged: {error}") from None

    def record(self, sentence: str) -> None:
        """Add the answer to finding.json, issue.md and the page. An edited issue.md is kept."""
        run = self.stack.run
        issue_file = self.folder / "issue.md"
        try:
            with claimed(self.report_dir):
                old = issue_file.read_text("utf-8", "replace") if issue_file.exists() else None
                if old in (None, issue_text(self.explanation, run)):
                    bisected = replace(self.explanation, bisection=sentence)
                    write_whole(issue_file, issue_text(bisected, run))
                elif sentence not in str(old):
                    write_whole(issue_file, f"{old}\n{sentence}\n")
                stored = json.loads((self.folder / "finding.json").read_bytes())
                changed = json.dumps({**stored, "bisection": sentence}, indent=2)
                write_whole(self.folder / "finding.json", f"{changed}\n")
                write_whole(self.report_dir / "index.html", page(*read_stacks(self.report_dir)))
        except OSError as error:
            raise InputError(f"cannot write to {self.folder}: {error.strerror}") from None


def find(name: str, report_dir: Path) -> StoredFinding:
    """Load the finding that `name` refers to.

    `name` is a finding's folder, a file in it, or its id in the report at `report_dir`.
    """
    path = Path(name) if Path(name).exists() else report_dir / "findings" / name
    folder = (path.parent if path.is_file() else path).resolve()
    for report in filter(is_report, folder.parents):
        stacks = read_stacks(report, keep_lines=False)
        for stack in stacks:
            for cause, own in stack.folders.items():
                if own.resolve() != folder:
                    continue
                if not stack.explanations[cause].script:
                    raise InputError(f"{cause} has no script, so there is nothing to run")
                return StoredFinding(folder, report, stack, stack.explanations[cause])
        others = nearest(folder.name, (cause for stack in stacks for cause in stack.folders))
        raise InputError(f"{report} has no finding {folder.name!r}{others}")
    raise InputError(
        f"{name} is no finding of a report; give a folder such as {report_dir}/findings/ID"
    )
