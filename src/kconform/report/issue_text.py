"""Writes issue.md: a finding under the headings that the blamed project's tracker asks for."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from kconform.backends import BACKENDS, PACKAGES
from kconform.checking.explain.explanation import Explanation, Reproduction
from kconform.core.backend import DEFAULT_BACKEND, split_route
from kconform.core.backend_record import Backend
from kconform.core.finding import Part
from kconform.core.text import printable_lines
from kconform.core.toolchain import Package
from kconform.report.extent import origins_of, versions_of
from kconform.report.local_paths import without_local_paths
from kconform.report.titles import issue_title
from kconform.routes import ROUTES, device_of
from kconform.toolchains import TOOLCHAINS

#: The headings that every issue has. A package's record can add its tracker's own.
_COMMON = ("Description", "Standalone code", "Output", "Versions", "Operating system")
_TRACEBACK = "Traceback (most recent call last):"


def _fenced(text: str, language: str = "") -> str:
    """Return a Markdown code block, with a fence longer than any run of backticks in the text."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"


def issue_text(explanation: Explanation, run: Mapping[str, Any]) -> str:
    """Return the text to paste into the tracker. It holds no path of the user's machine."""
    folders = [origin.path for origin in origins_of(run).values()]
    # The title shortens the detail, which could leave a piece that no longer looks like a path.
    detail = without_local_paths(explanation.finding.detail, folders)
    titled = replace(explanation, finding=replace(explanation.finding, detail=detail))
    package = PACKAGES.get(explanation.blame.package if explanation.blame else "", Package(""))
    repository = package.tracker or "the route's own project"
    fields = _fields(explanation, run)
    parts = [
        f"# {issue_title(titled)}",
        f"<!-- For the tracker of {repository}. Search it for a duplicate first. -->",
        *(f"### {heading}\n\n{fields[heading]}" for heading in _COMMON + package.headings),
    ]
    return printable_lines(without_local_paths("\n\n".join(parts), folders)) + "\n"


def _fields(explanation: Explanation, run: Mapping[str, Any]) -> dict[str, str]:
    """Return the text for every heading that some tracker asks for."""
    versions = versions_of(run, paths=False)
    backend = BACKENDS.get(split_route(explanation.route)[0], BACKENDS[DEFAULT_BACKEND])
    packages = [name for name in _packages_used(explanation, backend) if name in versions]
    _, raised, frames = explanation.log.partition(_TRACEBACK)
    nightly = "dev" in run["versions"].get("tensorflow", "")
    architecture = re.search(r"x86_64|aarch64|arm64", run["platform"])
    return {
        "Description": _description(explanation, run),
        "Standalone code": _fenced(explanation.script, "python"),
        "Output": _fenced(explanation.output or "(none)"),
        "Expected behaviour": "The converted model gives what Keras gives: `expected` above.",
        "Reproduced on nightly": "Yes" if nightly else "Not tried",
        "Versions": "\n".join(f"- {name} {versions[name]}" for name in packages),
        "Operating system": run["platform"],
        "Urgency": "No deadline",
        "ONNX opset": str(run.get("opset") or "the converter's default"),
        "API": "Python, from a released package" if versions == run["versions"] else "Python",
        "Architecture": architecture[0] if architecture else "Other",
        "Execution provider": explanation.device,
        "Stack trace": _fenced(raised + frames) if raised else "None: nothing raises.",
        "Device": explanation.device.upper(),
        "Framework": f"Keras on {backend.title}",
    }


def _packages_used(explanation: Explanation, backend: Backend) -> list[str]:
    """Return the packages whose versions a maintainer needs."""
    names = ["python", "tensorflow", "keras", "numpy", *backend.needs]
    route = ROUTES.get(explanation.route)
    if route and route.needs:
        toolchain = TOOLCHAINS[route.toolchain]
        # A device's own runtime takes no part on the other devices.
        unused = {each.runtime for each in toolchain.devices if each.name != explanation.device}
        if route.converter:
            unused.add(toolchain.converter)
        names += (package.name for package in toolchain.packages if package.name not in unused)
        names += route.needs
    if "KERAS = 2" in explanation.script:
        names.append("tf-keras")
    return list(dict.fromkeys(names))


def _description(explanation: Explanation, run: Mapping[str, Any]) -> str:
    finding, blame = explanation.finding, explanation.blame
    known = run["known_issues"].get(finding.known) or {}
    lines = [known["summary"]] if known else []
    lines += [f"At the {finding.stage} stage:", _fenced(finding.detail)]
    if blame and blame.part is Part.UNDETERMINED:
        lines.append(f"The part at fault is undetermined: {blame.why}.")
    elif blame:
        lines.append(f"The fault appears to be in the {blame.part.value}: {blame.why}.")
    if explanation.reproduction is Reproduction.VERIFIED:
        lines.append("The script below was run in a fresh process, and showed it.")
    route = ROUTES.get(explanation.route)
    if run.get("software_gpu") and route and device_of(route, explanation.device).vulkan:
        lines.append(f"It ran on {run['software_gpu']}, a software Vulkan driver, not on a GPU.")
    lines += filter(None, (explanation.bisection, *explanation.remarks))
    for key in ("workaround", "upstream"):
        if known.get(key):
            lines.append(f"{key.title()}: {known[key]}")
    return "\n\n".join(lines)
