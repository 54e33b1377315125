"""issue.md: a finding under the headings that the blamed project's tracker asks for."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from kconform.backends import BACKENDS, PACKAGES
from kconform.checking.explain.explanation import Explanation, Reproduction
from kconform.core.backend import split_route
from kconform.core.finding import BREAKDOWNS, Kind, Part
from kconform.core.text import printable, printable_lines
from kconform.core.toolchain import Package
from kconform.report.extent import versions_of
from kconform.routes import ROUTES, device_of
from kconform.toolchains import TOOLCHAINS

_COMMON = ("Description", "Standalone code", "Output", "Versions", "Operating system")


def title(explanation: Explanation) -> str:
    finding = explanation.finding
    if finding.kind is Kind.ACCURACY:
        return printable(f"too far from Keras on {explanation.route}/{explanation.device}")
    what = str(finding.kind) if finding.kind in BREAKDOWNS else f"wrong {finding.kind}"
    ops = ", ".join(explanation.ops[:4])
    if len(explanation.ops) > 4:
        ops += ", ..."
    return printable(f"{ops or 'a model'}: {what} on {explanation.route}/{explanation.device}")


def fenced(text: str, language: str = "") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"


def issue_text(explanation: Explanation, run: Mapping[str, Any]) -> str:
    package = PACKAGES.get(explanation.blame.package if explanation.blame else "", Package(""))
    repository, headings = package.tracker or "the route's own project", _COMMON + package.headings
    fields = _fields(explanation, run)
    sections = [f"### {heading}\n\n{fields[heading]}" for heading in headings]
    note = f"<!-- For the tracker of {repository}. Search it for a duplicate first. -->"
    return printable_lines("\n\n".join([f"# {title(explanation)}", note, *sections])) + "\n"


def _fields(explanation: Explanation, run: Mapping[str, Any]) -> dict[str, str]:
    versions = versions_of(run, paths=False)
    route = ROUTES.get(explanation.route)
    own = TOOLCHAINS[route.toolchain].packages if route and route.needs else ()
    backend = BACKENDS.get(split_route(explanation.route)[0], BACKENDS["tensorflow"])
    # The toolchain's own converter takes no part if the route has another.
    unused = TOOLCHAINS[route.toolchain].converter if route and route.converter else None
    shown = ["python", "tensorflow", "keras", "numpy", *backend.needs]
    shown += (package.name for package in own if package.name != unused)
    shown = list(dict.fromkeys([*shown, *(route.needs if route else ())]))
    if "KERAS = 2" in explanation.script:
        shown.append("tf-keras")
    traceback = explanation.log.partition("Traceback (most recent call last):")
    nightly = "dev" in run["versions"].get("tensorflow", "")
    return {
        "Description": _description(explanation, run),
        "Standalone code": fenced(explanation.script, "python"),
        "Output": fenced(explanation.output or "(none)"),
        "Expected behaviour": "The converted model gives what Keras gives: `expected` above.",
        "Reproduced on nightly": "Yes" if nightly else "Not tried",
        "Versions": "\n".join(f"- {name} {versions[name]}" for name in shown if name in versions),
        "Operating system": run["platform"],
        "Urgency": "No deadline",
        "ONNX opset": str(run.get("opset") or "the converter's default"),
        "API": "Python, from a released package" if versions == run["versions"] else "Python",
        "Architecture": "".join(re.findall(r"x86_64|aarch64|arm64", run["platform"])[:1])
        or "Other",
        "Execution provider": explanation.device,
        "Stack trace": fenced("".join(traceback[1:])) if traceback[1] else "None: nothing raises.",
        "Device": explanation.device.upper(),
        "Framework": f"Keras on {backend.title}",
    }


def _description(explanation: Explanation, run: Mapping[str, Any]) -> str:
    finding, blame = explanation.finding, explanation.blame
    known = run["known_issues"].get(finding.known) or {}
    lines = [known["summary"]] if known else []
    lines += [f"At the {finding.stage} stage:", fenced(finding.detail)]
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
    lines += [
        f"{key.title()}: {known[key]}" for key in ("workaround", "upstream") if known.get(key)
    ]
    return "\n\n".join(lines)
