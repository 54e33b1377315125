"""Small report folders, written by the code that writes real ones."""

import json
from dataclasses import replace

from kconform.checking.explain.explanation import Explanation
from kconform.core.case import Case
from kconform.core.finding import Finding, Kind, Stage
from kconform.core.reason import Reason, Why
from kconform.core.result import Margin, Remedied, Result, Status, Verdict
from kconform.core.stack import Stack
from kconform.processes.description import describe_run
from kconform.report.directory import ReportDirectory
from kconform.report.replay import Failure

VERSIONS = {"tensorflow": "2.22.0", "keras": "3.16.0", "tf2onnx": "1.17.0"}
ASPECTS = (Kind.NAMES, Kind.SHAPE, Kind.DTYPE, Kind.VALUES)
LOST_NAMES = "outputs ['y'] are called ['{}']"


def passed(error=0.0, allowance=1e-5, outputs=("y",)):
    aspects = dict.fromkeys(ASPECTS, Status.PASS)
    return Verdict(aspects=aspects, margins=(Margin("y", error, allowance),), outputs=outputs)


def wrong(kind="values", known=None, detail="y[0]: expected 1, got 2", outputs=("y",)):
    finding = Finding(Kind(kind), Stage.COMPARE, detail, known)
    aspects = {**passed().aspects, Kind(kind): Status.FAIL}
    return Verdict((finding,), aspects, outputs=outputs)


def misnamed(name, known="lost-names"):
    return wrong("names", known, LOST_NAMES.format(name), (name,))


def raised(detail="ValueError: no can do", known=None):
    facts = {"actual": detail, "exception": detail.partition(":")[0]}
    return Verdict((Finding(Kind.ERROR, Stage.CONVERT, detail, known, **facts),))


def unsure(verdict=None):
    verdict = verdict or passed()
    aspects = {**verdict.aspects, Kind.VALUES: Status.INCONCLUSIVE}
    return replace(verdict, aspects=aspects, reason=Reason(Why.OTHER, "no reference"), margins=())


def together(*verdicts):
    findings = tuple(finding for verdict in verdicts for finding in verdict.findings)
    failed = {finding.kind: Status.FAIL for finding in findings}
    return replace(verdicts[0], findings=findings, aspects=passed().aspects | failed)


def remedied(values, behind=()):
    """A known refusal, and the values of the model with its remedy."""
    aspects = {Kind.VALUES: Status(values)}
    return replace(raised(known="k"), remedied=Remedied(("erfc_by_erf",), aspects), behind=behind)


SKIPPED = Verdict(reason=Reason.of(Why.NOT_INSTALLED, "tf2onnx"))


def check(case, verdict=None, route="onnx", ops=("ops.sin",), cause=None, family="pinned"):
    verdict = verdict or passed()
    causes = (cause,) * len(verdict.findings)
    return Result(case, family, ops, route, "cpu", verdict, causes)


def drawn(number, *args, **more):
    return replace(check(f"mixed_{number:012x}", *args, family="mixed", **more), drawn=True)


def write_report(path, results, versions=VERSIONS, complete=True, reduced=None, **fields):
    """`reduced` has the operators that are left of each cause's model, if not all are."""
    run = describe_run(
        Stack("python", versions), **{"stack": "latest", "profile": "full", "seed": 1, **fields}
    )
    directory = ReportDirectory(path, run, [])
    for result in results:
        for finding, cause in zip(result.verdict.findings, result.causes, strict=True):
            if cause:
                ops = (reduced or {}).get(cause, result.ops)
                script = f"# {result.case} on {run['stack']}\n"
                place = result.route, result.device
                directory.explain(
                    Explanation(cause, *place, finding, result.case, ops, script, script=script)
                )
        directory.add(result)
    stopped = fields.get("stopped") == "budget"
    directory.finish(complete, stopped, unreached=int(stopped))
    edit_run(path, **fields)
    return path


def failure(result, judged="2026-01-01", settled=False):
    case = Case(result.case, "def build(): ...", result.family)
    return Failure(case, result.route, result.device, result.drawn, judged=judged, settled=settled)


def edit_run(path, **fields):
    (path / "run.json").write_text(json.dumps(read_run(path) | fields))


def read_run(path):
    return json.loads((path / "run.json").read_text())


def read_lines(path, name="results.jsonl"):
    return [json.loads(line) for line in (path / name).read_text().splitlines()]


def own_error(text):
    verdict = Verdict.inconclusive(Reason.of(Why.OWN_ERROR, text))
    return Result("test_a[onnx-cpu]", "errors", (), "onnx", "cpu", verdict)
