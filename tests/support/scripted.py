"""Known issues, verdicts and a runner for diagnoses that need no worker."""

import re
from dataclasses import replace

from kconform.checking.known.issue import KnownIssue
from kconform.core.case import Case
from kconform.core.finding import BREAKDOWNS, Finding, Kind, Locus, Stage
from kconform.core.patterns import Action, Pattern
from kconform.core.reason import Reason, Why
from kconform.core.reply import Lookup, Reply
from kconform.core.result import Status, Verdict
from kconform.core.route import Check
from kconform.routes import ROUTES

MODEL = Case("model", "def build(): ...")
CHECK = Check(MODEL, ROUTES["onnx"], "cpu")
JUDGED = dict.fromkeys((Kind.SHAPE, Kind.DTYPE, Kind.VALUES), Status.PASS)
RIGHT = Verdict(aspects=JUDGED)


def issue(op, kind="values", stage=None, detail=None, **fields):
    """An entry about the op of that name, which is its id too."""
    defaults = {
        "id": op,
        "summary": "",
        "routes": ("onnx", "onnx_export"),
        "versions": {},
        "kinds": (Kind(kind),),
        "stages": (Stage(stage or ("load" if kind in BREAKDOWNS else "compare")),),
        "detail": detail and re.compile(detail),
        "trace": Pattern((op,)),
    }
    return KnownIssue(**defaults | fields)


def wrong(*details, kind="values", given=()):
    """A finding for each detail. Its first word is the output."""
    findings = tuple(
        Finding(Kind(kind), Stage.COMPARE, text, output=text.split()[0], locus=Locus(given=given))
        for text in details or ["y is off"]
    )
    return Verdict(findings, JUDGED | {Kind(kind): Status.FAIL})


def broke(detail, kind="error", stage="load"):
    return Verdict((Finding(Kind(kind), Stage(stage), detail),))


def doubted(code=Why.BLIND):
    """The outputs were compared, and that proves nothing."""
    aspects = JUDGED | {Kind.VALUES: Status.INCONCLUSIVE}
    return Verdict(aspects=aspects, reason=Reason.of(code, "as scripted"))


def gave_out(code):
    return Verdict.inconclusive(Reason.of(code, "as scripted"))


def skipped(code):
    return Verdict(reason=Reason.of(code, "as scripted"))


def name_of(case):
    """What was done to the model, such as `remedy A, cut B`."""
    steps = [f"probe {probe.seed}" for probe in case.setup.probes]
    steps += [f"cut node {' '.join(keys)}" for keys in case.cuts]
    for change in case.changes:
        steps.append(f"{change.action} {change.pattern.ops[0] if change.pattern else change.name}")
    return ", ".join(steps) or "plain"


class Script:
    """Answers with the verdict for what was done to the model. Any other question fails the test.

    A run on TensorFlow itself has the key `TensorFlow: ...`, and is right unless it is scripted.
    Searches get the replies of `searches` in turn, and then find nothing.
    """

    def __init__(self, answers, absent=(), lookups=None, searches=(), **described):
        self._searches, self.searched = iter(searches), []
        self.answers, self.asked = answers, []
        self._absent, self._lookups, self._described = absent, lookups or {}, described

    def run(self, check):
        name = name_of(check.original or check.case)
        if check.search:
            self.searched.append(check.search)
            return next(self._searches, Reply(RIGHT))
        if check.route.name == "concrete":
            return Reply(self.answers.get(f"TensorFlow: {name}", RIGHT))
        self.asked.append(name)
        answer = self.answers[name]
        if isinstance(answer, Reply):
            return answer
        stages = [finding.stage for finding in answer.findings if finding.kind in BREAKDOWNS]
        reply = Reply(answer, stages[0] if stages else Stage.COMPARE, **self._described)
        return replace(reply, folder=name) if answer.status is Status.PASS else reply

    def locate(self, case, pattern):
        if "Where" in pattern.ops:
            # No scripted model has an op whose size depends on its values.
            return Lookup()
        [op] = pattern.ops
        if (key := f"{op} in {name_of(case)}") in self._lookups:
            return self._lookups[key]
        removed = [c.pattern for c in case.changes if c.action in (Action.CUT, Action.REMEDY)]
        if op in self._absent or pattern in removed:
            return Lookup()
        return Lookup((((op.lower(), f"layers.{op}"),),))
